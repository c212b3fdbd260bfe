"""Specifications of runs and evaluations.

A run is a method, its training data, a seed and an optional parent. Experiments only name runs, so a run that several
experiments need is trained once. Field names are serialised in job specs and run records.
"""

from typing import Any, Self

from pydantic import BaseModel

from storian.config.method_registry import METHODS, MODIFIERS, ModifierRequirement
from storian.config.sections import LanguageModelConfig, TextNormalizationConfig, TrainingConfig
from storian.utils.hashing import compute_digest

BASE_MODEL_NAME = "base"
LANGUAGE_MODEL_SUFFIX = "+lm"
MAX_DATA_ID_BYTES = 120  # the data id is part of a run's name, which is a file name


class PluginSpec(BaseModel):
    path: str
    source: str
    name: str  # of the Method subclass that `source` defines
    options: dict[str, Any]


class LanguageSpec(BaseModel):
    """The settings of one language that training reads."""

    tag: str  # Whisper's language token; empty for other model families
    spelling: TextNormalizationConfig
    hold_out: str | None


class Recipe(BaseModel):
    """A method with every setting resolved."""

    name: str
    base: str  # a key of METHODS
    model: str
    training: TrainingConfig
    options: dict[str, Any]
    additions: dict[str, dict[str, Any]] = {}  # the options of each modifier, by its key in MODIFIERS
    plugin: PluginSpec | None = None
    language_model: LanguageModelConfig | None = None
    adapter: Self | None = None  # the recipe that a routed method trains for each language

    @property
    def method_id(self) -> str:
        """The stable id of the base method's algorithm. It is `lora` for both `lora` and its preset `lora-encoder`."""
        return METHODS[self.base].method_id

    @property
    def family(self) -> str:
        return METHODS[self.base].family

    @property
    def ordered_modifiers(self) -> dict[str, dict[str, Any]]:
        """`additions` in the order of MODIFIERS, which a job spec loses because its keys are sorted."""
        return {name: self.additions[name] for name in MODIFIERS if name in self.additions}

    @property
    def has_joint_search(self) -> bool:
        """Whether training ends with a joint CTC/attention search, which has a language model."""
        return self.method_id == "recommended" and bool(self.options["ctc_weight"])

    @property
    def has_language_model(self) -> bool:
        return self.has_joint_search or self.language_model is not None

    @property
    def uses_replay_audio(self) -> bool:
        return any(MODIFIERS[name].requirement is ModifierRequirement.REPLAY_AUDIO for name in self.additions)


class RunSpec(BaseModel):
    recipe: Recipe
    language: str
    hours: float | None  # None selects the whole training split
    seed: int
    parent: Self | None = None

    @property
    def data_id(self) -> str:
        """Identifies the training data of all stages, such as `a.all.then.b.0.5h`."""
        stage_ids = (f"{run.language}.{'all' if run.hours is None else f'{run.hours:.12g}h'}" for run in self.lineage)
        data_id = ".then.".join(stage_ids)
        if len(data_id.encode()) > MAX_DATA_ID_BYTES:
            return f"stage{len(self.lineage)}-{compute_digest(data_id)[:10]}"
        return data_id

    @property
    def group_id(self) -> str:
        """Shared by the runs that differ only in their seed."""
        return f"{self.recipe.name}.{self.data_id}"

    @property
    def name(self) -> str:
        """The name of the run's directory, such as `lora.a.all.then.b.0.5h.seed0`."""
        return f"{self.group_id}.seed{self.seed}"

    @property
    def lineage(self) -> list[Self]:
        """The stages of the run's sequence, from the first to this run."""
        return [*(self.parent.lineage if self.parent else []), self]

    @property
    def model(self) -> str:
        return self.recipe.model

    @property
    def family(self) -> str:
        return self.recipe.family

    @property
    def initialization_run(self) -> Self | None:
        """The run whose weights initialise this run, or None if it starts from the base model."""
        return None if "joint" in self.recipe.additions else self.parent

    @property
    def replayed_stages(self) -> list[Self]:
        """The latest stage of each other language in `lineage`, if the method also reads their data."""
        recipe = self.recipe
        if recipe.uses_replay_audio or "joint" in recipe.additions or METHODS[recipe.base].uses_previous_transcripts:
            return list({stage.language: stage for stage in self.lineage if stage.language != self.language}.values())
        return []

    def get_training_run(self) -> Self:
        """Return the run that trains this run's weights. It differs if this run adds a language model or a router."""
        if self.recipe.adapter:
            return self.model_copy(update={"recipe": self.recipe.adapter, "parent": None})
        acoustic_name = self.recipe.name.removesuffix(LANGUAGE_MODEL_SUFFIX)
        acoustic_recipe = self.recipe.model_copy(update={"name": acoustic_name, "language_model": None})
        return self.model_copy(update={"recipe": acoustic_recipe})


class BaseModelSpec(BaseModel):
    """A pretrained model that is evaluated without fine-tuning, as the baseline of a table."""

    name: str
    model: str
    family: str


class EvaluationSpec(BaseModel):
    run: RunSpec | BaseModelSpec
    tested_on: str  # the name of a language or a reference

    @property
    def id(self) -> tuple[str, str]:
        return self.run.name, self.tested_on
