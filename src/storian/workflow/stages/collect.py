"""Write scores.csv, with one row for each evaluation of the study."""

from storian.metrics.evaluation import EvaluationResult
from storian.store.paths import StudyPaths
from storian.utils.csv_writer import write_csv

COLUMNS = ("run", "method", "model", "language", "after", "hours", "seed", "validation_cer", "tested_on", "cer", "wer")


def main(paths: StudyPaths, evaluations: list[tuple[str, str]]) -> None:
    results = (EvaluationResult.load(paths.get_score_path(run, language)) for run, language in evaluations)
    rows = (
        vars(result) | {metric: result.compute_error_rate(metric) for metric in ("cer", "wer")} for result in results
    )
    write_csv(paths.scores_path, COLUMNS, rows)
