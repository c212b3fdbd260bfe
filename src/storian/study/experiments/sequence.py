"""The `sequence` experiment: continual learning of one language after another."""

from typing import Annotated, Any

from pydantic import Field

from storian.config.run_spec import EvaluationSpec, Recipe, RunSpec
from storian.config.sections import NonEmptyString, OneOrMore, StringList
from storian.errors import StorianError
from storian.store.paths import StudyPaths
from storian.study.experiments.experiment import MethodComparison, TableSpec


class SequenceExperiment(MethodComparison):
    order: Annotated[list[NonEmptyString], OneOrMore, Field(min_length=1, max_length=50)]
    methods: Annotated[StringList, Field(min_length=1)] = Field(default=["full", "lora", "dora", "o-lora"])
    references: StringList | None = None

    def get_incompatibility_reason(self, recipe: Recipe) -> str:
        return (
            "" if recipe.family == "whisper" else "has the alphabet of one language, and cannot be trained on another"
        )

    def build_stages(self, recipe: Recipe, seed: int) -> list[RunSpec]:
        stages: list[RunSpec] = []
        for language in self.order:
            hours, *extra_budgets = self.get_budgets(language)
            if extra_budgets:
                raise StorianError(
                    f"{self.config_path}.hours: a sequence takes one budget for each language. Give one."
                )
            has_parent = bool(stages) and "alone" not in recipe.additions
            stage_recipe, parent = (
                (recipe, stages[-1]) if has_parent else (self._config.get_first_stage_recipe(recipe), None)
            )
            stages.append(RunSpec(recipe=stage_recipe, language=language, hours=hours, seed=seed, parent=parent))
        return stages

    def get_evaluations(self) -> list[EvaluationSpec]:
        references = self.select_references(self.references)
        evaluations = []
        for recipe in self.resolve_recipes():
            base_model = self._config.get_base_model(recipe)
            evaluations += [EvaluationSpec(run=base_model, tested_on=corpus) for corpus in [*self.order, *references]]
            for seed in self._config.seeds:
                for stage_count, run in enumerate(self.build_stages(recipe, seed), start=1):
                    # The next language is included to measure forward transfer.
                    tested_on = (
                        [run.language] if "alone" in recipe.additions else self.order[: stage_count + 1] + references
                    )
                    evaluations += [EvaluationSpec(run=run, tested_on=name) for name in tested_on]
        return evaluations

    def get_table_spec(self, paths: StudyPaths) -> TableSpec:
        return super().get_table_spec(paths)[0], self._build_comparison()

    def get_comparisons(self) -> list[dict[str, Any]]:
        comparison = self._build_comparison()
        return [comparison | {"title": self._name}] if comparison["references"] or len(set(self.order)) > 1 else []

    def _build_comparison(self) -> dict[str, Any]:
        methods = [
            self.describe_sequence(recipe, [self.build_stages(recipe, seed) for seed in self._config.seeds])
            for recipe in self.resolve_recipes()
        ]
        return {"order": self.order, "references": self.select_references(self.references), "methods": methods}

    def get_figure_arguments(self) -> dict[str, dict[str, Any]]:
        return {self._name: {}}
