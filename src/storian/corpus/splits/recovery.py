"""Recover the split of a study that has no split history, as release 0.3.0 leaves it, from the split job's outputs."""

import csv
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from storian.config.sections import SplitConfig
from storian.corpus.manifest import Corpus
from storian.corpus.splits.assignment import SPLIT_STRATEGIES, split_corpus
from storian.corpus.utterance import Utterance
from storian.errors import StorianError
from storian.store.paths import StudyPaths


@dataclass(frozen=True)
class RecoveredSplit:
    utterances: list[Utterance]  # each with its split
    ingested_utterances: list[Utterance]  # also includes those that the split excluded
    config: SplitConfig | None  # None if no candidate config reproduces the split


def recover_split(paths: StudyPaths, language: str, config: SplitConfig, pins: dict[str, str]) -> RecoveredSplit | None:
    """Return the split in the study's outputs, or None if there are none.

    The outputs do not record their config, so try to reproduce them with `config` and then with the defaults of 0.3.0.
    """
    if not (utterances := _read_split_outputs(paths, language)):
        return None
    splits = _get_splits(utterances)
    hold_outs = list(SPLIT_STRATEGIES) if config.hold_out == "auto" else [config.hold_out]
    candidate_configs = [config.model_copy(update={"hold_out": hold_out}) for hold_out in hold_outs]
    if config.pinned and all(pins.get(utterance_id, "train") == split for utterance_id, split in splits.items()):
        return RecoveredSplit(utterances, utterances, candidate_configs[0])
    # After an interrupted run, the ingested corpus may be missing or newer than the split.
    ingested_path = paths.get_corpus_path(language)
    candidate_inputs = [Corpus.load_utterances(ingested_path), utterances] if ingested_path.is_file() else [utterances]
    for candidate_config in [*([] if config.pinned else candidate_configs), SplitConfig(hold_out="utterances")]:
        for ingested_utterances in candidate_inputs:
            with suppress(StorianError):
                if splits == _get_splits(split_corpus(Corpus(ingested_utterances), candidate_config).utterances):
                    return RecoveredSplit(utterances, ingested_utterances, candidate_config)
    return RecoveredSplit(utterances, utterances, None)


def _get_splits(utterances: list[Utterance]) -> dict[str, str]:
    return {utterance.id: utterance.split for utterance in utterances}


def _read_split_outputs(paths: StudyPaths, language: str) -> list[Utterance]:
    if (manifest_path := paths.get_split_path(language)).is_file():
        return Corpus.load_utterances(manifest_path)
    if not (csv_path := paths.get_split_csv_path(language)).is_file():
        return []
    try:
        with csv_path.open(encoding="utf-8-sig", newline="") as file:
            rows: list[dict[str, Any]] = [
                {column: float(cell) if column in ("start", "end") else cell.lstrip() for column, cell in row.items()}
                for row in csv.DictReader(file)
            ]
        return [Utterance(**row) for row in rows]
    except (ValueError, TypeError, AttributeError):
        raise StorianError(
            f"{csv_path} was modified after the study wrote it. Restore it, or delete it to make a new split."
        ) from None
