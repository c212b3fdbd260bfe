"""Split a corpus, and list the utterances of each split and the exclusions."""

from dataclasses import asdict
from typing import Any

from storian.config.sections import SplitConfig
from storian.corpus.manifest import Corpus, ExclusionReason, write_exclusions
from storian.corpus.splits.assignment import split_corpus
from storian.corpus.splits.history import SplitHistory
from storian.corpus.splits.pins import PIN_COLUMNS
from storian.corpus.utterance import get_total_hours
from storian.errors import add_error_context
from storian.store.paths import StudyPaths
from storian.utils.atomic_files import write_json
from storian.utils.csv_writer import write_csv
from storian.utils.logging import logger

COLUMNS = ("id", "recording", "start", "end", "speaker", "split", "text")


def main(paths: StudyPaths, language: str, split: dict[str, Any] | None, source_digest: str) -> None:
    """`split` is None for a reference."""
    corpus, hold_out = Corpus.load(paths.get_corpus_path(language)), None
    if split:
        with add_error_context(language):
            history = SplitHistory(paths, language, SplitConfig(**split), source_digest)
            result = history.compute_split(corpus)
        history.save(result.saved_splits)
        corpus, hold_out = result.corpus, result.hold_out
        for notice in result.notices:
            logger.warning("%s: %s", language, notice)
    else:
        corpus = split_corpus(corpus, None)
    write_json(paths.get_hold_out_path(language), hold_out)
    corpus.save(paths.get_split_path(language))
    write_csv(paths.get_split_csv_path(language), COLUMNS, map(asdict, corpus.utterances))
    write_csv(paths.get_split_ids_path(language), PIN_COLUMNS, map(asdict, corpus.utterances))
    write_exclusions(paths.get_exclusions_path(language), corpus.exclusions)
    _log_summary(paths, language, corpus)


def _log_summary(paths: StudyPaths, language: str, corpus: Corpus) -> None:
    logger.info("%s: %d utterances, %.2f hours", language, len(corpus.utterances), get_total_hours(corpus.utterances))
    if corpus.stats.has_mixed_languages:
        codes = ", ".join(filter(None, corpus.stats.seconds_by_language))
        logger.warning("%s: its items are in different languages (%s). Select with `item_language`.", language, codes)
    exclusions_by_reason = corpus.group_exclusions()
    missing_pins = exclusions_by_reason.get(ExclusionReason.PINNED_BUT_MISSING, [])
    if missing_count := sum(exclusion.detail == "test" for exclusion in missing_pins):
        logger.warning(
            "%s: the test set lacks %d pinned utterances, so scores are not comparable.", language, missing_count
        )
    exclusions_path = paths.get_exclusions_path(language)
    for reason, exclusions in exclusions_by_reason.items():
        logger.warning("%s: left out, %s: %d (listed in %s)", language, reason, len(exclusions), exclusions_path)
