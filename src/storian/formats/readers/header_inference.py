"""Inference of column names for tables without a header row, such as ELAN's "Export as tab-delimited text".

ELAN's columns are: tier, participant, begin, end, duration, annotation, file. Each time can appear in several formats.
"""

import csv
import re
from contextlib import suppress

from storian.formats.tiers.profile import PERSON_NAME, is_majority
from storian.formats.timestamps import infer_decimal_mark, parse_timestamp

TIME_CELL = re.compile(r"\d[\d:.,]{0,20}(?:[eE][-+]?\d+)?")
TIMECODE = re.compile(r"\d+(?::\d+){3}")  # counts video frames, at a frame rate that the file does not state
FILE_NAME = re.compile(r".+\.(?:eaf|wav|mp3|flac|ogg|opus|m4a|mp4)", re.I)
SAMPLE_CHARACTERS = 50_000
MIN_MILLISECOND_DURATION = 100  # no utterance lasts this many seconds, so the unit must be milliseconds
SAME_TIME_TOLERANCE_SECONDS = 0.002


def infer_header(text: str, delimiters: str) -> tuple[list[str], str] | None:
    """Return the inferred column names and the delimiter, or None if the rows have no start and end times."""
    lines = [line for line in text[:SAMPLE_CHARACTERS].split("\n") if line.strip() and not is_comment(line)]
    for delimiter in delimiters:
        rows = [[cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))] for line in lines]
        column_count = max(map(len, rows), default=0)
        # Any comma-separated table with two numeric columns would match, so its first row must have fractional times.
        has_fractions = bool(rows) and any(TIME_CELL.fullmatch(cell) and not cell.isdecimal() for cell in rows[0])
        if delimiter != "\t" and not (has_fractions and is_majority(len(row) == column_count for row in rows)):
            continue
        columns = [[row[index] if index < len(row) else "" for row in rows] for index in range(column_count)]
        with suppress(ValueError):
            return _infer_column_names(columns), delimiter
    return None


def is_comment(line: str) -> bool:
    """Return whether `line` is ELAN's reference to the media file, or the frequency range of an Audacity label."""
    return line.startswith(('"#', "#file", "\\"))


def _infer_column_names(columns: list[list[str]]) -> list[str]:
    """Return a name for each column, or "" to ignore it. Raise ValueError unless there are start, end and text."""
    is_time = [is_majority(map(TIME_CELL.fullmatch, column)) for column in columns]
    times_start = is_time.index(True)
    times_end = [*is_time, False].index(False, times_start)
    names = [f"column {index + 1}" if any(column) else "" for index, column in enumerate(columns)]
    for index, name in _infer_time_column_names(columns[times_start:times_end]).items():
        names[times_start + index] = name
    text_indices = []
    for index, column in enumerate(columns):
        if is_time[index] or not (values := list(filter(None, column))):
            continue
        if is_majority(map(FILE_NAME.fullmatch, values)):
            names[index] = "" if "file" in names else "file"
        elif index < times_start and times_end < len(columns) and not _are_row_identifiers(values):
            names[index] = "speaker" if "tier" in names else "tier"
        elif index >= times_start or times_end == len(columns):
            text_indices.append(index)
    if len(text_indices) > 1 and "speaker" not in names and _are_speaker_names(columns[text_indices[0]]):
        names[text_indices.pop(0)] = "speaker"
    if len(text_indices) == 1:
        names[text_indices[0]] = "text"
    elif not text_indices:
        raise ValueError("no text column")
    return names


def _infer_time_column_names(columns: list[list[str]]) -> dict[int, str]:
    """Return names by index. Only the start and end columns have non-empty names; the others are redundant."""
    rows = [row for row in zip(*columns, strict=True) if all(map(TIME_CELL.fullmatch, row))]
    indices = [index for index in range(len(columns)) if rows and not TIMECODE.fullmatch(rows[0][index])]
    decimal_mark = infer_decimal_mark(cell for row in rows for cell in row)
    times = {index: [parse_timestamp(row[index], 1, decimal_mark) for row in rows] for index in indices}
    for start_index in indices:  # the first column can be a row number
        later_indices = (index for index in indices if index > start_index)
        end_index = next(
            (index for index in later_indices if not _are_same_times(times[start_index], times[index])), None
        )
        if end_index is None:
            break
        durations = [end - start for start, end in zip(times[start_index], times[end_index], strict=True)]
        is_row_number = len(rows) > 2 and all(row[start_index] == str(number) for number, row in enumerate(rows, 1))
        if is_majority(duration >= 0 for duration in durations) and not (is_row_number and len(columns) > 2):
            is_integer = all(row[start_index].isdecimal() and row[end_index].isdecimal() for row in rows)
            is_milliseconds = is_integer and is_majority(duration >= MIN_MILLISECOND_DURATION for duration in durations)
            unit = " ms" if is_milliseconds else ""
            return dict.fromkeys(range(len(columns)), "") | {start_index: f"start{unit}", end_index: f"end{unit}"}
    raise ValueError("no start and end columns")


def _are_same_times(first_times: list[float], second_times: list[float]) -> bool:
    """Return whether `second_times` repeats `first_times`, in the same unit or in milliseconds."""
    pairs = list(zip(first_times, second_times, strict=True))
    return any(
        all(abs(first * scale - second) < SAME_TIME_TOLERANCE_SECONDS * scale for first, second in pairs)
        for scale in (1, 1000)
    )


def _are_row_identifiers(values: list[str]) -> bool:
    return len(set(values)) == len(values) > 2 and all(re.search(r"\d", value) for value in values)


def _are_speaker_names(values: list[str]) -> bool:
    is_capitalized = is_majority(PERSON_NAME.fullmatch(value) and not value.islower() for value in values)
    return is_capitalized and len(set(values)) <= max(len(values) / 4, 2) < len(values)
