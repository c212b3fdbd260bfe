"""The style of all figures: suitable for print, and readable without colour vision."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, without its yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ("-", "--", "-.", ":")
BASE_MODEL_COLOR = "#666666"

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#E6E6E6",
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "lines.markersize": 4.5,
    "lines.linewidth": 1.4,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


def get_series_style(index: int) -> dict[str, Any]:
    return {
        "color": COLORS[index % len(COLORS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)],
        "fillstyle": "none" if index % 2 else "full",  # so that one marker does not hide another
    }


def create_panel_grid(
    row_count: int, column_count: int, width: float = 2.3, height: float = 2.2, **options: Any
) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure(figsize=(max(4.2, width * column_count + 0.5), height * row_count + 0.5), layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False, **options).tolist()


def create_wrapped_panels(panel_count: int, **size: float) -> tuple[Figure, list[Axes]]:
    column_count = 2 if panel_count == 4 else 3
    figure, grid = create_panel_grid(math.ceil(panel_count / column_count), min(panel_count, column_count), **size)
    panels = [axes for grid_row in grid for axes in grid_row]
    for unused_panel in panels[panel_count:]:
        unused_panel.remove()
    return figure, panels[:panel_count]


def start_y_axis_at_zero(axes: Axes) -> None:
    """Set the y limits from just below zero, so that a marker at zero is not clipped."""
    top = 1.05 * max(axes.get_ylim()[1], axes.dataLim.y1)
    axes.set_ylim(-0.04 * top, top)


def add_shared_legend(figure: Figure) -> None:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    max_column_count = max(1, math.floor(figure.get_figwidth() / (0.75 + 0.065 * max(map(len, entries)))))
    figure.legend(
        list(entries.values()), list(entries), loc="outside lower center", ncols=min(len(entries), max_column_count)
    )
