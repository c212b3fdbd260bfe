"""Each value that the first paper published, beside this study's."""

from collections.abc import Iterator
from dataclasses import dataclass

from storian.report import paper_results
from storian.report.aggregation import format_estimate, format_hours, format_number
from storian.report.table import Cell, DisplayRow, Row, Table
from storian.report.tables.sequence import AVERAGE
from storian.store.paths import StudyPaths

CAPTION = (
    "Each figure published in “Continual Adaptation for Pacific Indigenous Speech Recognition”, beside this study's. "
    "The paper used whisper-small on the padded window. Its splits and its text normalisation are not published, so "
    "the test sets differ, and a gap is no evidence of a mistake on either side. Model here: {models}."
)
LABELS = {"budget": "{} h", "after": "after {}", "tested_on": "on {}"}
INCONSISTENCY_NOTE = "Tables 3 and 4 disagree here: 18.89 and 21.24"


@dataclass(frozen=True)
class _PublishedValue:
    table_number: int
    table: str
    row_filter: Row
    column: str
    value: float


def build_table(paths: StudyPaths, tables: list[str], codes: dict[str, str]) -> Table:
    study_rows = {name: Table.load(paths.get_table_data_path(name)).rows for name in tables}
    if any(row["stage"] == 1 and row["after"] != "nafsan" for row in study_rows.get("sequence", [])):
        del study_rows["sequence"]  # the paper's values apply to its order of languages only
    rows: list[Row] = []
    display_rows: list[DisplayRow] = []
    for published_value in _iter_published_values({code: name for name, code in sorted(codes.items(), reverse=True)}):
        # Where a table has several budgets, the last is the largest, which is what the paper's Tables 3 to 5 use.
        match = next(
            (
                row
                for row in reversed(study_rows.get(published_value.table, []))
                if published_value.row_filter.items() <= row.items()
            ),
            {},
        )
        value = match.get(published_value.column)
        if value is not None and published_value.column == "updated_weights":
            value /= 1e6
        row: Row = {
            "paper_table": published_value.table_number,
            "cell": ", ".join(
                LABELS.get(key, "{}").format(label)
                for key, label in published_value.row_filter.items()
                if key != "stage"
            ),
            "measure": published_value.column.replace("updated_weights", "updated weights (millions)"),
            "published": published_value.value,
            "ours": value,
            **{
                f"ours_{statistic}": match.get(f"{published_value.column}_{statistic}")
                for statistic in ("sd", "low", "high")
            },
            "difference": None if value is None else value - published_value.value,
            **{key: match.get(key) for key in ("hours", "model", "window")},
            "notes": INCONSISTENCY_NOTE
            if published_value.column == "wer" and published_value.value in (18.89, 21.24)
            else "",
        }
        rows.append(row)
        display_rows.append(_format_row(row, format_hours(match) if "budget" in match else ""))
    models = ", ".join(dict.fromkeys(row["model"] for row in rows if row["model"]))
    return Table(CAPTION.format(models=models or "none"), rows, display_rows)


def _iter_published_values(reference_names: dict[str, str]) -> Iterator[_PublishedValue]:
    def select_corpus(code: str) -> Row:
        return {"tested_on": reference_names.get(code, code)}

    for language, sizes in paper_results.CORPUS.items():
        for column, size in zip(("utterances", "hours", "shortest", "longest", "average"), sizes, strict=True):
            yield _PublishedValue(1, "corpus", {"language": language}, column, size)
    for language, budgets in paper_results.TRANSFER.items():
        for budget, rates in budgets.items():
            for method, pair in (("full", rates[:2]), ("lora", rates[2:])):
                for metric, value in zip(("cer", "wer"), pair, strict=True):
                    yield _PublishedValue(
                        2, "transfer", {"language": language, "budget": budget, "method": method}, metric, value
                    )
    for method, (weights, chinese, english, french) in paper_results.FORGETTING.items():
        run = {"language": "lelepa", "method": method}
        yield _PublishedValue(3, "forgetting", run, "updated_weights", weights)
        for code, metric, value in (("zh", "cer", chinese), ("en", "wer", english), ("fr", "wer", french)):
            yield _PublishedValue(3, "forgetting", run | select_corpus(code), metric, value)
    for method, (lelepa, english) in paper_results.COMPONENTS.items():
        run = {"language": "lelepa", "method": method}
        if lelepa is not None:
            yield _PublishedValue(4, "components", run | {"tested_on": "lelepa"}, "cer", lelepa)
        yield _PublishedValue(4, "components", run | select_corpus("en"), "wer", english)
    positions = [(1, "nafsan", "nafsan"), *((2, "lelepa", name) for name in ("nafsan", "lelepa", AVERAGE))]
    for method, rates in paper_results.SEQUENCE.items():
        for (stage, after, name), value in zip(positions, rates, strict=True):
            yield _PublishedValue(
                5, "sequence", {"method": method, "stage": stage, "after": after, "tested_on": name}, "wer", value
            )


def _format_row(row: Row, hours: str) -> DisplayRow:
    digits = 0 if row["measure"] == "utterances" else 2
    study_value: Cell
    if row["ours"] is None:
        study_value = "not run"
    else:
        study_value = (
            format_number(row["ours"], digits=digits) if row["ours_low"] is None else format_estimate(row, "ours")
        )
    return {
        "Table": str(row["paper_table"]),
        "Cell": row["cell"],
        "Measure": row["measure"].upper() if row["measure"] in ("cer", "wer") else row["measure"],
        "Published": format_number(row["published"], digits=digits),
        "Ours": study_value,
        "Difference": "" if row["ours"] is None else format_number(row["difference"], True, digits),
        "Hours": hours,
        "Window": row["window"] or "",
        "Notes": row["notes"],
    }
