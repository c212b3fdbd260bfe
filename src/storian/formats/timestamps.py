"""Parsing of timestamps in the notations of annotation tools, spreadsheets and manual entry."""

import re
import unicodedata
from collections.abc import Iterable

from storian.formats.transcript import NOT_ALIGNED_MESSAGE, Annotation

MILLISECOND = 0.001  # in seconds
TIMESTAMP = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?|[.,]\d+)(e[-+]?\d\d?)? ?(s|ms)?")
AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # in 1,200 the comma is a decimal mark or a thousands separator


def infer_decimal_mark(timestamps: Iterable[str]) -> str:
    """Return the decimal mark ("." or ",") that all unambiguous `timestamps` use, or "" if there is no single mark."""
    unambiguous_timestamps = (timestamp for timestamp in timestamps if not AMBIGUOUS_NUMBER.fullmatch(timestamp))
    marks = {match[1] for timestamp in unambiguous_timestamps if (match := re.search(r"([.,])\d+$", timestamp))}
    return marks.pop() if len(marks) == 1 else ""


def parse_timestamp(timestamp: str, unit_seconds: float, decimal_mark: str) -> float:
    """Return `timestamp` in seconds. Raise ValueError, with a message for the user, if it is invalid.

    `unit_seconds` is the unit of a number that has neither a colon nor a unit suffix.
    `decimal_mark` is the result of `infer_decimal_mark`.
    """
    text = unicodedata.normalize("NFKC", timestamp).lower().lstrip("'")
    thousands_separator = {".": ",", ",": ".", "": ""}[decimal_mark]
    if ":" not in text:
        text = re.sub(rf"(?<=\d)(?<!^0)[ '{thousands_separator}](?=\d{{3}}(?!\d))", "", text)
    match = TIMESTAMP.fullmatch(text)
    # In milliseconds, 1,200 is as likely to be an integer with a thousands separator as a fraction.
    if not match or (unit_seconds != 1 and not decimal_mark and AMBIGUOUS_NUMBER.fullmatch(match[3])):
        raise ValueError(f"its timestamp '{timestamp}' is not in seconds or h:mm:ss.mmm")
    hours, minutes, number, exponent, unit_suffix = match.groups()
    value = float(number.replace(",", ".") + (exponent or ""))
    if minutes:
        return int(hours or 0) * 3600 + int(minutes) * 60 + value
    return value * {"s": 1.0, "ms": MILLISECOND, None: unit_seconds}[unit_suffix]


def build_timed_annotation(
    start: str | None,
    end: str | None,
    unit_seconds: float = 1.0,
    *,
    speaker: str = "",
    media_path: str = "",
    row_number: int = 0,
) -> Annotation:
    """Return an annotation without text from two machine-written timestamps.

    If `start` or `end` is missing or invalid, the annotation has an `error_message` and no times.
    """
    error_message = NOT_ALIGNED_MESSAGE
    if start and end:
        try:
            start_seconds, end_seconds = (
                parse_timestamp(timestamp.strip(), unit_seconds, "," if "," in timestamp else ".")
                for timestamp in (start, end)
            )
        except ValueError as error:
            error_message = str(error)
        else:
            return Annotation("", start_seconds, end_seconds, speaker, media_path, row_number=row_number)
    return Annotation("", speaker=speaker, media_path=media_path, error_message=error_message, row_number=row_number)
