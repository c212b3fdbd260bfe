"""A result table: numeric rows for the CSV file, and formatted rows for Markdown, LaTeX and HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from storian.utils.atomic_files import read_json, write_json


class EstimateCell(NamedTuple):
    """A formatted estimate, in parts so that the HTML report can put the confidence interval on its own line."""

    value: str
    interval: str
    suffix: str  # significance marks and routing accuracy, with a leading space

    def __str__(self) -> str:
        return f"{self.value} {self.interval}{self.suffix}"


Row = dict[str, Any]
Cell = str | EstimateCell
DisplayRow = dict[str, Cell]  # by column heading


@dataclass(frozen=True)
class Table:
    caption: str
    rows: list[Row]
    display_rows: Sequence[Mapping[str, Cell]]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    @property
    def headings(self) -> list[str]:
        """The headings of the display columns that have a non-empty cell."""
        headings = dict.fromkeys(heading for row in self.display_rows for heading in row)
        return [heading for heading in headings if any(row.get(heading) for row in self.display_rows)]

    @property
    def cells(self) -> list[list[Cell]]:
        headings = self.headings
        return [[row.get(heading, "") for heading in headings] for row in self.display_rows]

    @property
    def is_numeric_column(self) -> list[bool]:
        columns = zip(*self.cells, strict=True)
        return [all(str(cell).lstrip("+−")[:1].isdigit() for cell in column if cell) for column in columns]

    def save(self, path: Path) -> None:
        write_json(path, asdict(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path)
        display_rows: list[DisplayRow] = [
            {heading: EstimateCell(*cell) if isinstance(cell, list) else cell for heading, cell in row.items()}
            for row in stored["display_rows"]
        ]
        return cls(stored["caption"], stored["rows"], display_rows)
