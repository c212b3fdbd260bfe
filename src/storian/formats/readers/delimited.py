"""Reader for delimited tables (CSV and TSV).

A column whose name matches a `ColumnRole` provides times or metadata. Every other column is a tier, unless a `tier`
column assigns each row to a tier.
"""

import csv
import io
import re
from collections.abc import Callable
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

from storian.errors import UnreadableFileError
from storian.formats.readers.common_voice import is_common_voice, parse_common_voice
from storian.formats.readers.header_inference import TIME_CELL, infer_header, is_comment
from storian.formats.timestamps import MILLISECOND, infer_decimal_mark, parse_timestamp
from storian.formats.transcript import Annotation, Tier, Transcript, number_duplicate_names
from storian.utils.text_files import read_text_with_unix_newlines


class ColumnRole(StrEnum):
    MEDIA = auto()
    START = auto()
    END = auto()
    DURATION = auto()
    SPEAKER = auto()
    SPLIT = auto()
    TIER = auto()


class RoleColumn(NamedTuple):
    column_index: int
    unit_seconds: float  # applies to time columns


class HeaderMatch(NamedTuple):
    cells: list[str]
    delimiter: str
    line_number: int


NumberedRow = tuple[int, list[str]]  # line number and cells
HeaderScorer = Callable[[list[str]], int]  # counts a row's recognized column names; returns 0 if it is not a header

# Matched against the lowercase column name without spaces and punctuation.
COLUMN_NAME_PATTERNS = {
    ColumnRole.MEDIA: "(audio|recording|media|wav|sound|clip)(file)?(name|path)?|file(name|path)?|path",
    ColumnRole.START: "(start|begin|onset|from|tmin)(time)?",
    ColumnRole.END: "(end|stop|offset|to|tmax)(time)?",
    ColumnRole.DURATION: "duration|durée|duración|duração|dauer",
    ColumnRole.SPEAKER: "(speaker|participant|client)(id|name)?",
    ColumnRole.SPLIT: "split|subset",
    ColumnRole.TIER: "(tier|layer)(id|name)?",
}
UNIT_SUFFIX_PATTERN = "(?P<unit>s|secs?|seconds|ms|msec|milliseconds)?"
# ELAN translates "Begin Time - ss.msec" into the language of its interface, but keeps the format and the column order.
ELAN_TIME_COLUMN = re.compile(
    r"(?P<label>.+?)[\W_]+(?:(?P<seconds>hh.mm.ss.ms|ss.msec)|(?<= - )(?:(?P<msec>msec)|PAL(?:-50)?|NTSC))", re.I
)
ELAN_TIME_COLUMN_ORDER = (ColumnRole.START, ColumnRole.END, ColumnRole.DURATION)
ANNOTATION_COLUMN = re.compile(r"text|annotations?|(annotation.?)?value|label|content|transcript(ion)?", re.I)
SPLIT_BY_ALIAS = {"train": "train", "training": "train", "test": "test", "testing": "test", "": "", "unassigned": ""}
SPLIT_BY_ALIAS |= dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation")
MAX_HEADER_SEARCH_LINES = 30
MAX_HEADER_SEARCH_CHARACTERS = 100_000


def read_delimited(path: Path, encoding: str) -> Transcript:
    return parse_delimited(path, read_text_with_unix_newlines(path, encoding))


def has_table_header(text: str) -> bool:
    """Return whether a .txt file is a table. The test is strict, so that prose such as "Audio, he said" fails it."""
    header = _find_header(text, _score_transcript_header)
    return header is not None and (
        header.delimiter == "\t" or _score_transcript_header(header.cells) > 1 or "text" in map(str.lower, header.cells)
    )


def parse_delimited(path: Path, text: str) -> Transcript:
    """Parse `text`, the content of `path`, as a Common Voice list or as a table with or without a header."""
    if is_common_voice(text):
        return parse_common_voice(path, text)
    if not _find_header(text, _score_transcript_header) and (table_layout := infer_header(text, "\t,;|")):
        return parse_headerless(text, *table_layout)
    return _build_transcript(*parse_table(text, _score_transcript_header, "audio,start,end,speaker,text"))


def parse_headerless(text: str, header: list[str], delimiter: str) -> Transcript:
    """Parse a table without a header row, using the `header` and `delimiter` from `infer_header`."""
    body = "\n".join("" if is_comment(line) else line for line in text.split("\n"))
    rows = _parse_rows(body, delimiter, line_offset=0)
    first_line_number, first_cells = rows[0]
    if not any(map(TIME_CELL.fullmatch, first_cells)):
        raise UnreadableFileError(
            f"line {first_line_number} has no recognized column names; add a header with start, end and text"
        )
    return _build_transcript(header, rows)


