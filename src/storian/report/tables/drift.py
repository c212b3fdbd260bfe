"""Drift of each layer for each language and method, overall and by evaluation language."""

from typing import Any

import numpy as np

from storian.metrics.drift import DriftCurve, scale_min_max
from storian.report.aggregation import format_hours
from storian.report.table import DisplayRow, Row, Table
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord
from storian.utils.atomic_files import read_json

CAPTION = (
    "Drift: the cosine distance between each layer's output before and after fine-tuning, in thousandths, on "
    "{utterance_count} validation utterances from each language, with the standard deviation where there are several "
    "seeds. 0 is unchanged. Window is the one trained on; states are taken on the padded one. Model: {models}."
)
ALL_LANGUAGES = "(all)"


def build_table(paths: StudyPaths, experiment: str, run_groups: list[list[str]]) -> Table:
    """Each of `run_groups` has the names of the runs that differ only in their seed."""
    rows: list[Row] = []
    display_rows: list[DisplayRow] = []
    for seed_runs in run_groups:
        record, drifts = (
            RunRecord.load(paths.get_run_record_path(seed_runs[0])),
            [read_json(paths.get_drift_path(experiment, run)) for run in seed_runs],
        )
        languages = list(dict.fromkeys(utterance["language"] for utterance in drifts[0]))
        for stack in drifts[0][0]["stacks"]:
            for eval_language in [ALL_LANGUAGES, *languages] if len(languages) > 1 else [ALL_LANGUAGES]:
                curves = np.array([_compute_mean_curve(utterances, stack, eval_language) for utterances in drifts])
                run_columns = _build_run_columns(record) | {
                    "seeds": len(seed_runs),
                    "stack": stack,
                    "heard": eval_language,
                }
                layers = [run_columns | layer for layer in _build_layer_rows(curves)]
                rows += layers
                display_rows.append(_format_row(layers))
    display_rows.sort(key=lambda display_row: display_row["Stack"] != "encoder")
    models = ", ".join(dict.fromkeys(row["model"] for row in rows))
    return Table(CAPTION.format(utterance_count=len(drifts[0]) // len(languages), models=models), rows, display_rows)


def _compute_mean_curve(utterances: list[dict[str, Any]], stack: str, eval_language: str) -> DriftCurve:
    distances = [
        utterance["stacks"][stack]
        for utterance in utterances
        if eval_language in (ALL_LANGUAGES, utterance["language"])
    ]
    return np.asarray(np.mean(distances, axis=0))


def _build_run_columns(record: RunRecord) -> Row:
    columns = {key: getattr(record, key) for key in ("language", "method", "model", "hours", "budget")}
    return columns | {"window": record.settings.training.get("window", "")}


def _build_layer_rows(curves: DriftCurve) -> list[Row]:
    """`curves` has shape (seeds, layers). Each seed's curve is min-max scaled separately."""
    layers: list[Row] = [{"layer": layer_number} for layer_number in range(1, curves.shape[1] + 1)]
    for name, values in (("drift", curves), ("min_max", np.array(list(map(scale_min_max, curves))))):
        for layer, seed_values in zip(layers, values.T, strict=True):
            layer |= {
                name: float(seed_values.mean()),
                f"{name}_sd": float(seed_values.std(ddof=1)) if len(seed_values) > 1 else None,
            }
    return layers


def _format_row(layers: list[Row]) -> DisplayRow:
    first_layer = layers[0]
    display_row: DisplayRow = {
        "Stack": first_layer["stack"],
        "Adapted to": first_layer["language"],
        "Hours": format_hours(first_layer),
    }
    display_row |= {key.capitalize(): first_layer[key] for key in ("method", "window", "heard")}
    for row in layers:
        deviation = "" if row["drift_sd"] is None else f" ± {1000 * row['drift_sd']:.2f}"
        display_row[f"Layer {row['layer']}"] = f"{1000 * row['drift']:.2f}{deviation}"
    return display_row
