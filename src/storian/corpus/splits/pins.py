"""Pinned splits: a table of utterance ids and splits, which can be published without the corpus."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from storian.config.sections import SplitConfig
from storian.corpus.discovery import require_path
from storian.corpus.manifest import Corpus, Exclusion, ExclusionReason
from storian.corpus.splits.matching import SavedRecording, SavedUtterance, UtteranceMatching
from storian.corpus.utterance import SPLITS, Utterance
from storian.errors import StorianError, UnreadableFileError, format_truncated_list
from storian.formats.readers.delimited import SPLIT_BY_ALIAS, parse_table
from storian.formats.readers.excel import read_sheets_as_csv
from storian.utils.text_files import read_text_with_unix_newlines

PIN_COLUMNS = ("id", "split")
TIMED_ID = re.compile(r"(.+)_(\d{8,})-(\d+)")  # the recording's name, then the start and end in milliseconds


def read_pins(path_argument: str) -> dict[str, str]:
    """Return the split of each id in the CSV, TSV or Excel file at `path_argument`."""
    path = require_path(path_argument)
    try:
        header, rows = parse_table(_read_table_text(path), _score_header, ",".join(PIN_COLUMNS))
    except (UnreadableFileError, OSError) as error:
        raise StorianError(f"'{path_argument}' is not a pinned split: {error}.") from None
    column_indices = [[name.lower() for name in header].index(column) for column in PIN_COLUMNS]
    pins: dict[str, str] = {}
    for line_number, cells in rows:
        if cells == header:
            continue
        utterance_id, split_alias = (cells[index] if index < len(cells) else "" for index in column_indices)
        location = f"{path_argument} line {line_number}"
        if not utterance_id or not (split := SPLIT_BY_ALIAS.get(split_alias.lower())):
            raise StorianError(f"{location}: expected an id, and train, validation or test. Correct the row.")
        if pins.setdefault(unicodedata.normalize("NFC", utterance_id), split) != split:
            raise StorianError(f"{location}: '{utterance_id}' is in two splits. Remove one of its rows.")
    return pins


def _read_table_text(path: Path) -> str:
    if path.suffix.lower() == ".xlsx":
        return next(iter(read_sheets_as_csv(path).values()), "")
    return read_text_with_unix_newlines(path)


def _score_header(names: list[str]) -> int:
    return len(PIN_COLUMNS) if {name.lower() for name in names} >= set(PIN_COLUMNS) else 0


def convert_pins(pins: dict[str, str]) -> list[SavedRecording]:
    """Parse the recording and span from each id, so that an utterance whose boundaries moved still matches its pin."""
    utterances_by_recording = defaultdict(list)
    for pin_id, split in pins.items():
        match = TIMED_ID.fullmatch(pin_id)
        name, start, end = (match[1], int(match[2]) / 1000, int(match[3]) / 1000) if match else (pin_id, 0.0, 0.0)
        utterances_by_recording[name].append(SavedUtterance(pin_id, split, start, end))
    return [SavedRecording(name, "", utterances) for name, utterances in utterances_by_recording.items()]


def infer_hold_out(utterances: list[Utterance], pins: dict[str, str]) -> str:
    """Return the strictest `hold_out` that the pinned utterances satisfy."""
    pinned_utterances = [utterance for utterance in utterances if utterance.id in pins]
    for attribute in ("speaker", "recording"):
        name_split_pairs = {(getattr(utterance, attribute), pins[utterance.id]) for utterance in pinned_utterances}
        names = {name for name, _ in name_split_pairs}
        if all(names) and len(names) == len(name_split_pairs):
            return f"{attribute}s"
    return "utterances"


def apply_pins(corpus: Corpus, config: SplitConfig, pins: dict[str, str], matching: UtteranceMatching) -> Corpus:
    """Pinned utterances keep their split, also after a correction. Any other joins training, unless it would leak."""
    pin_id_by_utterance = {}
    for utterance in corpus.utterances:
        saved = matching.saved_by_id.get(utterance.id)
        if saved and saved.id in pins:
            pin_id_by_utterance[utterance.id] = saved.id
        elif utterance.id in pins:
            pin_id_by_utterance[utterance.id] = utterance.id
    matched_pin_ids = set(pin_id_by_utterance.values())
    missing_pin_ids = [pin_id for pin_id in pins if pin_id not in matched_pin_ids]
    # Another corpus may have the same file names, so a pin that an utterance only overlaps is not confirmed.
    unconfirmed_pin_ids = missing_pin_ids + [
        saved.id
        for utterance in corpus.utterances
        if (saved := matching.saved_by_id.get(utterance.id)) and not saved.text and utterance.id not in pins
        if (saved.start, saved.end) != (utterance.start, utterance.end)
    ]
    if 2 * len(unconfirmed_pin_ids) > len(pins) or set(SPLITS) - {pins[pin_id] for pin_id in matched_pin_ids}:
        raise StorianError(
            f"{config.pinned} does not fit this corpus, which lacks {len(unconfirmed_pin_ids)} of its {len(pins)} ids "
            f"({format_truncated_list(unconfirmed_pin_ids, 3)}) or a whole split. Pin the file that was saved for "
            "this language, under the language's `split:`."
        )
    splits = {utterance_id: pins[pin_id] for utterance_id, pin_id in pin_id_by_utterance.items()}
    merged_ids = matching.merged_ids - splits.keys()
    exclusions = [
        *(Exclusion(pin_id, ExclusionReason.PINNED_BUT_MISSING, pins[pin_id]) for pin_id in missing_pin_ids),
        *(Exclusion(utterance_id, ExclusionReason.MERGED_ACROSS_SPLITS) for utterance_id in sorted(merged_ids)),
    ]
    utterances = [utterance for utterance in corpus.utterances if utterance.id not in merged_ids]
    attributes = {"speakers": ["speaker"], "recordings": ["recording"]}.get(config.hold_out, [])
    attributes += ["text"] if config.same_text == "together" else []
    corpus = replace(corpus, utterances=utterances, exclusions=corpus.exclusions + exclusions)
    return assign_remainder_to_training(corpus, splits, attributes, "pinned")


def assign_remainder_to_training(
    corpus: Corpus, splits: dict[str, str], attributes: Iterable[str], split_source: str
) -> Corpus:
    """Apply `splits`. Other utterances join training, unless they share one of `attributes` with a held-out one.

    `split_source` is "pinned" or "listed", and selects the reason for each exclusion.
    """
    held_out = [utterance for utterance in corpus.utterances if splits.get(utterance.id, "train") != "train"]
    held_out_values = {
        attribute: {getattr(utterance, attribute) for utterance in held_out} - {""} for attribute in attributes
    }
    utterances, exclusions = [], []
    for utterance in corpus.utterances:
        shared_attributes = [name for name, values in held_out_values.items() if getattr(utterance, name) in values]
        if shared_attributes and utterance.id not in splits:
            exclusions.append(Exclusion(utterance.id, ExclusionReason.for_leakage(shared_attributes[0], split_source)))
        else:
            utterances.append(replace(utterance, split=splits.get(utterance.id, "train")))
    return replace(corpus, utterances=utterances, exclusions=corpus.exclusions + exclusions)
