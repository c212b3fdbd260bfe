"""CSV output that a spreadsheet program cannot take for formulas."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO


def write_rows(stream: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_escape_cell(row.get(column)) for column in columns] for row in rows)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        write_rows(stream, columns, rows)


def _escape_cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.8g}")
    # A space and not the usual apostrophe, which is a letter in these languages and would change a score.
    return f" {value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
