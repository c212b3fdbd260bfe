"""Machine-transcribed segments, as the writers receive them."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_TIER_NAME = "transcription"


@dataclass(frozen=True, slots=True)
class Segment:
    start: float  # seconds
    end: float
    text: str
    confidence: float  # from 0 to 1; it ranks segments, and does not estimate their character accuracy


@dataclass(frozen=True)
class Draft:
    """The segments of one recording, in order and without overlap."""

    segments: list[Segment]
    recording: Path
    duration: float  # of the recording, in seconds
    tier_name: str
    output_path: Path  # links to the recording are relative to its directory


def format_confidence(segment: Segment) -> str:
    return f"{segment.confidence:.2f}"