def parse_table(text: str, score_header: HeaderScorer, example_header: str) -> tuple[list[str], list[NumberedRow]]:
    """Return the header with the highest `score_header` and the non-empty rows below it.

    If no row is a header, raise UnreadableFileError with a message that suggests `example_header`.
    """
    if not (header := _find_header(text, score_header)):
        raise UnreadableFileError(f"it has no header row; add a header such as: {example_header}")
    body = "".join(text.split("\n", header.line_number)[header.line_number :])
    return header.cells, _parse_rows(body, header.delimiter, line_offset=header.line_number)


def _find_header(text: str, score_header: HeaderScorer) -> HeaderMatch | None:
    """Try each of the first lines with each delimiter, and return the combination with the highest score."""
    candidates = []
    lines = text[:MAX_HEADER_SEARCH_CHARACTERS].split("\n")[:MAX_HEADER_SEARCH_LINES]
    for line_number, line in enumerate(lines, start=1):
        for delimiter in ",;\t|":
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            if score := score_header(cells):
                # A title such as "Audio, 2019" can have the same score as the header, but has fewer alphabetic cells.
                sort_key = score, sum(cell[:1].isalpha() for cell in cells), -line_number
                candidates.append((sort_key, HeaderMatch(cells, delimiter, line_number)))
    return max(candidates)[1] if candidates else None


def _score_transcript_header(header: list[str]) -> int:
    """Return the number of role columns, or 0 unless `header` has a text column and a recording or a time span."""
    roles = _find_role_columns(header)
    has_time_span = ColumnRole.START in roles and (ColumnRole.END in roles or ColumnRole.DURATION in roles)
    has_text_column = len(roles) < sum(map(bool, header))
    return len(roles) if has_text_column and (ColumnRole.MEDIA in roles or has_time_span) else 0


