"""Drift by layer: min-max scaled as in the paper, and unscaled, since scaling hides the magnitude."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from storian.report.style import add_shared_legend, create_panel_grid, get_series_style, start_y_axis_at_zero
from storian.report.table import Row
from storian.report.tables.drift import ALL_LANGUAGES

CAPTION = (
    "How far adapting moved each {stack} layer, over the whole balanced set: each curve scaled from 0 to 1 on the "
    "left, and at its true size on the right. Bands are the standard deviation over seeds."
)
AXIS_LABELS = {"min_max": "Drift, min-max scaled", "drift": "Drift (cosine distance)"}


def draw_figure(rows: list[Row], stack: str) -> Figure:
    curves = defaultdict(list)
    has_multiple_budgets = len({(row["language"], row["budget"]) for row in rows}) > len(
        {row["language"] for row in rows}
    )
    for row in rows:
        if row["stack"] == stack and row["heard"] == ALL_LANGUAGES:
            curves[row["language"], row["method"] + (f", {row['hours']:.2g} h" if has_multiple_budgets else "")].append(
                row
            )
    languages, methods = (list(dict.fromkeys(names)) for names in zip(*curves, strict=True))
    figure, (panels,) = create_panel_grid(1, 2, width=3.2, height=2.8)
    for axes, (column, label) in zip(panels, AXIS_LABELS.items(), strict=True):
        for (language, method), curve in curves.items():
            style = get_series_style(languages.index(language) if len(languages) > 1 else methods.index(method))
            style |= {key: get_series_style(methods.index(method))[key] for key in ("linestyle", "fillstyle")}
            layers, means, deviations = np.array(
                [(row["layer"], row[column], row[f"{column}_sd"] or 0) for row in curve]
            ).T
            axes.plot(layers, means, label=f"{language}, {method}", **style)
            axes.fill_between(
                layers, means - deviations, means + deviations, color=style["color"], alpha=0.15, linewidth=0
            )
        axes.set(xlabel=f"{stack.capitalize()} layer", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    panels[0].set_ylim(-0.05, 1.05)
    start_y_axis_at_zero(panels[1])
    add_shared_legend(figure)
    return figure
