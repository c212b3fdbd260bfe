"""The base class of training methods. Its hook names and signatures are the public plugin API."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from storian.models.recognizer import Example, Recognizer
from storian.training.data_loader import TrainingDataLoader

if TYPE_CHECKING:
    from storian.training.task import TrainingTask

ValidationFunction = Callable[[], dict[str, float]]


@dataclass(frozen=True)
class TrainingContext:
    """The inputs of one training stage. Plugins may use `parent` and `notes`."""

    task: "TrainingTask"
    data_loader: TrainingDataLoader
    # One for each previous language of a sequence, if the recipe uses their training data.
    previous_data_loaders: list[TrainingDataLoader]
    notes: dict[str, Any] = field(default_factory=dict)  # written to run.json

    @property
    def parent(self) -> Path | None:
        """The run directory of the previous stage, or None in the first stage."""
        return self.task.parent_directory


class Method:
    """Hooks that customize training. Each is optional; the defaults give full fine-tuning."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options

    def prepare(self, recognizer: Recognizer, stage: TrainingContext) -> None:
        """Select the trainable parameters, before training. `recognizer` holds the initial weights of the stage."""

    def rate_of(self, name: str) -> float:
        """Return the learning rate of the parameter `name`, as a multiple of `training.learning_rate`."""
        return 1.0

    def mix(self, batch: list[Example], random: np.random.Generator) -> list[Example]:
        """Return the examples to train on in this step: `batch`, modified or extended."""
        return batch

    def penalty(self, recognizer: Recognizer) -> Tensor | None:
        """Return a regularization term to add to this step's mean loss."""
        return None

    def finish(self, recognizer: Recognizer, validate: ValidationFunction) -> bool:
        """Post-process the best epoch's weights before they are saved. Return True if the model's output changed."""
        return False

    def save(self, folder: Path) -> None:
        """Write additional files to the run directory, such as those that the next stage's `prepare` reads."""
