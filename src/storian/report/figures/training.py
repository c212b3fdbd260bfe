"""Training curves, with one panel per training dataset."""

from collections import defaultdict

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from storian.report.style import add_shared_legend, create_wrapped_panels, get_series_style, start_y_axis_at_zero
from storian.report.table import Row

CAPTION = "Each run's training curve, with a line for each seed. The marker is the epoch whose weights were kept."
MEASURES = {"loss": ("loss", "Training loss"), "cer": ("validation_cer", "Validation CER (%)")}


def draw_figure(rows: list[Row], measure: str) -> Figure:
    column, label = MEASURES[measure]
    methods = list(dict.fromkeys(row["method"] for row in rows))
    groups: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        title = f"{row['language']}, {'all' if row['budget'] == 'all' else row['budget'] + ' h'}"
        groups[title + (f"\nafter {row['after']}" if row["after"] else "")][row["run"]].append(row)
    figure, panels = create_wrapped_panels(len(groups))
    for axes, (title, runs) in zip(panels, groups.items(), strict=True):
        for points in runs.values():
            method, best_indices = points[0]["method"], [index for index, row in enumerate(points) if row["kept"]]
            style = get_series_style(methods.index(method))
            axes.plot(
                [row["epoch"] for row in points],
                [row[column] for row in points],
                label=method,
                markevery=best_indices,
                **style,
            )
        axes.set(title=title, xlabel="Epoch", ylabel=label)
        start_y_axis_at_zero(axes)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    add_shared_legend(figure)
    return figure
