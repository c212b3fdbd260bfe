"""A recipe's base method, modifiers and plugin, combined into one `Method`."""

import math
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from storian.config.method_registry import METHODS, MODIFIERS
from storian.config.run_spec import Recipe
from storian.methods.plugin_loader import load_plugin
from storian.models.recognizer import Example, Recognizer
from storian.training.method import Method, TrainingContext, ValidationFunction


class CompositeMethod(Method):
    """Calls each hook on the base method, then the modifiers, then the plugin."""

    def __init__(self, recipe: Recipe) -> None:
        self.components: list[Method] = [import_module(METHODS[recipe.base].module).METHOD(recipe.options)]
        for name, options in recipe.ordered_modifiers.items():
            if module_name := MODIFIERS[name].module:  # a modifier that only arranges runs has no module
                self.components.append(import_module(module_name).METHOD(options))
        if recipe.plugin:
            self.components.append(load_plugin(recipe.plugin))

    def prepare(self, recognizer: Recognizer, stage: TrainingContext) -> None:
        for component in self.components:
            component.prepare(recognizer, stage)

    def rate_of(self, name: str) -> float:
        return math.prod(component.rate_of(name) for component in self.components)

    def mix(self, batch: list[Example], random: np.random.Generator) -> list[Example]:
        for component in self.components:
            batch = component.mix(batch, random)
        return batch

    def penalty(self, recognizer: Recognizer) -> Tensor | None:
        terms = [term for component in self.components if (term := component.penalty(recognizer)) is not None]
        return torch.stack(terms).sum() if terms else None

    def finish(self, recognizer: Recognizer, validate: ValidationFunction) -> bool:
        """Run in reverse order: the base method may replace the parameters, or tune a search to their final values."""
        change_flags = [component.finish(recognizer, validate) for component in reversed(self.components)]
        return any(change_flags)

    def save(self, folder: Path) -> None:
        for component in self.components:
            component.save(folder)
