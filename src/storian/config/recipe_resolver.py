"""Resolve a method name such as `lora+replay` to a Recipe."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, Field

from storian.config.method_registry import METHODS, MODIFIERS, ModifierRequirement
from storian.config.model_families import NO_MODEL
from storian.config.plugin_parser import parse_plugin
from storian.config.run_spec import LANGUAGE_MODEL_SUFFIX, Recipe
from storian.config.sections import ConfigSection, LanguageModelConfig, NonEmptyString, TrainingConfig, select_fields
from storian.config.validation import validate_config
from storian.errors import StorianError, add_error_context, suggest_match

ENCODER_MODEL_NAME = re.compile(r"(hubert|wav2vec|w2v|xls-?r|mms-)[^/\\]*$", re.I)
MAX_METHOD_NAME_LENGTH = 100  # a method's name is the prefix of a run's name, which is a file name


class CustomMethodConfig(ConfigSection):
    """An entry of the config's `methods`. Any other key is an option of the base method or of one of its modifiers."""

    model_config = ConfigDict(extra="allow")
    base: NonEmptyString | None = None
    model: NonEmptyString | None = None
    training: dict[str, Any] = Field(default={})
    plugin: NonEmptyString | None = None
    plugin_options: dict[str, Any] = Field(default={})


@dataclass(frozen=True)
class RecipeResolver:
    """Resolves method names with a study's top-level settings."""

    custom_methods: dict[str, CustomMethodConfig]
    model: str
    training: TrainingConfig
    language_model: LanguageModelConfig
    has_replay_audio: bool

    def resolve_recipe(self, name: str, config_path: str) -> Recipe:
        """Return the recipe of the method `name`. `config_path` is the key that has the name, for error messages."""
        name = "+".join(_split_name(name))
        if name.endswith(LANGUAGE_MODEL_SUFFIX):
            acoustic_recipe = self.resolve_recipe(name.removesuffix(LANGUAGE_MODEL_SUFFIX), config_path)
            if acoustic_recipe.family == "whisper" or acoustic_recipe.language_model:
                raise StorianError(
                    f"{config_path}: '{name}' is not a valid method. Only a CTC method takes +lm, as in hubert+lm."
                )
            return acoustic_recipe.model_copy(update={"name": name, "language_model": self.language_model})
        recipe = self._resolve_combination(name, config_path)
        if "routed" in recipe.additions:
            # The routed run has `name`, so an adapter that equals no other method needs a different name.
            recipe.adapter = self._remove_modifiers(recipe.model_copy(update={"name": f"{name}+alone"}), ["routed"])
        return recipe

    def resolve_first_stage(self, recipe: Recipe) -> Recipe:
        """Return `recipe` without the components that have no effect when there is no previous language."""
        satisfied = {ModifierRequirement.NONE}
        if self.has_replay_audio:
            satisfied.add(ModifierRequirement.REPLAY_AUDIO)
        inactive_modifiers = [name for name in recipe.additions if MODIFIERS[name].requirement not in satisfied]
        if base := METHODS[recipe.base].first_stage_method:
            options = {key: recipe.options[key] for key in METHODS[base].options_schema.model_fields}
            recipe = recipe.model_copy(update={"base": base, "options": options})
        elif not inactive_modifiers:
            return recipe
        return self._remove_modifiers(recipe, inactive_modifiers)

    def _remove_modifiers(self, recipe: Recipe, removed_modifiers: list[str]) -> Recipe:
        """Return `recipe` without `removed_modifiers`, under the name of an equal method if any, to share its runs."""
        modifiers = {name: options for name, options in recipe.additions.items() if name not in removed_modifiers}
        reduced = recipe.model_copy(update={"additions": modifiers, "adapter": None})
        reduced_name = "+".join(name for name in _split_name(recipe.name) if name not in (*removed_modifiers, "alone"))
        for name in [reduced.base, *modifiers, *self.custom_methods, *filter(None, [reduced_name])]:
            candidate = self._resolve_combination(name, "methods")
            if candidate.model_copy(update={"name": reduced.name}) == reduced:
                return candidate
        return reduced

    def _resolve_combination(self, name: str, config_path: str) -> Recipe:
        """Return the recipe of the first component of `name`, with the modifiers of all its components."""
        if len(name) > MAX_METHOD_NAME_LENGTH:
            raise StorianError(
                f"{config_path}: '{name}' becomes a file name, so use up to {MAX_METHOD_NAME_LENGTH} characters."
            )
        recipe, *components = (self._resolve_component(component, config_path) for component in _split_name(name))
        modifiers = dict(recipe.additions)
        for component in components:
            custom_method = self.custom_methods.get(component.name, CustomMethodConfig())
            if _split_name(custom_method.base or component.name)[0] not in MODIFIERS:
                raise StorianError(
                    f"{config_path}: in '{name}', put '{component.name}' first. "
                    f"Only {', '.join(MODIFIERS)} can follow a +."
                )
            if custom_method.model or custom_method.training or custom_method.plugin:
                raise StorianError(
                    f"{config_path}: in '{name}', the `model`, `training` or `plugin` of '{component.name}' would go "
                    "unused. Set them on the method that comes first."
                )
            if duplicates := set(modifiers) & set(component.additions):
                raise StorianError(f"{config_path}: '{name}' has {duplicates.pop()} twice. Remove one of them.")
            modifiers |= component.additions
        if modifiers and recipe.family != "whisper":
            raise StorianError(
                f"{config_path}: '{name}' is not a valid method, because '{recipe.base}' is not pretrained to "
                f"transcribe any language that it could forget. Use '{recipe.base}' without a modifier."
            )
        if len(modifiers) > 1 or METHODS[recipe.base].first_stage_method:
            for modifier in modifiers:
                if not MODIFIERS[modifier].module:
                    raise StorianError(
                        f"{config_path}: '{name}' is not a valid method, because '{modifier}' leaves nothing to "
                        "protect from forgetting. List its components as separate methods."
                    )
        ordered_modifiers = {modifier: modifiers[modifier] for modifier in MODIFIERS if modifier in modifiers}
        return recipe.model_copy(update={"name": name, "additions": ordered_modifiers})

    def _resolve_component(self, name: str, config_path: str) -> Recipe:
        """Return the recipe of a name that has no +.

        Precedence, lowest first: defaults, top-level settings, the built-in method's overrides, the custom method.
        """
        if name not in (valid_names := [*METHODS, *MODIFIERS, *self.custom_methods]):
            raise StorianError(f"{config_path}: there is no method '{name}'. {suggest_match(name, valid_names)}")
        custom_method, method_path = self.custom_methods.get(name, CustomMethodConfig()), f"methods.{name}"
        base, modifier_names = _parse_base(custom_method.base or name, method_path)
        spec = METHODS[base]
        training_values = self.training.model_dump() | spec.training_overrides | custom_method.training
        training = validate_config(TrainingConfig, training_values, f"{method_path}.training")
        if spec.family != "whisper" and training.extend_vocabulary:
            raise StorianError(
                f"{method_path}.training.extend_vocabulary: '{base}' builds its alphabet from the training text. "
                "Remove the key."
            )
        if custom_method.plugin_options and not custom_method.plugin:
            raise StorianError(
                f"{method_path}.plugin_options: the method has no `plugin`. Set it to the plugin's file."
            )

        modifier_schemas = {modifier: MODIFIERS[modifier].options_schema for modifier in modifier_names}
        options_schema = _merge_schemas([spec.options_schema, *modifier_schemas.values()])
        option_values = spec.fixed_options | (custom_method.model_extra or {})
        options = validate_config(options_schema, option_values, method_path, sibling_schema=CustomMethodConfig)
        with add_error_context(f"{method_path}.plugin"):
            plugin = parse_plugin(custom_method.plugin, custom_method.plugin_options) if custom_method.plugin else None
        return Recipe(
            name=name,
            base=base,
            model=self._resolve_model(name, base, custom_method),
            training=training,
            options=select_fields(spec.options_schema, options),
            additions={modifier: select_fields(schema, options) for modifier, schema in modifier_schemas.items()},
            plugin=plugin,
        )

    def _resolve_model(self, name: str, base: str, custom_method: CustomMethodConfig) -> str:
        spec = METHODS[base]
        model = custom_method.model or spec.model or self.model
        uses_default_encoder = spec.family == "encoder" and not custom_method.model
        if uses_default_encoder and model != self.model and ENCODER_MODEL_NAME.search(self.model):
            raise StorianError(
                f"model: the top-level `model` is for Whisper, so '{name}' would train {model} and not {self.model}. "
                f"Write `methods: {{{name}: {{model: ...}}}}` instead."
            )
        if spec.family == "lstm" and model != NO_MODEL:
            raise StorianError(f"methods.{name}.model: the LSTM starts from random weights. Remove the key.")
        if model == NO_MODEL and spec.model != NO_MODEL:
            raise StorianError(
                f"methods.{name}.model: '{base}' fine-tunes a pretrained model. Set the key to a hub id or a directory."
            )
        return model


