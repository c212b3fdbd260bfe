"""Reader for Excel workbooks (.xlsx). Each worksheet is converted to CSV and parsed as a table."""

import csv
import datetime
import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

from storian.errors import UnreadableFileError
from storian.formats.readers.delimited import parse_delimited
from storian.formats.transcript import Tier, Transcript
from storian.utils.text_files import MAX_FILE_BYTES, read_bytes


def read_excel(path: Path, encoding: str) -> Transcript:
    """Merge the columns of the same name from all worksheets. `encoding` does not apply to a workbook."""
    tiers_by_name: dict[str, Tier] = {}
    skipped_sheets, csv_by_title = {}, read_sheets_as_csv(path)
    for title, csv_text in csv_by_title.items():
        try:
            for tier in parse_delimited(path, csv_text).tiers:
                merged_tier = tiers_by_name.setdefault(tier.name.lower(), Tier(tier.name, [], tier.type))
                merged_tier.annotations += tier.annotations
        except UnreadableFileError as error:
            skipped_sheets[f"sheet '{title}'"] = str(error)
    if len(skipped_sheets) == len(csv_by_title):
        raise UnreadableFileError(next(iter(skipped_sheets.values()), "the workbook is empty"))
    return Transcript(list(tiers_by_name.values()), skipped_parts=skipped_sheets)


def read_sheets_as_csv(path: Path) -> dict[str, str]:
    """Return the CSV text of each non-empty worksheet, by title."""
    import openpyxl

    buffer = io.BytesIO(read_bytes(path))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(buffer).infolist()) > MAX_FILE_BYTES:
            raise UnreadableFileError(
                f"its uncompressed size exceeds the limit of {MAX_FILE_BYTES // 10**6} MB; save it as CSV"
            )
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(buffer, read_only=True, data_only=True, keep_links=False)
            csv_by_title = {sheet.title: _convert_sheet_to_csv(sheet) for sheet in workbook.worksheets}
    except UnreadableFileError:
        raise
    except Exception as error:  # the zip, XML and validation errors of openpyxl have no common base class
        raise UnreadableFileError(
            f"it is corrupt or password-protected ({type(error).__name__}); save it again in Excel"
        ) from None
    return {title: csv_text for title, csv_text in csv_by_title.items() if csv_text.strip()}


def _convert_sheet_to_csv(sheet: Any) -> str:
    sheet.reset_dimensions()  # some programs write incorrect dimensions
    buffer = io.StringIO()
    rows = (map(_format_cell, row) for row in sheet.iter_rows(values_only=True))
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def _format_cell(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()} s"
    return "" if value is None else " ".join(str(value).split())
