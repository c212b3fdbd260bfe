"""Training curves. The CSV file has one row per epoch, and the other formats one row per run."""

from storian.report.table import DisplayRow, Table
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord

CAPTION = (
    "Each training: the epochs it ran, the one whose weights were kept, that epoch's validation CER in per cent, "
    "where its added noise came from, and what it took."
)


def build_table(paths: StudyPaths, runs: list[str]) -> Table:
    records = [RunRecord.load(paths.get_run_record_path(run)) for run in runs]
    rows = [
        {"run": record.name, "method": record.method, "language": record.language, "budget": record.budget}
        | {"after": " ".join(record.after), "seed": record.settings.seed}
        | point
        | {"kept": point["epoch"] == record.best_epoch}
        for record in records
        for point in record.curves
    ]
    return Table(CAPTION, rows, list(map(_format_row, records)))


def _format_row(record: RunRecord) -> DisplayRow:
    notes = list(record.warnings)
    if record.extra_text and record.extra_text.is_used:
        notes.append(f"with extra_text; {record.extra_text.baseline_cer:.2f} without")
    return {
        "Run": record.name,
        "Window": record.settings.training.get("window", ""),
        "Utterances": f"{record.data.utterance_count:,}",
        "Epochs": str(len(record.curves)),
        "Kept": str(record.best_epoch),
        "Validation CER": f"{record.validation_cer:.2f}",
        "Noise": record.data.noise,
        "Minutes": f"{record.seconds / 60:.1f}",
        "Device": f"{record.device}, {record.precision}",
        "Notes": "; ".join(notes),
    }
