"""Base classes of experiments. An experiment only names runs, evaluations, tables and figures."""

import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from storian.config.run_spec import BaseModelSpec, EvaluationSpec, Recipe, RunSpec
from storian.config.sections import ConfigSection, StringList, normalize_case, wrap_in_list
from storian.config.study_config import StudyConfig
from storian.errors import StorianError, suggest_match
from storian.store.paths import StudyPaths

Budgets = list[float | None]  # None: the whole training split


def _parse_budgets(value: Any) -> Budgets:
    budgets: Budgets = []
    for item in map(normalize_case, wrap_in_list(value)):
        try:
            hours = None if item in ("all", None) else float(item)
        except (TypeError, ValueError):
            hours = math.nan
        if hours is not None and not 0 < hours < math.inf:
            raise ValueError(f"{item!r} is not a training budget. Write hours above 0, such as 0.5, or `all`")
        budgets.append(hours)
    if not budgets:
        raise ValueError("the list is empty. Give a number of hours, or `all`")
    return sorted(set(budgets), key=lambda hours: hours or math.inf)


def _parse_hours(value: Any) -> Budgets | dict[str, Budgets]:
    return (
        {str(name): _parse_budgets(item) for name, item in value.items()}
        if isinstance(value, dict)
        else _parse_budgets(value)
    )


TableSpec = tuple[list[Path], dict[str, Any]]  # the input files of a table, and the arguments of its `build_table`


class Experiment(ConfigSection):
    kind: str
    _name: str
    _config: StudyConfig

    def bind_config(self, config: StudyConfig, name: str) -> None:
        self._name, self._config = name, config

    @property
    def config_path(self) -> str:
        return f"experiments.{self._name}"

    def get_evaluations(self) -> list[EvaluationSpec]:
        return []

    def get_table_spec(self, paths: StudyPaths) -> TableSpec:
        ids = list(dict.fromkeys(evaluation.id for evaluation in self.get_evaluations()))
        return [paths.get_score_path(*id_) for id_ in ids], {"evaluations": ids}

    def get_auxiliary_tables(self, paths: StudyPaths) -> dict[str, tuple[str, TableSpec]]:
        """Return (module name, table spec) for each additional table, by table name."""
        return {}

    def get_figure_arguments(self) -> dict[str, dict[str, Any]]:
        """Return the arguments of `draw_figure` for each figure, by figure name."""
        return {}

    def get_comparisons(self) -> list[dict[str, Any]]:
        """Return the blocks of the `tradeoff` table: each has `title`, `order`, `references` and `methods`."""
        return []


class MethodComparison(Experiment):
    """An experiment that trains several methods."""

    methods: Annotated[StringList, Field(min_length=1)] = Field(default=["full", "lora"])
    hours: Annotated[Budgets | dict[str, Budgets], PlainValidator(_parse_hours)] = Field(
        default_factory=lambda: _parse_budgets("all")
    )

    def build_runs(self, language: str) -> list[RunSpec]:
        """Return the single-language runs for `language`: one for each budget, method and seed."""
        recipes = self.resolve_recipes()
        for recipe in recipes:
            if (first_stage := self._config.get_first_stage_recipe(recipe)) != recipe:
                alternative = (
                    ", or name speech that the model knows under `replay_audio`" if recipe.uses_replay_audio else ""
                )
                raise StorianError(
                    f"{self.config_path}.methods: '{recipe.name}' is for earlier languages, and here there are none. "
                    f"Use '{first_stage.base}', or a `sequence`{alternative if not self._config.replay_audio else ''}."
                )
        return [
            RunSpec(recipe=recipe, language=language, hours=hours, seed=seed)
            for hours in self.get_budgets(language)
            for recipe in recipes
            for seed in self._config.seeds
        ]

    def build_evaluations(self, runs: list[RunSpec], tested_on: list[str]) -> list[EvaluationSpec]:
        # A pretrained encoder has no CTC layer yet, so only Whisper can be evaluated before fine-tuning.
        """Return the evaluations of `runs` and of their base models on each corpus in `tested_on`."""
        base_models = (self._config.get_base_model(run.recipe) for run in runs if run.family == "whisper")
        models: list[RunSpec | BaseModelSpec] = [*base_models, *runs]
        return [EvaluationSpec(run=run, tested_on=corpus) for run in models for corpus in tested_on]

    def describe_sequence(self, recipe: Recipe, stages_by_seed: list[list[RunSpec]]) -> dict[str, Any]:
        """Return the arguments of `SequenceResults` for `recipe`."""
        run_names, base_name = (
            [[run.name for run in stages] for stages in stages_by_seed],
            self._config.get_base_model(recipe).name,
        )
        return {"method": recipe.name, "base": base_name, "seeds": run_names, "alone": "alone" in recipe.additions}

    def resolve_recipes(self) -> list[Recipe]:
        recipes = [self._config.get_recipe(method, f"{self.config_path}.methods") for method in self.methods]
        for recipe in recipes:
            if reason := self.get_incompatibility_reason(recipe):
                raise StorianError(
                    f"{self.config_path}.methods: '{recipe.name}' {reason}. Remove it from this experiment."
                )
        return recipes

    def get_incompatibility_reason(self, recipe: Recipe) -> str:
        """Return why this experiment cannot use `recipe`, or "" if it can."""
        return ""

    def get_budgets(self, language: str) -> Budgets:
        for name in self.hours if isinstance(self.hours, dict) else []:
            self._config.require_language(name, f"{self.config_path}.hours")
        self._config.require_language(language, self.config_path)
        return self.hours.get(language, [None]) if isinstance(self.hours, dict) else self.hours

    def select_languages(self, requested_names: list[str]) -> list[str]:
        return requested_names or list(
            self.hours if isinstance(self.hours, dict) and self.hours else self._config.languages
        )

    def select_references(self, requested_names: list[str] | None) -> list[str]:
        available_references = self._config.references
        for name in requested_names or []:
            if name not in available_references:
                suggestion = (
                    suggest_match(name, available_references) if available_references else "Add it under `references`."
                )
                raise StorianError(f"{self.config_path}.references: there is no reference '{name}'. {suggestion}")
        return list(available_references) if requested_names is None else requested_names
