"""Test error rate for each language, training budget and method."""

from storian.report.aggregation import (
    build_error_rate_columns,
    format_caption_notes,
    format_estimate,
    format_hours,
    get_baselines,
    load_results,
)
from storian.report.table import DisplayRow, Row, Table
from storian.store.paths import StudyPaths

CAPTION = (
    "Test error in per cent, by hours of training speech. Tag is the language that the model was told it hears. "
    "Loops counts the utterances whose output was cut off for being longer than their audio could hold."
)


def build_table(paths: StudyPaths, evaluations: list[tuple[str, str]]) -> Table:
    results = load_results(paths, evaluations)
    rows = [
        {"language": result.first.tested_on}
        | result.build_run_columns()
        | build_error_rate_columns(result.estimates, get_baselines(result, results))
        | result.build_note_columns()
        for result in results
    ]
    return Table(f"{CAPTION} {format_caption_notes(rows)}", rows, list(map(_format_row, rows)))


def _format_row(row: Row) -> DisplayRow:
    return {
        "Language": row["language"],
        "Hours": format_hours(row),
        "Method": row["method"],
        "Window": row["window"],
        "Tag": row["tag"],
        "CER": format_estimate(row, "cer"),
        "WER": format_estimate(row, "wer"),
        "Loops": f"{row['loops']:.3g}" if row["loops"] else "",
        "Notes": row["notes"],
    }
