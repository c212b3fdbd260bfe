"""Adds `extra_text` to a finished run's language model. This step has its own store entry, and trains no weights."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from storian.config.algorithm_versions import get_versions
from storian.corpus.extra_text import TextSource
from storian.corpus.manifest import Corpus
from storian.corpus.text_overlap import find_overlapping_lines
from storian.store.cache import CacheType, resolve_cache_key
from storian.store.paths import StudyPaths
from storian.store.run_record import UNUSED_TEXT_WARNING, ExtraTextSummary, RunRecord
from storian.text.interpolation import train_interpolated_model
from storian.utils.atomic_files import read_json, write_json
from storian.utils.hashing import compute_digest
from storian.utils.logging import logger

RESULT_FILE_NAME = "run.json"  # in the store entry; `link_entries` skips this name


@dataclass(frozen=True)
class SearchComparison:
    """A search with the extra text against the run's own. The error rates are of the metric that decides."""

    error_rate: float
    baseline_error_rate: float
    search: dict[str, Any]  # the tuned weights, and the `validation_cer` of the run's language


class TextTuning:
    def __init__(self, paths: StudyPaths, text_languages: list[str], corpora: dict[str, Corpus]) -> None:
        """`corpora` are all languages of the language model, and `text_languages` those that have `extra_text`."""
        self._corpora, self._sources = corpora, list[tuple[str, TextSource]]()
        for language in text_languages:
            # In a sequence, one language's text may quote another's held-out transcripts.
            other_corpora = (corpus for name, corpus in corpora.items() if name != language)
            held_out_texts = {text for corpus in other_corpora for text in corpus.get_held_out_texts()}
            for stored in read_json(paths.get_extra_text_path(language)):
                source = TextSource(**stored)
                indices = find_overlapping_lines(source.lines, held_out_texts) if held_out_texts else set()
                lines = [line for index, line in enumerate(source.lines) if index not in indices]
                self._sources.append((language, TextSource(source.path, lines, source.removed_count + len(indices))))

    def resolve_key(self, baseline_key: str, *components: str) -> str:
        """`baseline_key` is that of the run without extra text, and `components` are those of its search."""
        inputs = baseline_key, compute_digest([source.lines for _, source in self._sources])
        return resolve_cache_key(CacheType.LANGUAGE_MODEL, inputs, get_versions("extra_text", *components))

    def create_entry(
        self,
        output_directory: Path,
        training_lines: list[str],
        order: int,
        with_words: bool,
        tune_search: Callable[[], SearchComparison | None],
    ) -> None:
        """Write a language model, for which `tune_search` saves weights. Keep both only if validation improves."""
        start_time = time.monotonic()
        source_results = train_interpolated_model(
            training_lines,
            [source.lines for _, source in self._sources],
            [[utterance.text for utterance in corpus.get_split("validation")] for corpus in self._corpora.values()],
            order,
            output_directory,
            with_words,
        )
        comparison = tune_search() if any(result.weight for result in source_results) else None
        is_used = comparison is not None and comparison.error_rate < comparison.baseline_error_rate
        if not is_used:
            for path in list(output_directory.iterdir()):
                path.unlink()
        result = {
            "is_used": is_used,
            "sources": list(map(asdict, source_results)),
            "seconds": round(time.monotonic() - start_time, 1),
        }
        write_json(output_directory / RESULT_FILE_NAME, result | (asdict(comparison) if comparison else {}))

    def update_record(self, record: RunRecord, entry: Path, metric: str) -> ExtraTextSummary:
        """Add the result in `entry` to `record`, which describes the run without extra text, and log the choice."""
        result = read_json(entry / RESULT_FILE_NAME)
        result["sources"] = [
            {"language": language, "path": source.path, "lines": len(source.lines), "removed": source.removed_count}
            | source_result
            for (language, source), source_result in zip(self._sources, result["sources"], strict=True)
        ]
        record.extra_text = summary = ExtraTextSummary(
            **result, key=entry.name, baseline_key=record.key, baseline_cer=record.validation_cer, metric=metric
        )
        for source in summary.sources:
            logger.info(
                "%s: extra_text %s lowers the validation perplexity by %.0f %%, and %s",
                *(record.name, source["path"], 100 * source["perplexity_reduction"]),
                f"has the weight {source['weight']:.2f}" if source["weight"] else "is dropped",
            )
        if summary.error_rate is not None:
            logger.info(
                "%s: the validation %s is %.2f with extra_text, and %.2f without",
                *(record.name, metric.upper(), summary.error_rate, summary.baseline_error_rate),
            )
        if summary.is_used:
            record.weights_key = record.weights_key or record.key
            record.key = entry.name
            record.validation_cer = summary.search["validation_cer"]
        else:
            record.warnings = [*record.warnings, UNUSED_TEXT_WARNING]
        return summary
