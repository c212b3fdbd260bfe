"""Draw one figure from its table, as PNG and PDF."""

from importlib import import_module
from typing import Any

import matplotlib

from storian.report.style import STYLE
from storian.report.table import Table
from storian.store.paths import StudyPaths


def main(paths: StudyPaths, name: str, module: str, arguments: dict[str, Any]) -> None:
    table = Table.load(paths.get_table_data_path(arguments.pop("table")))
    with matplotlib.rc_context(STYLE):
        figure_module = import_module(module)
        figure = figure_module.draw_figure(table.rows, **arguments)
        png_path, pdf_path = paths.get_figure_paths(name)
        figure.savefig(png_path)
        figure.savefig(pdf_path, metadata={"CreationDate": None})
