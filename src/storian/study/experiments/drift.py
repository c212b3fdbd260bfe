"""The `drift` experiment: how far fine-tuning moves each layer's hidden states."""

from collections import defaultdict
from typing import Any

from pydantic import Field

from storian.config.model_families import MODEL_FAMILIES
from storian.config.run_spec import EvaluationSpec, Recipe
from storian.config.sections import PositiveInt, StringList
from storian.store.paths import StudyPaths
from storian.study.experiments.experiment import MethodComparison, TableSpec


class DriftExperiment(MethodComparison):
    languages: StringList = Field(default=[])
    utterances: PositiveInt = 50  # per language

    def get_incompatibility_reason(self, recipe: Recipe) -> str:
        if recipe.language_model:
            return "has the same drift as the method without +lm"
        if recipe.adapter:
            return f"does not modify the base model: it routes to the models that '{recipe.adapter.name}' trains"
        if not MODEL_FAMILIES[recipe.family].is_pretrained:
            return "starts from random weights, so it has no pretrained model to drift from"
        return ""

    def get_eval_languages(self) -> list[str]:
        return self.select_languages(self.languages)

    def get_evaluations(self) -> list[EvaluationSpec]:
        return [
            EvaluationSpec(run=run, tested_on=language)
            for language in self.get_eval_languages()
            for run in self.build_runs(language)
        ]

    def get_table_spec(self, paths: StudyPaths) -> TableSpec:
        groups = defaultdict(list)
        for language in self.get_eval_languages():
            for run in self.build_runs(language):
                groups[run.group_id].append(run.name)
        runs = [name for group in groups.values() for name in group]
        inputs = [*(paths.get_drift_path(self._name, run) for run in runs), *map(paths.get_run_record_path, runs)]
        return inputs, {"experiment": self._name, "run_groups": list(groups.values())}

    def get_figure_arguments(self) -> dict[str, dict[str, Any]]:
        has_decoder = any(recipe.family == "whisper" for recipe in self.resolve_recipes())
        return {f"{self._name}-{stack}": {"stack": stack} for stack in ("encoder", "decoder")[: 1 + has_decoder]}
