"""The `transfer` experiment: error rate against hours of training speech, for each language and method."""

from typing import Any

from pydantic import Field

from storian.config.run_spec import EvaluationSpec
from storian.config.sections import StringList
from storian.study.experiments.experiment import MethodComparison


class TransferExperiment(MethodComparison):
    languages: StringList = Field(default=[])

    def get_evaluations(self) -> list[EvaluationSpec]:
        languages = self.select_languages(self.languages)
        return [
            evaluation
            for language in languages
            for evaluation in self.build_evaluations(self.build_runs(language), [language])
        ]

    def get_figure_arguments(self) -> dict[str, dict[str, Any]]:
        return {self._name: {}}
