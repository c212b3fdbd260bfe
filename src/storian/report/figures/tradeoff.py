"""One point per method: its error rate on new languages against its forgetting of previous ones."""

from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter, SymmetricalLogLocator

from storian.report.style import (
    BASE_MODEL_COLOR,
    add_shared_legend,
    create_wrapped_panels,
    get_series_style,
    start_y_axis_at_zero,
)
from storian.report.table import Row

CAPTION = (
    "What each method learned against what it forgot; the lower left is best. Across is the mean rise in error over "
    "the earlier languages and the references, on a scale that is linear up to 10 points and logarithmic beyond. Bars "
    "are 95 % intervals."
)
LINEAR_THRESHOLD = 10


def draw_figure(rows: list[Row]) -> Figure:
    experiments, methods = (list(dict.fromkeys(row[key] for row in rows)) for key in ("experiment", "method"))
    figure, panels = create_wrapped_panels(len(experiments), width=3.4, height=3.2)
    for axes, experiment in zip(panels, experiments, strict=True):
        axes.axvline(0, color=BASE_MODEL_COLOR, linestyle=":")
        for row in (row for row in rows if row["experiment"] == experiment):
            style = get_series_style(methods.index(row["method"]))
            style.update(linestyle="none", markersize=6.5)
            axes.hlines(row["new_cer"], row["old_loss_low"], row["old_loss_high"], color=style["color"], linewidth=0.8)
            axes.vlines(row["old_loss"], row["new_cer_low"], row["new_cer_high"], color=style["color"], linewidth=0.8)
            axes.plot(row["old_loss"], row["new_cer"], label=row["method"], **style)
        axes.set_xscale("symlog", linthresh=LINEAR_THRESHOLD, linscale=0.5)
        axes.xaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=LINEAR_THRESHOLD, subs=(1, 3)))
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.set_xlim(min(axes.dataLim.x0, 0) * 1.2 - 1, max(1.2 * axes.dataLim.x1, LINEAR_THRESHOLD))
        axes.set(title=experiment, xlabel="Loss on old languages (points)", ylabel="Test CER on new languages (%)")
        start_y_axis_at_zero(axes)
    add_shared_legend(figure)
    return figure