def _parse_rows(body: str, delimiter: str, line_offset: int) -> list[NumberedRow]:
    """Return the non-empty rows of `body`. `line_offset` is the number of lines that precede it in the file."""

    def split_rows(quote_character: str | None) -> list[NumberedRow]:
        reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, quotechar=quote_character)
        return [
            (line_offset + reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()
        ]

    # After an unclosed quotation mark, the following rows are parsed as part of a single cell.
    embedded_row = re.compile(rf"\n[^\n]*(\.\w{{3,4}}|\d){re.escape(delimiter)}")
    try:
        rows = split_rows('"')
        for line_number, cells in rows if '"' in body else []:
            if any("\n" in cell and embedded_row.search(cell) for cell in cells):
                if delimiter == "\t":
                    return split_rows(None)
                raise csv.Error(f"before line {line_number}")
    except csv.Error as error:
        raise UnreadableFileError(
            f"a quotation mark is not closed or not doubled ({error}); save the file again"
        ) from None
    return rows


def _find_role_columns(header: list[str]) -> dict[ColumnRole, RoleColumn]:
    """Return the first column of each role that occurs in `header`."""
    role_columns: dict[ColumnRole, RoleColumn] = {}
    roles_by_elan_label: dict[str, ColumnRole] = {}
    for column_index, name in enumerate(header):
        if match := ELAN_TIME_COLUMN.fullmatch(name):
            named_role, _ = _parse_column_name(match["label"])
            positional_role = ELAN_TIME_COLUMN_ORDER[min(len(roles_by_elan_label), 2)]
            role = roles_by_elan_label.setdefault(match["label"], named_role or positional_role)
            if match["seconds"] or match["msec"]:  # the other formats count video frames
                role_columns.setdefault(role, RoleColumn(column_index, 1.0 if match["seconds"] else MILLISECOND))
        else:
            named_role, unit_seconds = _parse_column_name(name)
            if named_role:
                role_columns.setdefault(named_role, RoleColumn(column_index, unit_seconds))
    return role_columns


def _parse_column_name(name: str) -> tuple[ColumnRole | None, float]:
    """Return the role that `name` specifies, if any, and the column's time unit in seconds."""
    normalized_name = re.sub(r"[\W_]", "", name.lower())
    for role, pattern in COLUMN_NAME_PATTERNS.items():
        if match := re.fullmatch(f"(?:{pattern}){UNIT_SUFFIX_PATTERN}", normalized_name):
            return role, MILLISECOND if (match["unit"] or "").startswith("m") else 1.0
    return None, 1.0


def _build_transcript(header: list[str], rows: list[NumberedRow]) -> Transcript:
    role_columns = _find_role_columns(header)
    role_indices = {role: column.column_index for role, column in role_columns.items()}
    tiers_by_index = {
        index: Tier(name, [])
        for index, name in enumerate(header)
        if name and index not in role_indices.values() and not ELAN_TIME_COLUMN.fullmatch(name)
    }
    rows = [row for row in rows if row[1][: len(header)] != header]  # concatenated tables repeat their header
    for _, cells in rows:
        cells += [""] * (len(header) - len(cells))
    time_indices = [role_indices[role] for role in (ColumnRole.START, ColumnRole.END) if role in role_indices]
    decimal_mark = infer_decimal_mark(cells[index] for _, cells in rows for index in time_indices)
    # ELAN's export has a column for each tier, and leaves the columns of the other speakers empty.
    skip_empty_cells = any(map(ELAN_TIME_COLUMN.fullmatch, header)) and ColumnRole.TIER not in role_columns
    for line_number, cells in rows:
        annotation = _parse_row(cells, line_number, len(header), role_columns, decimal_mark)
        for index, tier in tiers_by_index.items():
            if cells[index] or not skip_empty_cells:
                tier.annotations.append(annotation.copy_with(cells[index], annotation.speaker))
    tiers = list(tiers_by_index.values())
    if ColumnRole.TIER not in role_columns or not tiers:
        return Transcript(number_duplicate_names(tiers))
    return Transcript(_split_by_tier_column(tiers, [cells[role_indices[ColumnRole.TIER]] for _, cells in rows]))


def _split_by_tier_column(columns: list[Tier], tier_names: list[str]) -> list[Tier]:
    """Split the main text column by `tier_names`, which has one name per row, and append the remaining `columns`.

    The `type` of each new tier is the name of the main text column.
    """

    def score_column(column: Tier) -> tuple[bool, int]:
        character_count = sum(len(annotation.text) for annotation in column.annotations)
        return bool(ANNOTATION_COLUMN.fullmatch(column.name)), character_count

    text_column = max(columns, key=score_column)
    tiers_by_name: dict[str, Tier] = {}
    for name, annotation in zip(tier_names, text_column.annotations, strict=True):
        if name not in tiers_by_name:
            tiers_by_name[name] = Tier(name or text_column.name, [], text_column.name)
        tiers_by_name[name].annotations.append(annotation)
    return [*tiers_by_name.values(), *(column for column in columns if column is not text_column)]


def _parse_row(
    cells: list[str], line_number: int, column_count: int, role_columns: dict[ColumnRole, RoleColumn], decimal_mark: str
) -> Annotation:
    """Return an annotation without text from the role columns of a row, with an `error_message` if they are invalid."""
    values = {role: cells[column_index] for role, (column_index, _) in role_columns.items()}
    speaker = values.get(ColumnRole.SPEAKER, "")
    # ELAN's export of several files names each row's transcript, whose recording has the same stem.
    media_path = values.get(ColumnRole.MEDIA, "").removesuffix(".eaf")
    try:
        if any(cells[column_count:]):
            raise ValueError("it has more cells than the header; enclose its text in quotation marks")
        if ColumnRole.MEDIA in values and not media_path:
            raise ValueError("its recording column is empty")
        if (split := SPLIT_BY_ALIAS.get(values.get(ColumnRole.SPLIT, "").lower())) is None:
            raise ValueError(f"its split '{values[ColumnRole.SPLIT]}' is not train, validation or test")
        start, end = _parse_time_span(values, role_columns, decimal_mark)
    except ValueError as error:
        return Annotation("", speaker=speaker, media_path=media_path, error_message=str(error), row_number=line_number)
    return Annotation("", start, end, speaker, media_path, split, row_number=line_number)


def _parse_time_span(
    values: dict[ColumnRole, str], role_columns: dict[ColumnRole, RoleColumn], decimal_mark: str
) -> tuple[float, float | None]:
    """Return start and end in seconds, or (0, None) for a row without times. Raise ValueError if they are invalid."""

    def parse_time(role: ColumnRole) -> float | None:
        value = values.get(role)
        return parse_timestamp(value, role_columns[role].unit_seconds, decimal_mark) if value else None

    start, end = parse_time(ColumnRole.START), parse_time(ColumnRole.END)
    if start is not None and end is None and (duration := parse_time(ColumnRole.DURATION)) is not None:
        end = start + duration
    if (start is None) != (end is None):
        raise ValueError(f"its {'start' if start is None else 'end'} time is missing")
    return start or 0.0, end
