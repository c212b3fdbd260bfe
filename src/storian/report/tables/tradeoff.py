"""Each method's error rate on new languages against its forgetting of previous ones."""

from typing import Any

from storian.metrics.bootstrap import BootstrapEstimate
from storian.report.aggregation import build_estimate_columns, format_caption_notes, format_estimate
from storian.report.sequence_results import Estimates, SequenceResults
from storian.report.table import DisplayRow, Row, Table
from storian.store.paths import StudyPaths

CAPTION = (
    "New is test CER just after learning a language, in per cent, as a mean over the stages; Last is the last stage's "
    "alone. A loss is the mean rise in error by the end, in points: of the earlier languages in CER since each was "
    "learned, and of the references in their own metrics since before training. Removed is the share, in per cent, of "
    "the loss of the experiment's first method that a method avoids, where that one clearly has a loss."
)
HEADINGS = {
    "new_cer": "New",
    "last_cer": "Last",
    "earlier_loss": "Earlier languages: loss",
    "earlier_removed": "Earlier languages: removed",
    "reference_loss": "References: loss",
    "reference_removed": "References: removed",
}


def build_table(paths: StudyPaths, comparisons: list[dict[str, Any]]) -> Table:
    rows: list[Row] = []
    display_rows: list[DisplayRow] = []
    for comparison in comparisons:
        sequences = [SequenceResults(paths, comparison["order"], **method) for method in comparison["methods"]]
        method_estimates = [_compute_estimates(sequence, comparison["references"]) for sequence in sequences]
        for sequence, estimates in zip(sequences, method_estimates, strict=True):
            for loss_type in ("earlier", "reference") if estimates is not method_estimates[0] else ():
                if (baseline_loss := method_estimates[0].get(f"{loss_type}_loss")) and baseline_loss.is_positive:
                    estimates[f"{loss_type}_removed"] = (
                        baseline_loss - estimates[f"{loss_type}_loss"]
                    ).to_percentage_of(baseline_loss)
            result = sequence.get_result(len(sequence.order), sequence.order[-1])
            row: Row = {"experiment": comparison["title"]} | result.build_run_columns() | {"method": sequence.method}
            for name, estimate in estimates.items():
                row |= build_estimate_columns(name, estimate)
            rows.append(row)
            cells = {
                heading: format_estimate(row, name) if name in estimates else "" for name, heading in HEADINGS.items()
            }
            display_rows.append(
                {"Experiment": row["experiment"], "Method": sequence.method, "Window": row["window"]} | cells
            )
    return Table(f"{CAPTION} {format_caption_notes(rows, has_marks=False)}", rows, display_rows)


def _compute_estimates(sequence: SequenceResults, references: list[str]) -> Estimates:
    last_stage = len(sequence.order)
    new_errors = [
        sequence.get_result(stage, language).estimates["cer"] for stage, language in enumerate(sequence.order, start=1)
    ]
    previous_losses = [
        sequence.compute_error_change(name, stage, last_stage, "cer")
        for name, stage in sequence.get_training_stages(last_stage).items()
        if stage != last_stage
    ]
    reference_losses = [
        sequence.compute_error_change(name, 0, last_stage, sequence.get_result(0, name).first.metric)
        for name in references
    ]
    components = {
        "new_cer": new_errors,
        "earlier_loss": previous_losses,
        "reference_loss": reference_losses,
        "old_loss": previous_losses + reference_losses,
    }
    components |= {"last_cer": new_errors[-1:]} if last_stage > 1 else {}
    return {name: BootstrapEstimate.compute_mean(estimates) for name, estimates in components.items() if estimates}
