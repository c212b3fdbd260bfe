"""Parser for the TSV lists of Common Voice's Scripted Speech and Spontaneous Speech releases."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from storian.errors import UnreadableFileError
from storian.formats.transcript import Annotation, Tier, Transcript

SCRIPTED_COLUMNS = {"client_id", "path", "sentence"}
SPONTANEOUS_COLUMNS = {"client_id", "audio_file", "prompt"}  # the list of reported clips has these too
SPONTANEOUS_PREFIX = "ss-corpus"
SPLIT_BY_LIST_NAME = {"train": "train", "dev": "validation", "test": "test"}
UNVALIDATED_LIST_NAMES = {"invalidated", "other"}
HEADER_SEARCH_CHARACTERS = 10_000
TRUNCATED_ROW_MESSAGE = "the row is truncated"


def is_common_voice(text: str) -> bool:
    columns = set(_parse_header(text))
    return columns >= SCRIPTED_COLUMNS or columns >= SPONTANEOUS_COLUMNS | {"audio_id"}


def parse_common_voice(path: Path, text: str) -> Transcript:
    """Parse `text`, the content of `path`. The file name determines the split and whether clips are validated."""
    columns, list_name = _parse_header(text), path.stem.lower()
    if set(columns) >= SCRIPTED_COLUMNS:
        if list_name in UNVALIDATED_LIST_NAMES:
            raise UnreadableFileError(
                "Common Voice's reviewers have not validated these clips; rename the list to use it"
            )
        split = SPLIT_BY_LIST_NAME.get(list_name, "")
        return Transcript([Tier("sentence", list(_iter_scripted_annotations(text, split)))])
    if "transcription" not in columns:
        raise UnreadableFileError(
            "it has no `transcription` column; its prompts are questions that the speakers answered"
        )
    require_votes = "votes" in columns and path.name.lower().startswith(SPONTANEOUS_PREFIX)
    return Transcript([Tier("transcription", list(_iter_spontaneous_annotations(text, require_votes)))])


def find_non_test_lists(paths: list[Path]) -> set[Path]:
    """Return the train, dev and validated lists in `paths` that share a directory with a test list.

    They can have millions of rows, none of which an evaluation on the test list uses.
    """
    tsv_paths = [path for path in paths if path.suffix.lower() == ".tsv"]
    directories = {path.parent for path in tsv_paths if path.stem.lower() == "test"}
    return {
        path for path in tsv_paths if path.parent in directories and path.stem.lower() in {"train", "dev", "validated"}
    }


def _parse_header(text: str) -> list[str]:
    """Return the cells of the first line that contains `client_id`."""
    lines = text[:HEADER_SEARCH_CHARACTERS].lower().split("\n")
    header_line = next((line for line in lines if "client_id" in line), "")
    return [_unquote_cell(cell) for cell in header_line.split(_detect_delimiter(header_line))]


def _detect_delimiter(header_line: str) -> str:
    """The releases use tabs, but spreadsheet programs save the Spontaneous Speech list with other delimiters."""
    return next((delimiter for delimiter in ",;|" if delimiter in header_line and "audio_id" in header_line), "\t")


def _unquote_cell(cell: str) -> str:
    cell = cell.strip()
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _iter_rows(text: str, may_be_quoted: bool = False) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its cells by column name.

    A sentence can contain an unbalanced quotation mark, so CSV quoting is applied only if `may_be_quoted`.
    """
    columns, lines = _parse_header(text), text.split("\n")
    header_index = next(index for index, line in enumerate(lines) if "client_id" in line.lower())
    delimiter, body_lines = _detect_delimiter(lines[header_index].lower()), lines[header_index + 1 :]
    quoted_rows = _parse_quoted_rows(body_lines, delimiter, len(columns)) if may_be_quoted else None
    for row_number, cells in quoted_rows or enumerate((line.split(delimiter) for line in body_lines), start=1):
        values = [_unquote_cell(cell) if '"' in cell else cell.strip() for cell in cells]
        if any(values) and "client_id" not in values:  # concatenated lists repeat their header
            yield header_index + 1 + row_number, dict(zip(columns, values, strict=False))


def _parse_quoted_rows(lines: list[str], delimiter: str, column_count: int) -> list[tuple[int, list[str]]] | None:
    """Return the numbered rows if `lines` are valid CSV, where a quoted cell can contain a line break, else None."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, strict=True)
    try:
        rows = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error:
        return None
    has_row_inside_cell = any(
        cell.count(delimiter) >= column_count - 1 and "\n" in cell for _, cells in rows for cell in cells
    )
    return None if has_row_inside_cell else rows


def _iter_scripted_annotations(text: str, split: str) -> Iterator[Annotation]:
    required_columns = SCRIPTED_COLUMNS | ({"up_votes"} & set(_parse_header(text)))
    for row_number, row in _iter_rows(text):
        if row.keys() >= required_columns:
            yield Annotation(
                row["sentence"],
                speaker=row["client_id"],
                media_path=f"clips/{row['path']}",
                predefined_split=split,
                row_number=row_number,
            )
        else:
            yield Annotation("?", error_message=TRUNCATED_ROW_MESSAGE, row_number=row_number)


def _iter_spontaneous_annotations(text: str, require_votes: bool) -> Iterator[Annotation]:
    """A clip with no transcription yields no annotation, and so counts as an untranscribed recording."""
    required_columns = SPONTANEOUS_COLUMNS | ({"transcription", "votes"} & set(_parse_header(text)))
    for row_number, row in _iter_rows(text, may_be_quoted=True):
        if row.get("transcription") == "":
            continue
        split, error_message = SPLIT_BY_LIST_NAME.get(row.get("split", "").lower(), ""), ""
        if not row.keys() >= required_columns:  # caused by an unquoted line break in the transcription
            error_message = TRUNCATED_ROW_MESSAGE
        elif require_votes and not split and not re.match(r"[1-9]", row["votes"]):
            error_message = (
                f"no reviewer has validated it; to use such rows, remove `{SPONTANEOUS_PREFIX}` from the file name"
            )
        yield Annotation(
            row.get("transcription", "?"),
            speaker=row.get("client_id", ""),
            media_path=f"audios/{row.get('audio_file', '')}",
            predefined_split=split,
            error_message=error_message,
            row_number=row_number,
        )
