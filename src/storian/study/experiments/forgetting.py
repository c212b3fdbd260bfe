"""The `forgetting` and `components` experiments: error rates on reference languages after fine-tuning."""

from typing import Annotated, Any

from pydantic import Field

from storian.config.run_spec import EvaluationSpec, Recipe
from storian.config.sections import NonEmptyString, StringList
from storian.errors import StorianError
from storian.study.experiments.experiment import MethodComparison


class ForgettingExperiment(MethodComparison):
    language: NonEmptyString
    references: StringList | None = None

    def get_evaluations(self) -> list[EvaluationSpec]:
        runs = self.build_runs(self.language)
        if not (references := self.select_references(self.references or self.get_default_references())):
            raise StorianError(
                f"{self.config_path}: there is nothing to measure forgetting on. Add a language that the model "
                "knows, as in `references: {english: {path: DIRECTORY, code: en}}`."
            )
        return self.build_evaluations(runs, [self.language, *references])

    def get_comparisons(self) -> list[dict[str, Any]]:
        comparisons, budgets = [], self.get_budgets(self.language)
        for hours in budgets:
            runs = [run for run in self.build_runs(self.language) if run.hours == hours]
            methods = [
                self.describe_sequence(recipe, [[run] for run in runs if run.recipe == recipe])
                for recipe in self.resolve_recipes()
            ]
            title = self._name + (f", {f'{hours:g} h' if hours else 'all'}" if len(budgets) > 1 else "")
            references = self.select_references(self.references or None)
            comparisons.append({"title": title, "order": [self.language], "references": references, "methods": methods})
        return comparisons

    def get_incompatibility_reason(self, recipe: Recipe) -> str:
        return "" if recipe.family == "whisper" else "cannot transcribe before training, so it has nothing to forget"

    def get_default_references(self) -> list[str] | None:
        return None


class ComponentsExperiment(ForgettingExperiment):
    """Forgetting by the component that was fine-tuned: encoder, decoder or both."""

    methods: Annotated[StringList, Field(min_length=1)] = Field(
        default=["full", "lora", "lora-decoder", "lora-encoder"]
    )

    def get_comparisons(self) -> list[dict[str, Any]]:
        return []

    def get_default_references(self) -> list[str] | None:
        return [name for name, reference in self._config.references.items() if reference.code == "en"] or None
