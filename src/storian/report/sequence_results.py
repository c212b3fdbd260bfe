"""One method's results at each stage of a sequence of languages. Stage 0 is the base model."""

from storian.metrics.bootstrap import BootstrapEstimate
from storian.report.aggregation import METRICS, AggregatedResult, load_results
from storian.store.paths import StudyPaths

Estimates = dict[str, BootstrapEstimate]


class SequenceResults:
    def __init__(
        self, paths: StudyPaths, order: list[str], method: str, base: str, seeds: list[list[str]], alone: bool = False
    ) -> None:
        """`seeds` has the run names of each seed, by stage, and `base` is the name of the base model.

        If `alone`, each trained language is evaluated with its own run, and every other corpus with the base model.
        """
        self.paths, self.order, self.method, self.base, self.alone = paths, order, method, base, alone
        self._runs_by_stage = [[base], *map(list, zip(*seeds, strict=True))]
        self._cache: dict[tuple[int, str], AggregatedResult] = {}

    def get_training_stages(self, stage: int) -> dict[str, int]:
        """Return the latest stage, up to `stage`, at which each language was trained."""
        return {language: stage_number for stage_number, language in enumerate(self.order[:stage], start=1)}

    def get_result(self, stage: int, corpus: str) -> AggregatedResult:
        stage = self.get_training_stages(stage).get(corpus, 0) if self.alone else stage
        if (stage, corpus) not in self._cache:
            (self._cache[stage, corpus],) = load_results(
                self.paths, [(run, corpus) for run in self._runs_by_stage[stage]]
            )
        return self._cache[stage, corpus]

    def compute_error_change(self, corpus: str, first_stage: int, last_stage: int, metric: str) -> BootstrapEstimate:
        return (
            self.get_result(last_stage, corpus).estimates[metric]
            - self.get_result(first_stage, corpus).estimates[metric]
        )

    def compute_mean_error_reduction(self, intervals: list[tuple[str, int, int]]) -> Estimates:
        """Return the mean reduction in error rate over `intervals` of (language, first stage, last stage)."""
        return {
            metric: BootstrapEstimate.compute_mean(
                [
                    self.compute_error_change(name, last_stage, first_stage, metric)
                    for name, first_stage, last_stage in intervals
                ]
            )
            for metric in METRICS
        }