def _split_name(name: str) -> list[str]:
    return [component.strip() for component in name.split("+")]


def _parse_base(base_expression: str, method_path: str) -> tuple[str, list[str]]:
    """Split a value of `base`, such as `lora+replay` or `replay`, into a built-in method and its modifiers."""
    first_component, *modifier_names = _split_name(base_expression)
    if first_component not in (valid_names := [*METHODS, *MODIFIERS]):
        raise StorianError(
            f"{method_path}.base: set it to a built-in method. {suggest_match(first_component, valid_names)}"
        )
    if invalid_name := next((name for name in modifier_names if name not in MODIFIERS), None):
        raise StorianError(
            f"{method_path}.base: '{invalid_name}' cannot follow a +. {suggest_match(invalid_name, MODIFIERS)}"
        )
    if "" in modifier_names:
        raise StorianError(f"{method_path}.base: no modifier follows the +. Remove the +.")
    if first_component in METHODS:
        return first_component, modifier_names
    return MODIFIERS[first_component].default_base, [first_component, *modifier_names]


def _merge_schemas(schemas: list[type[ConfigSection]]) -> type[ConfigSection]:
    """Return a schema with the fields and validators of all `schemas`."""
    return type("Options", (*(schema for schema in schemas if schema is not ConfigSection), ConfigSection), {})
