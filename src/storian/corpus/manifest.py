"""The manifest of a corpus: its recordings, its utterances, and the reason for each exclusion.

Model code imports this module, so it must not import a transcript reader or an audio decoder.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from storian.corpus.utterance import LabelSource, Utterance
from storian.utils.atomic_files import read_json, write_json
from storian.utils.csv_writer import write_csv

# The key under which a manifest file stores an attribute, where the two differ. Changing a key breaks saved studies.
STORED_KEYS = {
    "predefined_split": "given",
    "extends_to_end": "to_end",
    "gap_seconds": "gap",
    "audio_digest": "sound",
    "exclusions": "left_out",
    "stats": "survey",
    "audio_key": "audio",
    "input_digest": "origin",
    "tier_samples": "tiers",
    "annotation_counts": "lines_read",
    "punctuation_marks": "marks",
    "seconds_by_language": "languages",
    "access_conditions": "access",
}
EXCLUSION_COLUMNS = ("what", "reason", "detail")


class ExclusionReason(StrEnum):
    """Why something is not used. The values appear in `storian inspect`, the report and left-out/*.csv."""

    # Access conditions and the config's filters
    ITEM_NOT_OPEN = "item is not open"
    EXCLUDED_BY_CONFIG = "left out by the config"
    SPEAKER_WITHDRAWN = "speaker is left out by the config"
    OTHER_LANGUAGE = "item is in another language"
    LANGUAGE_UNSTATED = "no metadata gives its language"
    BEYOND_LIMIT = "beyond the limit set in the config"
    NON_TEST_LIST = "not the corpus's own test list"
    NOT_IN_TEST_LIST = "not in the corpus's own test list"

    # Transcripts
    ZIP_UNREADABLE = "zip not read"
    UNSUPPORTED_FORMAT = "not a format that Storian reads"
    TRANSCRIPT_UNREADABLE = "transcript not read"
    NO_TRANSCRIPTION_TIER = "no transcription in the file"
    TIER_NOT_SELECTED = "tier not read"
    UNTIMED_TEXT = "text with no times"
    UNTIMED_TEXT_WITHOUT_CLIP = "text with no times, and no clip of its name"
    UNCHECKED_DRAFT = "unchecked machine draft"
    POSSIBLE_TRANSLATION = "may be a translation"

    # Recordings
    RECORDING_NOT_FOUND = "recording not found"
    RECORDING_UNTRANSCRIBED = "recording has no transcript"
    RECORDING_DUPLICATE = "recording is a copy"
    RECORDING_UNREADABLE = "recording cannot be read"
    RECORDING_DAMAGED = "recording is damaged"
    RECORDING_TRUNCATED = "recording is cut short"
    RECORDING_HAS_GAPS = "part of the recording is damaged"

    # Annotations
    ANNOTATION_UNREADABLE = "line not read"
    INVALID_SPAN = "span is empty or backwards"
    PAST_END_OF_RECORDING = "runs past the end of its recording"
    SILENT_SPAN = "its stretch of the recording is silent"
    EMPTY_TEXT = "has no words"
    UNINTELLIGIBLE_SPEECH = "has words that were not understood"
    IMPOSSIBLE_SPEECH_RATE = "too much text for its span"
    DUPLICATE_ANNOTATION = "transcribed more than once"
    OVERLAPPING_SPEECH = "overlaps other speech"
    CONTAINS_DIGITS = "has digits"
    NON_JAPANESE_NAME = "has a non-Japanese name"
    UNKNOWN_READING = "has a word with no known reading"

    # Splits
    NOT_IN_PREDEFINED_SPLIT = "in none of the corpus's own lists"
    SPEAKER_UNNAMED = "no speaker is named, so it may be a held-out one"
    PINNED_BUT_MISSING = "pinned, but not in the corpus"
    MERGED_ACROSS_SPLITS = "merges lines that were in different splits"
    TEXT_IN_TRAIN = "same text as a train utterance"
    TEXT_IN_VALIDATION = "same text as a validation utterance"
    TEXT_IN_TEST = "same text as a test utterance"
    TEXT_IN_PINNED = "same text as a pinned validation or test utterance"
    TEXT_IN_LISTED = "same text as a listed validation or test utterance"
    SPEAKER_IN_TRAIN = "same speaker as a train utterance"
    SPEAKER_IN_VALIDATION = "same speaker as a validation utterance"
    SPEAKER_IN_TEST = "same speaker as a test utterance"
    SPEAKER_IN_PINNED = "same speaker as a pinned validation or test utterance"
    SPEAKER_IN_LISTED = "same speaker as a listed validation or test utterance"
    RECORDING_IN_TRAIN = "same recording as a train utterance"
    RECORDING_IN_VALIDATION = "same recording as a validation utterance"
    RECORDING_IN_TEST = "same recording as a test utterance"
    RECORDING_IN_PINNED = "same recording as a pinned validation or test utterance"
    RECORDING_IN_LISTED = "same recording as a listed validation or test utterance"

    # Extra text
    TEXT_UNREADABLE = "text not read"
    TEXT_HELD_OUT = "overlaps a validation or test transcript"
    AFFIX = "affix, not a word"

    # Unlabeled audio
    RECORDING_IN_STUDY = "the study trains or scores on it"
    BEYOND_AUDIO_BUDGET = "there is enough without it"

    @classmethod
    def for_leakage(cls, attribute: str, source: str) -> Self:
        """Return the reason for an utterance that shares `attribute` with an utterance of another split.

        `attribute` is text, speaker or recording. `source` is the other utterance's split, or "pinned" or "listed"
        if a pinned file or the corpus's own list holds that utterance out.
        """
        return cls[f"{attribute}_IN_{source}".upper()]


@dataclass(frozen=True, slots=True)
class Exclusion:
    """The field names are the columns of left-out/*.csv."""

    what: str  # an item, a file, a tier, an annotation's location or an utterance's id
    reason: ExclusionReason
    detail: str = ""


class ExclusionRecord(Protocol):
    """An `Exclusion`, or a record of the same shape whose reasons are another command's."""

    @property
    def what(self) -> str: ...
    @property
    def reason(self) -> str: ...
    @property
    def detail(self) -> str: ...


RecordT = TypeVar("RecordT", bound=ExclusionRecord)


def group_by_reason(exclusions: Iterable[RecordT]) -> dict[str, list[RecordT]]:
    """Group `exclusions` by reason, with the reasons in alphabetical order."""
    groups = defaultdict(list)
    for exclusion in exclusions:
        groups[exclusion.reason].append(exclusion)
    return dict(sorted(groups.items()))


def write_exclusions(path: Path, exclusions: Iterable[Exclusion]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_csv(path, EXCLUSION_COLUMNS, map(_serialize, exclusions))


@dataclass(frozen=True, slots=True)
class Recording:
    """An audio or video file that the access conditions and the config's filters allow to be used whole."""

    name: str  # as in `Utterance.recording`
    path: str  # as in `Utterance.path`
    has_transcript: bool  # true even if all of its annotations are excluded
    duration: float | None = None  # the header's estimate in seconds; None if reading did not open the file


@dataclass(frozen=True)
class CorpusStats:
    """Facts about a corpus that its utterances do not show."""

    tier_samples: dict[str, dict[str, str]] = field(default_factory=dict)  # transcript → selected tier → sample text
    annotation_counts: dict[str, int] = field(default_factory=dict)  # before filtering, by predefined split
    # In recordings with no transcript, and between the annotations of the others.
    untranscribed_seconds: tuple[float, float] | None = None
    punctuation_marks: dict[str, tuple[int, str]] = field(default_factory=dict)  # mark in a word → count and sample
    seconds_by_language: dict[str, float] = field(default_factory=dict)  # by an item's space-separated language codes
    access_conditions: dict[str, tuple[str, str]] = field(default_factory=dict)  # recording → item and conditions
    excluded_recordings: list[str] = field(default_factory=list)  # paths under `without_items`, which replay avoids
    # Replay and drafts apply the study's `without_speakers` through these two.
    withdrawn_names: list[list[str]] = field(default_factory=list)  # every name of each withdrawn person
    withdrawn_recordings: list[str] = field(default_factory=list)  # paths of the recordings that they speak in

    @classmethod
    def load(cls, manifest_path: Path) -> Self:
        return cls(**_rename_stored_keys(cls, read_json(manifest_path)[STORED_KEYS["stats"]]))

    @property
    def has_mixed_languages(self) -> bool:
        """Whether no language is common to all the items whose metadata states one."""
        code_sets = [set(codes.split()) for codes in self.seconds_by_language if codes]
        return bool(code_sets) and not set.intersection(*code_sets)


@dataclass
class Corpus:
    """Recordings and their utterances, which refer to them by `path`.

    `recordings` omits a recording in which a withdrawn person is audible, although other speakers' utterances in it
    remain. It is independent of the split, so a caller that trains on whole recordings must check for leakage, as
    `select_unlabeled_audio` does.
    """

    utterances: list[Utterance] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    stats: CorpusStats = field(default_factory=CorpusStats)
    audio_key: str = ""  # the store key of the decoded audio table
    input_digest: str = ""  # of the settings, files and algorithm versions that the corpus was read with
    recordings: list[Recording] = field(default_factory=list)

    def get_held_out_texts(self) -> set[str]:
        """Return the transcripts of the validation and test splits."""
        return {utterance.text for utterance in self.utterances if utterance.split != "train"}

    def get_split(self, split: str) -> list[Utterance]:
        return [utterance for utterance in self.utterances if utterance.split == split]

    def get_untranscribed_recordings(self) -> list[Recording]:
        return [recording for recording in self.recordings if not recording.has_transcript]

    def group_exclusions(self) -> dict[str, list[Exclusion]]:
        return group_by_reason(self.exclusions)

    def save(self, path: Path) -> None:
        stored = _serialize(self)
        for name in ("utterances", "exclusions", "recordings"):
            stored[STORED_KEYS.get(name, name)] = list(map(_serialize, getattr(self, name)))
        write_json(path, stored | {STORED_KEYS["stats"]: _serialize(self.stats)})

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a manifest file. A field that an earlier release did not write takes its default value."""
        values = _rename_stored_keys(cls, read_json(path))
        values["utterances"] = list(map(_parse_utterance, values["utterances"]))
        values["exclusions"] = list(map(_parse_exclusion, values["exclusions"]))
        values["recordings"] = [Recording(**stored) for stored in values.get("recordings", [])]
        values["stats"] = CorpusStats(**_rename_stored_keys(CorpusStats, values["stats"]))
        return cls(**values)

    @staticmethod
    def load_utterances(path: Path) -> list[Utterance]:
        """Read only the utterances, so that the rest of an outdated manifest file need not be valid."""
        return list(map(_parse_utterance, read_json(path)["utterances"]))

    @staticmethod
    def read_input_digest(path: Path) -> str:
        """Return the `input_digest` of a manifest file, or "" if the file is missing or is not JSON."""
        try:
            return str(read_json(path).get(STORED_KEYS["input_digest"], ""))
        except (OSError, ValueError):
            return ""


@dataclass(frozen=True)
class UnlabeledAudio:
    """Recordings that may be pseudo-labelled and trained on without leaking a study's held-out speech."""

    recordings: dict[Path, str]  # path → content digest, in the order of selection
    exclusions: list[Exclusion]
    sources: list[tuple[str, str]]  # each item and its access conditions, in publishable form

    def save(self, path: Path) -> None:
        recordings = [[str(recording), digest] for recording, digest in self.recordings.items()]
        exclusions = list(map(_serialize, self.exclusions))
        write_json(path, {"recordings": recordings, "exclusions": exclusions, "sources": self.sources})

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path)
        return cls(
            {Path(recording): digest for recording, digest in stored["recordings"]},
            list(map(_parse_exclusion, stored["exclusions"])),
            [(item_name, conditions) for item_name, conditions in stored["sources"]],
        )


@cache
def _get_stored_keys(record_type: Any) -> dict[str, str]:
    """Return the stored key of each field of the dataclass `record_type`."""
    names = (record_field.name for record_field in fields(record_type))
    return {name: STORED_KEYS.get(name, name) for name in names}


def _serialize(record: Any) -> dict[str, Any]:
    """Return a shallow dict of the dataclass `record`, under its stored keys."""
    return {key: getattr(record, name) for name, key in _get_stored_keys(record.__class__).items()}


def _rename_stored_keys(record_type: Any, stored: dict[str, Any]) -> dict[str, Any]:
    return {name: stored[key] for name, key in _get_stored_keys(record_type).items() if key in stored}


def _parse_utterance(stored: dict[str, Any]) -> Utterance:
    values = _rename_stored_keys(Utterance, stored)
    values["label_source"] = LabelSource(values.get("label_source", LabelSource.HUMAN))
    return Utterance(**values)


def _parse_exclusion(stored: dict[str, str]) -> Exclusion:
    return Exclusion(stored["what"], ExclusionReason(stored["reason"]), stored["detail"])
