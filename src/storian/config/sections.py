"""The schemas of the config's sections, and the annotated types that they share.

Field names are config keys, and are also stored in `run.json` and `storian.json`.
"""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from storian.utils.text_encoding import normalize_encoding_name

MAX_NAME_LENGTH = 60


def wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def normalize_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _remove_duplicates(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _validate_file_safe_name(name: str) -> str:
    has_valid_characters = name[:1].isalnum() and all(character.isalnum() or character in "-_" for character in name)
    if not has_valid_characters or len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"'{name}' becomes a file name, so use up to {MAX_NAME_LENGTH} letters, digits, - and _")
    return name


def _reject_decimal_comma(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        raise ValueError(f"write '{value}' with a decimal point and no comma")
    return value


CaseInsensitive = BeforeValidator(normalize_case)
OneOrMore = BeforeValidator(wrap_in_list)
Deduplicated = AfterValidator(_remove_duplicates)
FileSafeName = Annotated[str, AfterValidator(_validate_file_safe_name)]
NonEmptyString = Annotated[str, Field(min_length=1)]
StringList = Annotated[list[NonEmptyString], OneOrMore, Deduplicated]
NonNegativeFloat = Annotated[float, BeforeValidator(_reject_decimal_comma), Field(ge=0, allow_inf_nan=False)]
PositiveFloat = Annotated[NonNegativeFloat, Field(gt=0)]
PositiveInt = Annotated[int, Field(ge=1)]
EncodingName = Annotated[NonEmptyString, AfterValidator(normalize_encoding_name)]


class ConfigSection(BaseModel):
    """The base class of all config schemas. Unknown keys are rejected, and a key with no value gets its default."""

    model_config = ConfigDict(extra="forbid", validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_null_values(cls, section: Any) -> Any:
        if isinstance(section, dict):
            return {key: value for key, value in section.items() if value is not None or key not in cls.model_fields}
        return {} if section is None else section


class TextNormalizationConfig(ConfigSection):
    """The normalisation that is applied to both transcripts and hypotheses."""

    letters: str = ""  # punctuation characters that are letters in this orthography
    case: Annotated[Literal["lower", "keep"], CaseInsensitive] = "lower"
    normaliser: Annotated[Literal["plain", "english", "chinese", "hiragana"], CaseInsensitive] = "plain"


class SourceConfig(TextNormalizationConfig):
    """Every setting that determines the utterances of a corpus."""

    path: Annotated[StringList, Field(min_length=1)]
    tier: StringList = Field(default=[])
    encoding: EncodingName = "utf-8"
    replace: dict[NonEmptyString, str] = Field(default={})
    audio: StringList = Field(default=[])
    item_language: StringList = Field(default=[])
    without_items: StringList = Field(default=[])
    without_speakers: StringList = Field(default=[])
    permitted: StringList = Field(default=[])
    limit: PositiveInt | None = None


class ExtraTextConfig(ConfigSection):
    """An entry of a language's `extra_text`."""

    path: NonEmptyString
    tier: StringList = Field(default=[])  # tiers, table columns, Toolbox markers or LIFT writing systems


class ReplayAudioConfig(ConfigSection):
    path: Annotated[StringList, Field(min_length=1)]
    without_items: StringList = Field(default=[])
    permitted: StringList = Field(default=[])
    encoding: EncodingName = "utf-8"


class SplitConfig(ConfigSection):
    train: PositiveFloat = 0.8
    validation: PositiveFloat = 0.1
    test: PositiveFloat = 0.1
    hold_out: Annotated[Literal["auto", "utterances", "speakers", "recordings", "given"], CaseInsensitive] = "auto"
    same_text: Annotated[Literal["together", "anywhere"], CaseInsensitive] = "together"
    pinned: NonEmptyString | None = None
    generation: PositiveInt = 1  # incrementing it replaces the saved split with a new one

    @model_validator(mode="after")
    def _validate_share_sum(self) -> Self:
        if not math.isclose(total := self.train + self.validation + self.test, 1, abs_tol=1e-6):
            raise ValueError(f"train, validation and test add up to {total:g}; make them add up to 1")
        return self


class TrainingConfig(ConfigSection):
    epochs: PositiveInt = 16
    patience: PositiveInt = 4
    batch_size: PositiveInt = 16
    learning_rate: Annotated[PositiveFloat, Field(lt=1)] = 1e-4
    warmup: NonNegativeFloat = 0.1
    optimizer: Annotated[Literal["adamw", "adam"], CaseInsensitive] = "adamw"
    weight_decay: NonNegativeFloat = 0.0
    max_gradient_norm: PositiveFloat = 1.0
    stop_on: Annotated[Literal["cer", "wer", "loss"], CaseInsensitive] = "cer"
    window: Annotated[Literal["short", "padded"], CaseInsensitive] = "short"
    precision: Annotated[Literal["auto", "fp32", "bf16", "fp16"], CaseInsensitive] = "auto"
    time_shift: Annotated[NonNegativeFloat, Field(le=5)] = 0.2
    noise: Annotated[NonNegativeFloat, Field(le=1)] = 0.5
    extend_vocabulary: Annotated[StringList, AfterValidator(sorted)] = Field(default=[])

    @model_validator(mode="after")
    def _validate_warmup(self) -> Self:
        if self.warmup > 1 and not self.warmup.is_integer():
            raise ValueError(
                f"warmup is {self.warmup:g}; use a whole number of steps, or a fraction of all steps below 1"
            )
        return self


class LanguageModelConfig(ConfigSection):
    order: Annotated[int, Field(ge=2, le=6)] = 6  # KenLM's wheels are built with a maximum order of 6
    beam: Annotated[PositiveInt, Field(le=5000)] = 50


class ClusterConfig(ConfigSection):
    account: NonEmptyString | None = None
    partition: NonEmptyString | None = None
    gpu_partition: NonEmptyString | None = None
    gpus: bool = True
    cpus: PositiveInt = 4
    most_hours: PositiveFloat = 24


def select_fields(schema: type[ConfigSection], config: BaseModel) -> dict[str, Any]:
    """Return the fields of `config` that `schema` defines, as plain data."""
    return config.model_dump(include=set(schema.model_fields))
