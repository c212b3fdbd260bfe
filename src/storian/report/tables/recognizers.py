"""Model families side by side: their settings, error rates and training time."""

from statistics import fmean

from storian.metrics.edit_alignment import align_graphemes
from storian.metrics.evaluation import EvaluationResult
from storian.report.aggregation import (
    AggregatedResult,
    build_error_rate_columns,
    format_caption_notes,
    format_estimate,
    format_hours,
    format_parameter_count,
    get_baselines,
    load_results,
)
from storian.report.table import DisplayRow, Row, Table
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord

CAPTION = (
    "Test error in per cent on {language}, with each method's settings. Epochs gives the epoch kept, those run, and "
    "the cap. First letter is the share of utterances whose first letter is wrong, missing or preceded by another. "
    "An output of blanks alone is 100 % wrong. +lm is the same weights, searched with an n-gram model."
)
TRAINING_KEYS = ("optimizer", "learning_rate", "batch_size", "patience", "stop_on", "epochs")


def build_table(paths: StudyPaths, evaluations: list[tuple[str, str]]) -> Table:
    results = load_results(paths, evaluations)
    rows = [
        {"language": result.first.tested_on}
        | result.build_run_columns()
        | _build_training_columns(paths, result)
        | build_error_rate_columns(result.estimates, get_baselines(result, results))
        | {"first_letter_wrong": fmean(map(compute_first_letter_error_rate, result.seed_results))}
        | result.build_note_columns()
        for result in results
    ]
    return Table(
        f"{CAPTION.format(language=rows[0]['language'])} {format_caption_notes(rows)}",
        rows,
        list(map(_format_row, rows)),
    )


def compute_first_letter_error_rate(evaluation: EvaluationResult) -> float:
    first_pairs = (align_graphemes(utterance.reference, utterance.hypothesis)[0] for utterance in evaluation.utterances)
    return 100 * fmean(expected != actual for expected, actual in first_pairs)


def _build_training_columns(paths: StudyPaths, result: AggregatedResult) -> Row:
    if result.is_base:
        return {}
    records = [RunRecord.load(paths.get_run_record_path(evaluation.run)) for evaluation in result.seed_results]
    return {key: records[0].settings.training[key] for key in TRAINING_KEYS} | {
        "updated_weights": result.first.updated_weights,
        "epochs_run": fmean(len(record.curves) for record in records),
        "epoch_kept": fmean(record.best_epoch for record in records),
        "minutes": fmean(map(_get_total_seconds, records)) / 60,
    }


def _get_total_seconds(record: RunRecord) -> float:
    return float(record.seconds + (record.language_model or {}).get("seconds", 0))


def _format_row(row: Row) -> DisplayRow:
    is_trained = "epochs" in row
    return {
        "Method": row["method"],
        "Model": row["model"],
        "Hours": format_hours(row),
        "Window": row["window"],
        "Tag": row["tag"],
        "Updated": format_parameter_count(row["updated_weights"]) if is_trained else "",
        "Optimiser": f"{row['optimizer']} {row['learning_rate']:g}" if is_trained else "",
        "Batch": str(row.get("batch_size", "")),
        "Patience": str(row.get("patience", "")),
        "Epochs": f"{row['epoch_kept']:.3g} / {row['epochs_run']:.3g} / {row['epochs']}" if is_trained else "",
        "Minutes": f"{row['minutes']:.1f}" if is_trained else "",
        "CER": format_estimate(row, "cer"),
        "WER": format_estimate(row, "wer"),
        "First letter": f"{row['first_letter_wrong']:.1f}",
        "Notes": row["notes"],
    }
