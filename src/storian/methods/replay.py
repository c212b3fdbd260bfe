"""Experience replay: append examples of previous languages and of `replay_audio` to each batch."""

import numpy as np

from storian.methods.replay_buffer import ReplayBuffer
from storian.models.recognizer import Example, Recognizer
from storian.training.method import Method, TrainingContext


class Replay(Method):
    def prepare(self, recognizer: Recognizer, stage: TrainingContext) -> None:
        self.replay_buffer = ReplayBuffer(stage)
        self.examples_per_batch = max(1, round(self.options["share"] * stage.data_loader.config.batch_size))

    def mix(self, batch: list[Example], random: np.random.Generator) -> list[Example]:
        return [*batch, *self.replay_buffer.sample_examples(self.examples_per_batch, random)]


METHOD = Replay
