"""The utterance: a labelled span of a recording, and the record that passes between workflow stages."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

SPLITS = ("train", "validation", "test")


class LabelSource(StrEnum):
    HUMAN = "human"  # a person wrote the text and set the times
    ALIGNED = "aligned"  # a person wrote the text, and forced alignment set the times
    MODEL = "model"  # a pseudo-label or an unchecked draft


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    recording: str  # the recording's name, which is unique within its corpus
    start: float  # seconds
    end: float
    speaker: str
    text: str  # normalized
    path: str = ""  # the recording's absolute path
    predefined_split: str = ""  # the split that the corpus's own lists assign
    extends_to_end: bool = False  # if true, `end` is a header's estimate until the recording is decoded
    gap_seconds: float = 0.0  # untranscribed time until the next annotation
    audio_digest: str = ""  # of the decoded samples
    split: str = ""
    label_source: LabelSource = LabelSource.HUMAN
    confidence: float | None = None  # from 0 to 1, for a label that a model wrote or aligned

    @property
    def duration(self) -> float:
        """The duration in seconds, rounded to milliseconds."""
        return round(self.end - self.start, 3)


def get_total_hours(utterances: Iterable[Utterance]) -> float:
    return sum(utterance.duration for utterance in utterances) / 3600
