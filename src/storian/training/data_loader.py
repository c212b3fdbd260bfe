"""Shuffled batches of training examples, with time shift and additive noise."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import numpy as np
import torch

from storian.audio.table import AudioTable
from storian.corpus.utterance import Utterance
from storian.models.recognizer import Example
from storian.training.augmentation import add_noise, apply_time_shift
from storian.training.noise import NoiseBank, NoiseSource, build_noise_bank, compute_rms
from storian.training.seeding import AUGMENTATION_SALT, BATCH_ORDER_SALT, create_rng

if TYPE_CHECKING:
    from storian.config.sections import TrainingConfig


class TrainingDataLoader:
    """Batches of one language's utterances, and of any dataset added with `add_dataset`.

    An example's augmentation depends only on the seed, the epoch and the utterance id.
    """

    def __init__(
        self,
        utterances: list[Utterance],
        audio_table: AudioTable,
        language_token: str,
        config: "TrainingConfig",
        seed: int,
    ) -> None:
        self.utterances = utterances
        self.audio_table = audio_table
        self.language_token = language_token
        self.config = config
        self.seed = seed
        self.noise_bank = NoiseBank(NoiseSource.NONE, [])
        if config.noise:
            self.noise_bank = build_noise_bank(audio_table, [utterance.id for utterance in utterances])
        self._noise_segments = list(map(torch.as_tensor, self.noise_bank.segments))
        self._entries = [(self, utterance) for utterance in utterances]

    def __len__(self) -> int:
        """Return the number of batches in an epoch."""
        return math.ceil(len(self._entries) / self.config.batch_size)

    def add_dataset(self, data_loader: Self) -> None:
        """Include the utterances of `data_loader` in every epoch. They keep their own language token and noise."""
        self._entries += data_loader._entries

    def iter_batches(self, epoch: int, start_batch: int = 0) -> Iterator[list[Example]]:
        """Yield the batches of `epoch`, beginning at the index `start_batch`."""
        batch_size = self.config.batch_size
        permutation = create_rng(self.seed, epoch, BATCH_ORDER_SALT).permutation(len(self._entries))
        for start in range(start_batch * batch_size, len(permutation), batch_size):
            entries = (self._entries[index] for index in permutation[start : start + batch_size])
            yield [
                data_loader.load_example(utterance, create_rng(self.seed, epoch, AUGMENTATION_SALT, utterance.id))
                for data_loader, utterance in entries
            ]

    def load_example(self, utterance: Utterance, rng: np.random.Generator) -> Example:
        """Read and augment the audio of `utterance`."""
        clean_waveform = self.audio_table.read_waveform(utterance.id)
        waveform = apply_time_shift(clean_waveform, self.config.time_shift, rng)
        if self._noise_segments and rng.random() < self.config.noise:
            waveform = add_noise(waveform, compute_rms(clean_waveform), self._noise_segments, rng)
        return Example(waveform, utterance.text, self.language_token)
