"""Specifications of the tables and figures of a study: the module, input files and arguments of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from storian.config.study_config import StudyConfig
from storian.errors import StorianError
from storian.store.paths import StudyPaths
from storian.study.experiments.experiment import Experiment


@dataclass(frozen=True)
class ReportSpec:
    module_name: str  # under report/tables or report/figures
    inputs: list[Path]
    arguments: dict[str, Any]


def build_report_specs(
    config: StudyConfig, experiments: dict[str, Experiment], evaluations: list[tuple[str, str]], runs: list[str]
) -> tuple[dict[str, ReportSpec], dict[str, ReportSpec]]:
    """Return the table specs and the figure specs, each by name. `evaluations` are (run name, corpus) pairs."""
    paths = StudyPaths(config.name)
    tables: dict[str, ReportSpec] = {}
    figures: dict[str, ReportSpec] = {}

    def add_table(name: str, table: ReportSpec, figure_arguments: dict[str, dict[str, Any]]) -> None:
        if duplicate_names := ({name} & set(tables)) | (set(figure_arguments) & set(figures)):
            raise StorianError(
                f"experiments: the study already has a table or figure '{duplicate_names.pop()}'. Rename it."
            )
        tables[name] = table
        for figure, arguments in figure_arguments.items():
            figures[figure] = ReportSpec(
                table.module_name, [paths.get_table_data_path(name)], {"table": name} | arguments
            )

    hold_out = [(name, config.get_hold_out(name)) for name in config.corpora]
    add_table(
        "corpus", ReportSpec("corpus", list(map(paths.get_split_path, config.corpora)), {"hold_out": hold_out}), {}
    )
    for name, experiment in experiments.items():
        add_table(
            name, ReportSpec(experiment.kind, *experiment.get_table_spec(paths)), experiment.get_figure_arguments()
        )
        for auxiliary_name, (module_name, table_spec) in experiment.get_auxiliary_tables(paths).items():
            add_table(auxiliary_name, ReportSpec(module_name, *table_spec), {})
    comparisons = [comparison for experiment in experiments.values() for comparison in experiment.get_comparisons()]
    if comparisons and "tradeoff" not in experiments:
        score_paths = [
            paths.get_score_path(*id_)
            for id_ in dict.fromkeys(
                id_ for comparison in comparisons for id_ in _iter_tradeoff_evaluations(**comparison)
            )
        ]
        add_table("tradeoff", ReportSpec("tradeoff", score_paths, {"comparisons": comparisons}), {"tradeoff": {}})
    if runs:
        score_paths = [paths.get_score_path(*id_) for id_ in evaluations]
        add_table("comparisons", ReportSpec("comparisons", score_paths, {"evaluations": evaluations}), {})
        curve_arguments = {f"training-{measure}": {"measure": measure} for measure in ("loss", "cer")}
        add_table(
            "training",
            ReportSpec("training", list(map(paths.get_run_record_path, runs)), {"runs": runs}),
            curve_arguments,
        )
    return tables, figures


def _iter_tradeoff_evaluations(
    title: str, order: list[str], references: list[str], methods: list[dict[str, Any]]
) -> Iterator[tuple[str, str]]:
    """Yield (run name, corpus) for each language after its own stage, and for every corpus after the last stage."""
    for method in methods:
        yield from ((method["base"], reference) for reference in references)
        for runs in method["seeds"]:
            yield from zip(runs, order, strict=True)
            yield from ((runs[-1], corpus) for corpus in [*order, *references] if not method["alone"])
