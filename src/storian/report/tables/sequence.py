"""Error rates after each stage of a sequence, with average error, backward transfer and forward transfer."""

from collections.abc import Iterator
from typing import Any

from storian.config.run_spec import BASE_MODEL_NAME
from storian.metrics.bootstrap import BootstrapEstimate
from storian.report.aggregation import (
    METRICS,
    AggregatedResult,
    build_error_rate_columns,
    format_caption_notes,
    format_estimate,
)
from storian.report.sequence_results import Estimates, SequenceResults
from storian.report.table import DisplayRow, Row, Table
from storian.store.paths import StudyPaths

CAPTION = (
    "Test error in per cent after each stage of {order}. Average is over the languages learned so far. Backward "
    "transfer is the earlier languages' error just after learning them less their error at the end, so below zero is "
    "forgetting. Forward transfer is the base model's error on each later language less the error just before "
    "learning it, so above zero means that earlier stages helped. Languages learned so far are decoded on the window "
    "shown, and all else on the padded one. Tags: {tags}."
)
AVERAGE, BACKWARD, FORWARD = "average error", "backward transfer", "forward transfer"


def _compute_summary_metrics(sequence: SequenceResults, stage: int) -> Iterator[tuple[str, Estimates]]:
    order, training_stages = sequence.order, sequence.get_training_stages(stage)
    results = [sequence.get_result(stage, language) for language in training_stages]
    yield (
        AVERAGE,
        {
            metric: BootstrapEstimate.compute_mean([result.estimates[metric] for result in results])
            for metric in METRICS
        },
    )
    if stage == len(order) and len(training_stages) > 1:
        yield (
            BACKWARD,
            sequence.compute_mean_error_reduction(
                [
                    (name, training_stage, stage)
                    for name, training_stage in training_stages.items()
                    if training_stage != stage
                ]
            ),
        )
        yield (
            FORWARD,
            sequence.compute_mean_error_reduction(
                [(name, 0, order.index(name)) for name in training_stages if name != order[0]]
            ),
        )


def build_table(paths: StudyPaths, order: list[str], references: list[str], methods: list[dict[str, Any]]) -> Table:
    sequences = [SequenceResults(paths, order, **method) for method in methods]
    rows = []
    for sequence in {sequence.base: sequence for sequence in sequences}.values():
        for corpus in [*dict.fromkeys(order), *references]:
            rows.append(
                _build_row(
                    BASE_MODEL_NAME,
                    0,
                    "",
                    corpus,
                    sequence.get_result(0, corpus),
                    sequence.get_result(0, corpus).estimates,
                    {},
                )
            )
    first_method: dict[tuple[int, str], Estimates] = {}
    for sequence in sequences:
        for stage, language in enumerate(order, start=1):
            results = {name: sequence.get_result(stage, name) for name in [*order[:stage], *references]}
            stage_estimates = {name: result.estimates for name, result in results.items()} | dict(
                _compute_summary_metrics(sequence, stage)
            )
            for name, estimates in stage_estimates.items():
                baselines = {"first": first_method[stage, name]} if (stage, name) in first_method else {}
                first_method.setdefault((stage, name), estimates)
                if name in results:
                    baselines["base"] = sequence.get_result(0, name).estimates
                result = results.get(name, results[language])
                rows.append(_build_row(sequence.method, stage, language, name, result, estimates, baselines))
    evaluated_rows = [row for row in rows if row["stage"] and row["tested_on"] in (*order, *references)]
    language_tokens = ", ".join(dict.fromkeys(f"{row['tested_on']} {row['tag']}" for row in evaluated_rows))
    caption = f"{CAPTION.format(order=' → '.join(order), tags=language_tokens)} {format_caption_notes(rows)}"
    return Table(caption, rows, _format_rows(rows, order, references))


def _build_row(
    method: str,
    stage: int,
    after: str,
    name: str,
    result: AggregatedResult,
    estimates: Estimates,
    baselines: dict[str, Estimates],
) -> Row:
    row = {"method": method, "stage": stage, "after": after, "tested_on": name, "metric": result.first.metric}
    row |= (
        result.build_run_columns()
        | {"method": method}
        | build_error_rate_columns(estimates, baselines)
        | result.build_note_columns()
    )
    if name in (AVERAGE, BACKWARD, FORWARD):
        row.pop("routed_rightly", None)
        row |= {"tag": "", "loops": None}
    return row


def _format_rows(rows: list[Row], order: list[str], references: list[str]) -> list[DisplayRow]:
    """Return one block of rows for each metric. A reference appears only in the block of its own metric."""
    headings = {name: name for name in (*order, *references)}
    headings |= {name: name.capitalize() for name in (AVERAGE, BACKWARD, FORWARD)}
    display_rows: dict[tuple[str, str, str, int], DisplayRow] = {}
    for metric in reversed(METRICS):
        for row in rows:
            labels = {"Error": metric.upper(), "Method": row["method"], "After": row["after"], "Window": row["window"]}
            empty_row = labels | dict.fromkeys(headings.values(), "") | {"Notes": ""}
            display_row = display_rows.setdefault((metric, row["method"], row["model"], row["stage"]), empty_row)
            display_row["Notes"] = display_row["Notes"] or row["notes"]
            if row["tested_on"] not in references or row["metric"] == metric:
                display_row[headings[row["tested_on"]]] = format_estimate(
                    row, metric, row["tested_on"] in (BACKWARD, FORWARD)
                )
    return list(display_rows.values())
