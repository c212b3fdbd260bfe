"""Reader for Praat TextGrids in the long and the short text format."""

import re
from collections.abc import Iterator
from pathlib import Path

from storian.errors import UnreadableFileError
from storian.formats.readers.praat_trigraphs import decode_trigraphs
from storian.formats.transcript import Annotation, Tier, Transcript, number_duplicate_names
from storian.utils.text_files import read_text

# Both formats are the same sequence of quoted strings (group 1) and numbers (group 2); all other text is ignored.
TOKEN = re.compile(r'"((?:[^"]|"")*+)"|![^\n]*|(?<![^\s=])(-?[\d.]+(?:[eE][-+]?\d+)?)(?!\S)')


def read_textgrid(path: Path, encoding: str) -> Transcript:
    """Return the interval tiers. The declared tier and interval counts are verified, which detects truncation."""
    tokens = (match for match in TOKEN.finditer(read_text(path, encoding)) if match.lastindex)
    try:
        if not _read_string(tokens).startswith("ooTextFile") or _read_string(tokens) != "TextGrid":
            raise ValueError("invalid file header")
        _skip_time_range(tokens)
        tiers = [_read_tier(tokens) for _ in range(int(_read_number(tokens)))]
        if next(tokens, None):
            raise ValueError("tokens after the last tier")
    except (StopIteration, TypeError, ValueError, OverflowError):
        raise UnreadableFileError(
            "it is truncated or is not a text TextGrid; save it as a text file in Praat"
        ) from None
    return Transcript(number_duplicate_names([tier for tier in tiers if tier.type == "IntervalTier"]))


def _read_tier(tokens: Iterator[re.Match[str]]) -> Tier:
    tier_type, name = _read_string(tokens), _read_string(tokens)
    _skip_time_range(tokens)
    annotations = []
    for _ in range(int(_read_number(tokens))):
        start = _read_number(tokens)
        end = _read_number(tokens) if tier_type == "IntervalTier" else start
        if text := _read_string(tokens).strip():  # Praat fills every gap with an empty interval
            annotations.append(Annotation(text, start, end))
    return Tier(name, annotations, tier_type)


def _skip_time_range(tokens: Iterator[re.Match[str]]) -> None:
    _read_number(tokens)  # xmin
    _read_number(tokens)  # xmax


def _read_string(tokens: Iterator[re.Match[str]]) -> str:
    if (text := next(tokens)[1]) is None:
        raise ValueError("expected a string")
    return decode_trigraphs(text.replace('""', '"'))


def _read_number(tokens: Iterator[re.Match[str]]) -> float:
    return float(next(tokens)[2])
