"""Render a table as Markdown or LaTeX, with all cell text escaped."""

import re
from collections.abc import Sequence

from storian.report.table import Cell, Table

LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, a bare [ opens an optional argument
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "→": r"$\rightarrow$",
    "–": "--",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
}


def render_markdown(table: Table) -> str:
    def escape_text(text: Cell) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(str(text).split()))

    def format_row(cells: Sequence[Cell]) -> str:
        return f"| {' | '.join(map(escape_text, cells))} |"

    separator = format_row(["---:" if is_numeric else "---" for is_numeric in table.is_numeric_column])
    return "\n".join(
        [format_row(table.headings), separator, *map(format_row, table.cells), "", escape_text(table.caption), ""]
    )


def render_latex(table: Table) -> str:
    def escape_text(text: Cell) -> str:
        return " ".join(str(text).split()).translate(str.maketrans(LATEX_ESCAPES))

    def format_row(cells: Sequence[Cell]) -> str:
        return " & ".join(map(escape_text, cells)) + r" \\"

    alignment = "".join("r" if is_numeric else "l" for is_numeric in table.is_numeric_column)
    return "\n".join(
        [
            r"% Needs \usepackage{adjustbox,booktabs}",
            r"\begin{table*}\centering\footnotesize",
            rf"\caption{{{escape_text(table.caption)}}}",
            r"\begin{adjustbox}{max width=\textwidth, max totalheight=0.8\textheight}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            format_row(table.headings),
            r"\midrule",
            *map(format_row, table.cells),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table*}",
            "",
        ]
    )
