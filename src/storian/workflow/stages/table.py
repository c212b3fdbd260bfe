"""Write one table as CSV, Markdown and LaTeX, and as JSON for the figures and the report."""

from importlib import import_module
from typing import Any

from storian.report.renderers import render_latex, render_markdown
from storian.report.table import Table
from storian.store.paths import StudyPaths
from storian.utils.csv_writer import write_csv


def main(paths: StudyPaths, name: str, module: str, arguments: dict[str, Any]) -> None:
    table: Table = import_module(module).build_table(paths, **arguments)
    csv_path, markdown_path, latex_path = paths.get_table_paths(name)
    write_csv(csv_path, table.columns, table.rows)
    markdown_path.write_text(render_markdown(table), encoding="utf-8")
    latex_path.write_text(render_latex(table), encoding="utf-8")
    table.save(paths.get_table_data_path(name))
