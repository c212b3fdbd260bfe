"""The `recognizers` experiment: the second paper's comparison of model families on one language."""

from typing import Annotated

from pydantic import Field

from storian.config.run_spec import EvaluationSpec, RunSpec
from storian.config.sections import NonEmptyString, StringList
from storian.store.paths import StudyPaths
from storian.study.experiments.experiment import MethodComparison, TableSpec


class RecognizersExperiment(MethodComparison):
    language: NonEmptyString
    methods: Annotated[StringList, Field(min_length=1)] = Field(default=["hubert", "lstm", "hubert-scratch"])

    def get_evaluations(self) -> list[EvaluationSpec]:
        return self.build_evaluations(self.build_runs(self.language), [self.language])

    def get_table_spec(self, paths: StudyPaths) -> TableSpec:
        inputs, arguments = super().get_table_spec(paths)
        runs = [evaluation.run for evaluation in self.get_evaluations() if isinstance(evaluation.run, RunSpec)]
        return inputs + [paths.get_run_record_path(run.name) for run in runs], arguments

    def get_auxiliary_tables(self, paths: StudyPaths) -> dict[str, tuple[str, TableSpec]]:
        name = "examples" if self._name == self.kind else f"{self._name}-examples"
        return {name: ("examples", super().get_table_spec(paths))}
