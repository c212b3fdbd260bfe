"""Error rates on the reference languages and on the target language, before and after fine-tuning."""

from storian.report.aggregation import (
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

CAPTION = (
    "Test error in per cent before and after adapting to {language}, and the weights that each method updates. "
    "Window and tag are those used for {language}; the references are decoded on the padded window, each with its "
    "own tag ({tags})."
)


def build_table(paths: StudyPaths, evaluations: list[tuple[str, str]], caption: str = CAPTION) -> Table:
    results = load_results(paths, evaluations)
    language = next(result.first.tested_on for result in results if not result.first.is_reference)
    rows, display_rows = [], dict[str, DisplayRow]()
    for result in results:
        first_seed = result.first
        metric = first_seed.metric if first_seed.is_reference else "cer"
        row: Row = {"language": language} | result.build_run_columns() | {"updated_weights": first_seed.updated_weights}
        row |= {"tested_on": first_seed.tested_on, "metric": metric}
        row |= build_error_rate_columns(result.estimates, get_baselines(result, results)) | result.build_note_columns()
        rows.append(row)
        # The target language comes first, so the display row has its window and language token.
        display_row = display_rows.setdefault(first_seed.run, _format_labels(row))
        display_row[f"{first_seed.tested_on} {metric.upper()}"] = format_estimate(row, metric)
        display_row["Notes"] = display_row.pop("Notes", "") or row["notes"]
    language_tokens = ", ".join(dict.fromkeys(result.first.tag for result in results if result.first.is_reference))
    return Table(
        f"{caption.format(language=language, tags=language_tokens)} {format_caption_notes(rows)}",
        rows,
        list(display_rows.values()),
    )


def _format_labels(row: Row) -> DisplayRow:
    return {
        "Method": row["method"],
        "Hours": format_hours(row),
        "Updated": format_parameter_count(row["updated_weights"]),
        "Window": row["window"],
        "Tag": row["tag"],
    }
