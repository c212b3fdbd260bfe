"""Error rate against hours of training speech, with one column per language."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from storian.config.run_spec import BASE_MODEL_NAME
from storian.report.style import (
    BASE_MODEL_COLOR,
    DASHES,
    add_shared_legend,
    create_panel_grid,
    get_series_style,
    start_y_axis_at_zero,
)
from storian.report.table import Row

CAPTION = (
    "Test error against hours of training speech; lower is better. Bars are the standard deviation over seeds, "
    "and the grey line is the model before fine-tuning."
)


def draw_figure(rows: list[Row]) -> Figure:
    languages = list(dict.fromkeys(row["language"] for row in rows))
    methods = list(dict.fromkeys(row["method"] for row in rows if row["method"] != BASE_MODEL_NAME))
    figure, grid = create_panel_grid(2, len(languages), sharex="col")
    for metric, grid_row in zip(("cer", "wer"), grid, strict=True):
        for language, axes in zip(languages, grid_row, strict=True):
            _draw_panel(axes, [row for row in rows if row["language"] == language], methods, metric)
        grid_row[0].set_ylabel(f"Test {metric.upper()} (%)")
    for language, top, bottom in zip(languages, *grid, strict=True):
        top.set_title(language)
        bottom.set_xlabel("Hours of training speech")
    add_shared_legend(figure)
    return figure


def _draw_panel(axes: Axes, rows: list[Row], methods: list[str], metric: str) -> None:
    base_rows = [row for row in rows if row["method"] == BASE_MODEL_NAME]
    for index, row in enumerate(base_rows):
        label = f"base {row['model'].rpartition('/')[2]}" if len(base_rows) > 1 else "base model"
        axes.axhline(row[metric], color=BASE_MODEL_COLOR, linestyle=DASHES[-1 - index % len(DASHES)], label=label)
    for index, method in enumerate(methods):
        points = sorted(
            (row["hours"], row[metric], row[f"{metric}_sd"] or 0) for row in rows if row["method"] == method
        )
        hours, means, deviations = zip(*points, strict=True)
        axes.errorbar(
            hours, means, deviations if any(deviations) else None, capsize=2, label=method, **get_series_style(index)
        )
    budgets = sorted({row["hours"] for row in rows if row["method"] != BASE_MODEL_NAME})
    axes.set_xscale("log")
    axes.set_xticks(budgets, [f"{hours:.2g}" if hours < 10 else f"{hours:.0f}" for hours in budgets])
    axes.minorticks_off()
    axes.set_xlim(budgets[0] / 1.3, budgets[-1] * 1.3)
    start_y_axis_at_zero(axes)
