"""Read a file for its text alone: prose, a word list, a dictionary, or a transcript with or without times."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from storian.errors import UnreadableFileError
from storian.formats.readers.dictionary import Dictionary, is_toolbox_dictionary, parse_lift, parse_toolbox_dictionary
from storian.formats.readers.excel import read_sheets_as_csv
from storian.formats.readers.toolbox import is_toolbox, list_xml_fields, parse_toolbox, split_fields
from storian.formats.registry import READERS, XML_PARSERS, get_format_suffix
from storian.formats.tiers.names import SPEAKER_COLUMN, TierRole, parse_tier_name
from storian.formats.tiers.selection import find_matching_tiers
from storian.formats.transcript import Annotation, Tier, Transcript
from storian.utils.text_files import read_text_with_unix_newlines, read_xml

PLAIN_SUFFIXES = (".txt", ".text", ".lab", "")
TOOLBOX_SUFFIXES = (".db", ".dic", ".lex", ".mdf", ".sfm", ".tbt", ".tbx", ".sht")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
XML_SUFFIXES = (".lift", ".xml")
WORD_COLUMN = re.compile(r"(?:head)?words?|lexemes?|lx|forms?|examples?", re.I)
MAX_HEADER_ROWS = 5  # a title may precede the header
MAX_PROSE_ROW_SHARE = 0.1  # a file is a table if more of its lines have two cells with letters
LETTER = re.compile(r"[^\W\d_]")
COLUMN_HINT = "give it a header row, and name the column in the language with `{path: FILE, tier: COLUMN}`"


@dataclass(frozen=True)
class PlainText:
    """Lines that are all in the language, so that no tier has to be selected."""

    transcript: Transcript  # has one tier, and any other only names speakers


TextDocument = PlainText | Dictionary | Transcript


def is_text_format(path: Path) -> bool:
    return path.suffix.lower() in (*PLAIN_SUFFIXES, *TOOLBOX_SUFFIXES, *XML_SUFFIXES) or bool(get_format_suffix(path))


def read_text_document(path: Path, encoding: str, tier_patterns: list[str]) -> TextDocument:
    """Raise UnreadableFileError for an invalid file. `tier_patterns` select the columns of a table without times."""
    suffix = path.suffix.lower()
    if suffix in XML_SUFFIXES:
        return _read_xml_document(path)
    if suffix not in (*PLAIN_SUFFIXES, *TOOLBOX_SUFFIXES, *TABLE_SUFFIXES):
        return READERS[get_format_suffix(path) or ""](path, encoding)
    if suffix == ".xlsx":
        return _read_timed_transcript(path, encoding) or _read_workbook(path, tier_patterns)
    text = read_text_with_unix_newlines(path, encoding)
    if suffix in TOOLBOX_SUFFIXES or is_toolbox(text):
        fields = split_fields(text)
        return parse_toolbox_dictionary(fields) if is_toolbox_dictionary(fields) else parse_toolbox(text)
    delimiters = "\t,;|" if suffix in TABLE_SUFFIXES else "\t"
    return _read_timed_transcript(path, encoding) or _build_plain_text(_parse_records(text, delimiters, tier_patterns))


def _build_plain_text(records: list[dict[str, str]]) -> PlainText:
    transcript = Transcript.from_unaligned_records((Annotation(""), record) for record in records)
    transcript.is_untimed = True
    return PlainText(transcript)


def _read_workbook(path: Path, tier_patterns: list[str]) -> PlainText:
    """Among several worksheets, one without a header may hold notes, so it is skipped."""
    csv_by_title, records, skipped_sheets = read_sheets_as_csv(path), [], {}
    if len(csv_by_title) == 1:
        return _build_plain_text(_parse_records(next(iter(csv_by_title.values())), ",", tier_patterns))
    for title, csv_text in csv_by_title.items():
        try:
            records += _parse_table(_split_rows(csv_text, ","), tier_patterns)
        except UnreadableFileError as error:
            skipped_sheets[f"sheet '{title}'"] = str(error)
    plain_text = _build_plain_text(records)
    plain_text.transcript.skipped_parts = skipped_sheets
    return plain_text


def _read_xml_document(path: Path) -> TextDocument:
    root = read_xml(path)
    if root.tag == "lift":
        return parse_lift(root)
    if root.tag == "database" and is_toolbox_dictionary(fields := list_xml_fields(root)):
        return parse_toolbox_dictionary(fields)
    if root.tag not in XML_PARSERS:
        raise UnreadableFileError("it is not a LIFT, ELAN, Transcriber, EOPAS, FLEx, Toolbox or Pangloss document")
    return XML_PARSERS[root.tag](root)


def _read_timed_transcript(path: Path, encoding: str) -> Transcript | None:
    """Return None unless most rows have valid times or a recording. One line of prose may resemble a timed label."""
    with suppress(UnreadableFileError):
        if (suffix := get_format_suffix(path)) and not (transcript := READERS[suffix](path, encoding)).is_untimed:
            is_valid = [not annotation.error_message for tier in transcript.tiers for annotation in tier.annotations]
            if 2 * sum(is_valid) > len(is_valid):
                return transcript
    return None


def _parse_records(text: str, delimiters: str, tier_patterns: list[str]) -> list[dict[str, str]]:
    """Return a record with the field `text` for each line, or for each selected cell if `text` is a table."""
    lines = [line for line in text.splitlines() if line.strip()]
    tables = [_split_rows(text, delimiter) for delimiter in delimiters if delimiter in text]
    rows = max(tables, key=_count_multi_cell_rows, default=[])
    # Even a few glosses must not be read, so a header makes a table of a file with mostly empty cells.
    if _count_multi_cell_rows(rows) <= MAX_PROSE_ROW_SHARE * len(lines) and not _has_annotation_column(rows):
        return [{"text": line} for line in lines]
    return _parse_table(rows, tier_patterns)


def _parse_table(rows: list[list[str]], tier_patterns: list[str]) -> list[dict[str, str]]:
    header_indices = [index for index, row in enumerate(rows[:MAX_HEADER_ROWS]) if _select_columns(row, tier_patterns)]
    if not header_indices:
        raise UnreadableFileError(f"it is a table in which any column may be a translation; {COLUMN_HINT}")
    header, *body = rows[header_indices[0] :]
    speaker_index = next((index for index, name in enumerate(header) if SPEAKER_COLUMN.fullmatch(name)), None)
    selected_indices, records = _select_columns(header, tier_patterns), []
    for row in body:
        cells = dict(enumerate(row))
        speaker = {} if speaker_index is None else {"speaker": cells.get(speaker_index, "")}
        records += [{"text": cells[index]} | speaker for index in selected_indices if cells.get(index)]
    return records


def _split_rows(text: str, delimiter: str) -> list[list[str]]:
    quote = None if delimiter == "\t" else '"'  # prose may have an unclosed quotation mark
    try:
        rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, quotechar=quote))
    except csv.Error as error:
        raise UnreadableFileError(f"it is not a valid table ({error}); save the file again") from None
    return [[cell.strip().strip('"') for cell in row] for row in rows if "".join(row).strip()]


def _count_text_cells(row: list[str]) -> int:
    return sum(bool(LETTER.search(cell)) for cell in row)


def _count_multi_cell_rows(rows: list[list[str]]) -> int:
    return sum(_count_text_cells(row) > 1 for row in rows)


def _has_annotation_column(rows: list[list[str]]) -> bool:
    """Return whether one of the first rows is a header that names a gloss or a translation."""
    names = (name for row in rows[:MAX_HEADER_ROWS] if _count_text_cells(row) > 1 for name in row)
    return any(_is_other_column(name) for name in names if len(name.split()) <= 2)


def _is_other_column(name: str) -> bool:
    """Return whether a column's name shows that it is a translation, a gloss, an id or other metadata."""
    tier_name = parse_tier_name(Tier(name, []))
    return tier_name.role < TierRole.UNKNOWN or bool(tier_name.language or SPEAKER_COLUMN.fullmatch(name))


def _select_columns(header: list[str], tier_patterns: list[str]) -> list[int]:
    """Return the indices of the columns that `tier_patterns` match, or else of those that must be in the language.

    A column called `word` is in the language only if no other may be: in `word,nafsan` it is the translation.
    """
    if _count_text_cells(header) < 2:
        return []
    named_columns = {index: name for index, name in enumerate(header) if name}
    if matches := [
        index
        for index, name in named_columns.items()
        if any(find_matching_tiers([Tier(name, [])], pattern) for pattern in tier_patterns)
    ]:
        return matches
    candidates = {index: name for index, name in named_columns.items() if not _is_other_column(name)}
    is_unambiguous = all(
        WORD_COLUMN.fullmatch(name) or parse_tier_name(Tier(name, [])).role > TierRole.UNKNOWN
        for name in candidates.values()
    )
    return list(candidates) if is_unambiguous else []
