"""Error rate by stage of a sequence, with one panel per language and reference."""

from matplotlib.figure import Figure

from storian.config.run_spec import BASE_MODEL_NAME
from storian.report.style import (
    BASE_MODEL_COLOR,
    add_shared_legend,
    create_wrapped_panels,
    get_series_style,
    start_y_axis_at_zero,
)
from storian.report.table import Row

CAPTION = (
    "Test error after each stage; a line that rises is a language being forgotten. Bars are 95 % intervals, and the "
    "grey line is the model before fine-tuning. Methods stand side by side so that none hides another."
)


def draw_figure(rows: list[Row]) -> Figure:
    corpus_metrics = {row["tested_on"]: row["metric"] for row in rows if row["method"] == BASE_MODEL_NAME}
    methods = list(dict.fromkeys(row["method"] for row in rows if row["method"] != BASE_MODEL_NAME))
    stages = {row["stage"]: row["after"] for row in rows if row["stage"]}
    figure, panels = create_wrapped_panels(len(corpus_metrics))
    for axes, (corpus, metric) in zip(panels, corpus_metrics.items(), strict=True):
        corpus_rows = [row for row in rows if row["tested_on"] == corpus]
        for row in (row for row in corpus_rows if row["method"] == BASE_MODEL_NAME):
            axes.axhline(row[metric], color=BASE_MODEL_COLOR, linestyle=":", label="base model")
        for index, method in enumerate(methods):
            points = [row for row in corpus_rows if row["method"] == method]
            x_positions = [row["stage"] + 0.3 * ((index + 0.5) / len(methods) - 0.5) for row in points]
            style = get_series_style(index)
            lows, highs = ([row[f"{metric}_{end}"] for row in points] for end in ("low", "high"))
            axes.vlines(x_positions, lows, highs, color=style["color"], linewidth=0.9)
            axes.plot(x_positions, [row[metric] for row in points], label=method, **style)
        axes.set_xticks(list(stages), list(stages.values()), rotation=45 if len(stages) > 3 else 0)
        axes.set(title=corpus, xlabel="After learning", ylabel=f"Test {metric.upper()} (%)")
        axes.set_xlim(0.6, len(stages) + 0.4)
        start_y_axis_at_zero(axes)
    add_shared_legend(figure)
    return figure
