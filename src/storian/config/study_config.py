"""The schema of a study's whole config, with the checks that involve several sections."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from storian.config.recipe_resolver import CustomMethodConfig, RecipeResolver
from storian.config.run_spec import BASE_MODEL_NAME, BaseModelSpec, Recipe
from storian.config.sections import (
    CaseInsensitive,
    ClusterConfig,
    ConfigSection,
    Deduplicated,
    ExtraTextConfig,
    FileSafeName,
    LanguageModelConfig,
    NonEmptyString,
    OneOrMore,
    ReplayAudioConfig,
    SourceConfig,
    SplitConfig,
    TrainingConfig,
)
from storian.config.validation import validate_config
from storian.errors import StorianError, suggest_match
from storian.utils.hashing import compute_digest

# Māori's token is shared by all languages that have no `code`, so the prompt does not identify the language.
DEFAULT_LANGUAGE_TOKEN = "mi"
# Directories under results/ that are not studies.
RESERVED_STUDY_NAMES = ("store", "published")
CHINESE_CODES = ("zh", "yue")
UNSPACED_LANGUAGE_CODES = (*CHINESE_CODES, "ja", "th", "lo", "km", "my", "bo")

Seed = Annotated[int, Field(ge=0, lt=2**32)]


def _expand_path_shorthand(value: Any) -> Any:
    return {"path": value} if isinstance(value, str | list) else value


def _fill_empty_sections(sections: Any) -> Any:
    return {name: section or {} for name, section in sections.items()} if isinstance(sections, dict) else sections


class CorpusConfig(SourceConfig):
    """A corpus on which models are evaluated: a language or a reference."""

    code: Annotated[NonEmptyString, CaseInsensitive] | None = None
    metric: Annotated[Literal["wer", "cer"], CaseInsensitive] = "wer"

    @model_validator(mode="after")
    def _apply_script_defaults(self) -> Self:
        if self.code in CHINESE_CODES and "normaliser" not in self.model_fields_set:
            self.normaliser = "chinese"
        is_unspaced = self.code in UNSPACED_LANGUAGE_CODES or self.normaliser == "hiragana"
        if is_unspaced and "metric" not in self.model_fields_set:
            self.metric = "cer"
        return self


class LanguageConfig(CorpusConfig):
    """A corpus that is split, and on which models are trained."""

    split: dict[str, Any] = Field(default={})  # overrides keys of the top-level `split`
    extra_text: Annotated[list[Annotated[ExtraTextConfig, BeforeValidator(_expand_path_shorthand)]], OneOrMore] = Field(
        default=[]
    )

    @property
    def language_token(self) -> str:
        return self.code or DEFAULT_LANGUAGE_TOKEN


class ReferenceConfig(CorpusConfig):
    """A test-only corpus, on which forgetting is measured."""

    code: Annotated[NonEmptyString, CaseInsensitive]

    @model_validator(mode="after")
    def _apply_english_default(self) -> Self:
        # A language has no such default: with `code: en` it may be a creole, whose words the normaliser would rewrite.
        if self.code == "en" and "normaliser" not in self.model_fields_set:
            self.normaliser = "english"
        return self


class StudyConfig(ConfigSection):
    name: FileSafeName
    description: str = ""
    languages: Annotated[
        dict[FileSafeName, Annotated[LanguageConfig, BeforeValidator(_expand_path_shorthand)]], Field(min_length=1)
    ]
    references: dict[FileSafeName, ReferenceConfig] = Field(default={})
    replay_audio: Annotated[ReplayAudioConfig, BeforeValidator(_expand_path_shorthand)] | None = None
    split: SplitConfig = SplitConfig()
    model: NonEmptyString = "openai/whisper-small"
    training: TrainingConfig = TrainingConfig()
    language_model: LanguageModelConfig = LanguageModelConfig()
    cluster: ClusterConfig = ClusterConfig()
    methods: dict[FileSafeName, CustomMethodConfig] = Field(default={})
    seeds: Annotated[list[Seed], OneOrMore, Deduplicated, Field(min_length=1)] = Field(default=[0])
    experiments: Annotated[dict[FileSafeName, dict[str, Any]], BeforeValidator(_fill_empty_sections)]

    @model_validator(mode="after")
    def _validate_across_sections(self) -> Self:
        if self.name.lower() in RESERVED_STUDY_NAMES:
            raise StorianError(f"name: the directory results/{self.name} is reserved. Choose another name.")
        if BASE_MODEL_NAME in self.methods:
            raise StorianError(
                f"methods.{BASE_MODEL_NAME}: this name is reserved for the base model. Choose another name."
            )
        corpus_names = [name.lower() for name in (*self.languages, *self.references)]
        if duplicates := sorted({name for name in corpus_names if corpus_names.count(name) > 1}):
            raise StorianError(f"'{duplicates[0]}' names two languages or references. Rename one of them.")
        for language in self.training.extend_vocabulary:
            self.require_language(language, "training.extend_vocabulary")
        for language in self.languages:
            self.get_split_config(language)
        for method_name in self.methods:
            for language in self.get_recipe(method_name).training.extend_vocabulary:
                self.require_language(language, f"methods.{method_name}.training.extend_vocabulary")
        return self

    @property
    def corpora(self) -> dict[str, CorpusConfig]:
        return {**self.languages, **self.references}

    def require_language(self, name: str, config_path: str) -> None:
        """Raise StorianError, naming `config_path`, unless `name` is a key of `languages`."""
        if name in self.references:
            raise StorianError(f"{config_path}: '{name}' is a reference, never trained on. Move it under `languages`.")
        if name not in self.languages:
            raise StorianError(f"{config_path}: there is no language '{name}'. {suggest_match(name, self.languages)}")

    def get_split_config(self, corpus_name: str) -> SplitConfig | None:
        """Return the top-level `split` with the language's overrides, or None for a reference."""
        if corpus_name in self.references:
            return None
        values = self.split.model_dump() | self.languages[corpus_name].split
        return validate_config(SplitConfig, values, f"languages.{corpus_name}.split")

    def get_hold_out(self, corpus_name: str) -> str | None:
        """Return the corpus's configured `hold_out`, "pinned" for a pinned split, or None for a reference."""
        split_config = self.get_split_config(corpus_name)
        if split_config is None:
            return None
        return "pinned" if split_config.pinned else split_config.hold_out

    def get_recipe(self, method_name: str, config_path: str = "methods") -> Recipe:
        """Resolve a name such as `lora+replay`. `config_path` is the key that has the name, for error messages."""
        return self._create_resolver().resolve_recipe(method_name, config_path)

    def get_first_stage_recipe(self, recipe: Recipe) -> Recipe:
        """Return `recipe` without the components that have no effect when there is no previous language."""
        return self._create_resolver().resolve_first_stage(recipe)

    def get_base_model(self, recipe: Recipe) -> BaseModelSpec:
        """Return the base model from which `recipe` starts."""
        name = BASE_MODEL_NAME if recipe.model == self.model else f"{BASE_MODEL_NAME}.{get_model_slug(recipe.model)}"
        return BaseModelSpec(name=name, model=recipe.model, family=recipe.family)

    def _create_resolver(self) -> RecipeResolver:
        return RecipeResolver(
            custom_methods=self.methods,
            model=self.model,
            training=self.training,
            language_model=self.language_model,
            has_replay_audio=self.replay_audio is not None,
        )


def get_model_slug(model: str) -> str:
    """Return a unique string for the hub id or path `model` that is safe in a file name."""
    return f"{re.sub(r'[^A-Za-z0-9-]', '-', Path(model).name)[:40]}-{compute_digest(model)[:6]}"
