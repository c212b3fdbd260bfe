"""The registry of built-in methods and modifiers, with the schemas of their options.

To add a method or a modifier, write its module in `storian.methods` and list it in METHODS or MODIFIERS. Modules are
named by strings, so that planning a study does not import torch.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from storian.config.model_families import NO_MODEL
from storian.config.sections import (
    CaseInsensitive,
    ConfigSection,
    NonEmptyString,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)


class LoraOptions(ConfigSection):
    rank: PositiveInt = 64
    alpha: PositiveFloat | None = None
    part: Annotated[Literal["both", "encoder", "decoder"], CaseInsensitive] = "both"

    @model_validator(mode="after")
    def _apply_default_alpha(self) -> Self:
        self.alpha = self.alpha or float(self.rank)
        return self


class OrthogonalLoraOptions(LoraOptions):
    orthogonality: NonNegativeFloat = 0.5  # the weight of the orthogonality penalty at rank 8


class TopLayersOptions(ConfigSection):
    layers: PositiveInt = 4


class RecommendedOptions(ConfigSection):
    ctc_weight: NonNegativeFloat = 0.4  # the weight of the CTC head's loss, relative to the decoder's loss
    decoder_rate: PositiveFloat = 0.5  # the decoder's learning rate, as a fraction of the encoder's
    speed: Annotated[NonNegativeFloat, Field(le=0.5)] = 0.1
    masking: Annotated[NonNegativeFloat, Field(le=4)] = 0.0


class ReplayOptions(ConfigSection):
    share: Annotated[PositiveFloat, Field(le=4)] = 0.25  # replayed examples, as a fraction of the batch size


class EwcOptions(ConfigSection):
    stiffness: NonNegativeFloat = 1e6


class DistillationOptions(ConfigSection):
    imitation: NonNegativeFloat = 0.3


class WeightAveragingOptions(ConfigSection):
    tolerance: NonNegativeFloat = 0.05  # the maximum relative increase in validation CER
    amount: Annotated[NonNegativeFloat, Field(le=1)] | None = None


class RoutedOptions(ConfigSection):
    onto: NonEmptyString | None = None


@dataclass(frozen=True)
class MethodSpec:
    # Part of every run key, so it never changes. Presets of one Method subclass share it, and so share equal runs.
    method_id: str
    module: str  # defines METHOD, a subclass of Method
    options_schema: type[ConfigSection] = ConfigSection
    fixed_options: dict[str, Any] = field(default_factory=dict)
    training_overrides: dict[str, Any] = field(default_factory=dict)
    model: str | None = None  # None selects the config's top-level `model`
    family: str = "whisper"  # a key of MODEL_FAMILIES
    first_stage_method: str | None = None  # the equivalent method when there is no previous language
    uses_previous_transcripts: bool = False  # in a sequence, whether it reads the previous languages' transcripts


class ModifierRequirement(Enum):
    """What a modifier needs in order to have any effect. A previous stage satisfies every requirement."""

    NONE = auto()
    REPLAY_AUDIO = auto()
    PREVIOUS_STAGE = auto()


@dataclass(frozen=True)
class ModifierSpec:
    """A component that follows a + in a method's name, as `replay` does in `lora+replay`."""

    module: str = ""  # defines METHOD; empty if the modifier only changes how runs are composed
    options_schema: type[ConfigSection] = ConfigSection
    default_base: str = "full"  # the method that it modifies if the name has no other component
    requirement: ModifierRequirement = ModifierRequirement.NONE


CTC_TRAINING_OVERRIDES = {
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "stop_on": "loss",
    "batch_size": 8,
    "patience": 5,
    "time_shift": 0,
    "noise": 0,
    "extend_vocabulary": [],
}

METHODS = {
    "full": MethodSpec("full", "storian.methods.full"),
    "recommended": MethodSpec(
        "recommended", "storian.methods.recommended", RecommendedOptions, uses_previous_transcripts=True
    ),
    "lora": MethodSpec("lora", "storian.methods.lora", LoraOptions),
    "lora-encoder": MethodSpec("lora", "storian.methods.lora", LoraOptions, fixed_options={"part": "encoder"}),
    "lora-decoder": MethodSpec("lora", "storian.methods.lora", LoraOptions, fixed_options={"part": "decoder"}),
    "dora": MethodSpec("dora", "storian.methods.dora", LoraOptions),
    "o-lora": MethodSpec("o-lora", "storian.methods.o_lora", OrthogonalLoraOptions, first_stage_method="lora"),
    "hubert": MethodSpec(
        "top-layers",
        "storian.methods.top_layers",
        TopLayersOptions,
        training_overrides=CTC_TRAINING_OVERRIDES,
        model="facebook/hubert-base-ls960",
        family="encoder",
    ),
    "hubert-scratch": MethodSpec(
        "full", "storian.methods.full", training_overrides=CTC_TRAINING_OVERRIDES, model=NO_MODEL, family="scratch"
    ),
    "lstm": MethodSpec(
        "full",
        "storian.methods.full",
        training_overrides=CTC_TRAINING_OVERRIDES | {"batch_size": 32, "patience": 10},
        model=NO_MODEL,
        family="lstm",
    ),
}

# Modifiers are applied in this order, whatever their order in a method's name.
MODIFIERS = {
    "replay": ModifierSpec("storian.methods.replay", ReplayOptions, requirement=ModifierRequirement.REPLAY_AUDIO),
    "ewc": ModifierSpec("storian.methods.ewc", EwcOptions, requirement=ModifierRequirement.REPLAY_AUDIO),
    "distill": ModifierSpec("storian.methods.distillation", DistillationOptions),
    "average": ModifierSpec("storian.methods.weight_averaging", WeightAveragingOptions),
    "routed": ModifierSpec(options_schema=RoutedOptions, default_base="lora"),
    "alone": ModifierSpec(requirement=ModifierRequirement.PREVIOUS_STAGE),
    "joint": ModifierSpec(requirement=ModifierRequirement.PREVIOUS_STAGE),
}
