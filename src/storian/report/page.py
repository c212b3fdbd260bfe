"""Render report.html: all tables and figures of a study on one self-contained page."""

import base64
from collections import defaultdict
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, StrictUndefined

from storian.config.model_families import NO_MODEL
from storian.corpus.manifest import Corpus
from storian.corpus.summary import summarize_corpus
from storian.metrics.evaluation import EvaluationResult
from storian.report.error_analysis import analyze_errors
from storian.report.table import Table
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord

TITLES = {
    "corpus": "The speech",
    "transfer": "How much speech is needed",
    "forgetting": "What was forgotten",
    "components": "Which half of the model to adapt",
    "drift": "How far the model moved",
    "sequence": "One language after another",
    "tradeoff": "Learning against forgetting",
    "recognizers": "Kinds of recogniser",
    "examples": "What each one wrote",
    "replication": "Beside the paper",
    "comparisons": "Which gaps are more than noise",
    "training": "How training went",
}
HOLD_OUT_DESCRIPTIONS = {
    "recordings": "They come from recordings that were held out whole.",
    "speakers": "They come from speakers who were held out whole.",
    "given": "They are the corpus's own test list.",
    "pinned": "They are the pinned test set.",
    "utterances": "Their speakers and recordings are also in training, so expect more errors on new ones.",
}
PNG_WIDTH_BYTES = slice(16, 20)
MAX_LISTED_ENTRIES = 100
MAX_EXPANDED_TABLE_ROWS = 30


@dataclass(frozen=True)
class EmbeddedFigure:
    name: str
    base64_png: str
    caption: str
    width: int


def render_page(
    paths: StudyPaths,
    config: dict[str, Any],
    tables: list[tuple[str, str]],
    figures: list[tuple[str, str, dict[str, Any]]],
    corpora: list[str],
    runs: list[str],
    evaluations: list[tuple[str, str]],
) -> str:
    records = [RunRecord.load(paths.get_run_record_path(run)) for run in runs]
    evaluated = {(run, corpus) for run, corpus in evaluations}
    best_runs: dict[str, str] = {}
    for record in sorted(records, key=lambda record: record.validation_cer):  # never by test error
        if (record.name, record.language) in evaluated:
            best_runs.setdefault(record.language, record.name)
    error_analyses = [
        analyze_errors(EvaluationResult.load(paths.get_score_path(best_runs[name], name)))
        for name in corpora
        if name in best_runs
    ]
    base_results = (
        EvaluationResult.load(paths.get_score_path(*id_))
        for id_ in evaluations
        if id_[0] not in runs and id_[1] in best_runs
    )
    sections = [
        {
            "name": name,
            "title": TITLES.get(module_name, module_name) + ("" if name == module_name else f": {name}"),
            "table": Table.load(paths.get_table_data_path(name)),
            "figures": [_embed_figure(paths, *figure) for figure in figures if figure[2]["table"] == name],
        }
        for name, module_name in tables
    ]
    corpora_by_name = {name: Corpus.load(paths.get_split_path(name)) for name in corpora}
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8")).render(
        name=paths.study_name,
        description=config["description"],
        sections=sections,
        error_analyses=error_analyses,
        hold_out_descriptions={
            row["language"]: HOLD_OUT_DESCRIPTIONS.get(row["hold_out"])
            for row in Table.load(paths.get_table_data_path("corpus")).rows
        },
        # Run names contain no shell metacharacters, so the page shows these paths unquoted in a command.
        run_directories={run: paths.get_run_record_path(run).parent.as_posix() for run in runs},
        base_results={(result.model, result.tested_on): result for result in base_results},
        corpus_summaries={name: list(summarize_corpus(corpus)) for name, corpus in corpora_by_name.items()},
        exclusions={name: _group_exclusions(corpus, name, records) for name, corpus in corpora_by_name.items()},
        settings=yaml.safe_dump(config, allow_unicode=True, default_flow_style=None, width=100),
        versions=_build_versions_table(records),
        max_listed_entries=MAX_LISTED_ENTRIES,
        max_expanded_table_rows=MAX_EXPANDED_TABLE_ROWS,
    )


def _embed_figure(paths: StudyPaths, name: str, module_name: str, arguments: dict[str, Any]) -> EmbeddedFigure:
    png = paths.get_figure_paths(name)[0].read_bytes()
    caption = import_module(f"storian.report.figures.{module_name}").CAPTION.format(**arguments)
    width = int.from_bytes(png[PNG_WIDTH_BYTES]) // 2  # figures are drawn at twice the displayed resolution
    return EmbeddedFigure(name, base64.b64encode(png).decode(), caption, width)


def _group_exclusions(corpus: Corpus, language: str, records: list[RunRecord]) -> dict[str, list[str]]:
    """Return a description of each exclusion from the corpus or from training, by reason."""
    groups = {
        reason: [f"{entry.what}: {entry.detail}" if entry.detail else entry.what for entry in entries]
        for reason, entries in corpus.group_exclusions().items()
    }
    for record in records:
        if record.language == language:
            groups |= {f"not trained on: {reason}": ids for reason, ids in record.skipped_ids.items()}
    return groups


def _build_versions_table(records: list[RunRecord]) -> Table:
    versions = defaultdict(set, {"storian": {version("storian")}})
    for record in records:
        model = {} if record.model == NO_MODEL else {record.model: record.revision or "a local directory"}
        for name, version_string in (record.versions | model).items():
            versions[name].add(version_string)
    display_rows = [
        {"Software or model": name, "Version": ", ".join(sorted(numbers))} for name, numbers in versions.items()
    ]
    return Table("What the runs were trained with.", [], display_rows)
