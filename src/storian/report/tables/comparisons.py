"""Paired significance tests between all methods with the same training data, and against the base model."""

from collections import defaultdict
from itertools import combinations

from storian.report.aggregation import (
    METRICS,
    AggregatedResult,
    build_estimate_columns,
    format_estimate,
    format_number,
    load_results,
)
from storian.report.table import DisplayRow, Row, Table
from storian.store.paths import StudyPaths

CAPTION = (
    "Each method against the model before fine-tuning (base) and against every other method trained on the same data. "
    "A gap is the method's test error rate minus its rival's, in points, so below zero the method is better. Brackets "
    "give a 95 % bootstrap confidence interval, and p is from a paired test over seeds and texts, not corrected for "
    "the number of rows. With one seed there is no test."
)
LABEL_COLUMNS = {"Trained on": "trained_on", "Tested on": "tested_on", "Method": "method", "Rival": "rival"}


def build_table(paths: StudyPaths, evaluations: list[tuple[str, str]]) -> Table:
    results = load_results(paths, evaluations)
    base_results = {(result.first.model, result.first.tested_on): result for result in results if result.is_base}
    groups = defaultdict(list)
    for result in results:
        if not result.is_base:
            groups[result.data_id, result.first.tested_on].append(result)
    rows = []
    for (_, tested_on), group in groups.items():
        pairs = [
            (base_results[key], result) for result in group if (key := (result.first.model, tested_on)) in base_results
        ]
        rows += [
            _build_row(result, baseline, metric)
            for baseline, result in [*pairs, *combinations(group, 2)]
            for metric in METRICS
        ]
    display_rows: dict[tuple[str, ...], DisplayRow] = {}
    for row in rows:
        labels = {heading: row[column] for heading, column in LABEL_COLUMNS.items()}
        display_row = display_rows.setdefault(tuple(labels.values()), labels)
        metric = row["metric"].upper()
        display_row[f"{metric} gap"] = format_estimate(row, "gap", signed=True)
        significance_label = " significant" if row["significant"] else ""
        display_row[f"{metric} p"] = "" if row["p"] is None else format_number(row["p"], digits=3) + significance_label
    return Table(CAPTION, rows, list(display_rows.values()))


def _build_row(result: AggregatedResult, baseline: AggregatedResult, metric: str) -> Row:
    difference = result.estimates[metric] - baseline.estimates[metric]
    return {
        "trained_on": result.data_id.replace(".then.", " → "),
        "tested_on": result.first.tested_on,
        "method": result.first.method,
        "rival": baseline.first.method,
        "window": result.first.window,
        "seeds": len(result.seed_results),
        "metric": metric,
        **build_estimate_columns("gap", difference),
        "p": difference.p_value,
        "significant": difference.is_significant,
    }
