"""Each recognizer's hypotheses for the same few test utterances."""

from storian.metrics.error_rates import compute_error_rate
from storian.report.aggregation import format_hours, load_results
from storian.report.table import DisplayRow, Row, Table
from storian.store.paths import StudyPaths
from storian.utils.hashing import hash_sort_key

EXAMPLE_COUNT = 5
EXAMPLE_SALT = "example"
CAPTION = (
    "Test utterances sampled by id, whatever their errors, with the hypothesis of each method's first seed. "
    "This table quotes transcripts."
)


def build_table(paths: StudyPaths, evaluations: list[tuple[str, str]]) -> Table:
    results = load_results(paths, evaluations)
    utterances = results[0].first.utterances
    shuffled_indices = sorted(
        range(len(utterances)), key=lambda index: hash_sort_key(EXAMPLE_SALT, utterances[index].id)
    )
    rows: list[Row] = []
    display_rows: list[DisplayRow] = []
    for index in shuffled_indices[:EXAMPLE_COUNT]:
        reference = utterances[index]
        display_rows.append(
            {"Utterance": reference.id, "Method": "(transcript)", "Hours": "", "Text": reference.reference}
        )
        for result in results:
            utterance = result.first.utterances[index]
            row = (
                {"id": utterance.id}
                | result.build_run_columns()
                | {"reference": utterance.reference, "hypothesis": utterance.hypothesis}
            )
            rows.append(row | {"cer": (cer := compute_error_rate([utterance.errors], "cer"))})
            text = utterance.hypothesis or "(blank)"
            display_rows.append(
                {"Method": row["method"], "Hours": format_hours(row), "Text": text, "CER": f"{cer:.0f}"}
            )
    return Table(CAPTION, rows, display_rows)
