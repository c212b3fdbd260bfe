"""The base class of the CTC models: loss, emissions, transcription and confidence."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import ctc_loss
from torch.nn.utils.rnn import pad_sequence

from storian.audio.constants import MAX_TRAINING_SECONDS, SAMPLE_RATE, Waveform
from storian.models.alphabet import BLANK_ID, Alphabet
from storian.models.ctc.frame_rate import FrameGeometry
from storian.models.device import create_autocast_context
from storian.models.recognizer import Emissions, Example, Hypothesis, RecognizerOptions

# A clip's maximum padding, as a fraction of the longest clip in its group. A GPU is faster with few, large groups.
MAX_PADDING_FRACTION = {"cpu": 0.15, "cuda": 0.6, "mps": 0.6}


class CtcRecognizer(ABC):
    network: Any
    adapter: Any = None
    max_clip_seconds = MAX_TRAINING_SECONDS

    def __init__(self, options: RecognizerOptions) -> None:
        self._precision, self._device = options.precision, options.device
        self.alphabet = Alphabet.load(options.run_directory) if options.run_directory else Alphabet(options.alphabet)
        self.frame_geometry = FrameGeometry.from_model_directory(options.run_directory or options.pretrained_directory)
        self.search: Callable[[Emissions], str] = Emissions.decode_greedy

    @abstractmethod
    def _compute_features(self, clip: Waveform) -> Tensor:
        """Return (frames, features) for a single clip. Includes every operation that padding would affect."""

    @abstractmethod
    def _compute_logits(self, features: Tensor, lengths: Tensor) -> Tensor:
        """Return the logits for a padded batch of features. No frame may depend on the padding."""

    @property
    def _max_padding_fraction(self) -> float:
        return MAX_PADDING_FRACTION[self._device.type]

    def weights(self) -> dict[str, nn.Parameter]:
        return dict(self.network.named_parameters())

    @torch.no_grad()
    def initialize_output_vocabulary(self, texts: list[str], language_token: str, total_seconds: float) -> None:
        frame_count = total_seconds * SAMPLE_RATE / self.frame_geometry.hop_samples
        self.network.lm_head.bias.copy_(torch.tensor(self.alphabet.compute_log_priors(texts, frame_count)))

    def enable_feature_cache(self, directory: Path) -> None:  # noqa: B027
        """Do nothing. Subclasses with frozen layers override this."""

    def compute_logprobs(self, clips: list[Waveform]) -> list[Tensor]:
        """Return (frames, symbols) for each clip. Dropout and masking apply only while gradients are enabled."""
        logprobs_by_index: dict[int, Tensor] = {}
        min_samples = self.frame_geometry.compute_min_samples("")
        with create_autocast_context(self._precision, self._device):
            features = [self._compute_features(_pad_waveform(clip, min_samples)) for clip in clips]
            for indices in _group_by_length(list(map(len, features)), self._max_padding_fraction):
                lengths = [len(features[index]) for index in indices]
                padded_features = pad_sequence([features[index] for index in indices], batch_first=True)
                logits = self._compute_logits(padded_features, torch.tensor(lengths, device=self._device))
                for index, logprobs, length in zip(indices, logits.float().log_softmax(-1), lengths, strict=True):
                    logprobs_by_index[index] = logprobs[:length]
        return [logprobs_by_index[index] for index in range(len(clips))]

    @torch.no_grad()
    def compute_emissions(self, clips: list[Waveform]) -> list[Emissions]:
        frame_seconds = self.frame_geometry.hop_samples / SAMPLE_RATE
        return [Emissions(logprobs, frame_seconds, self.alphabet) for logprobs in self.compute_logprobs(clips)]

    def loss(self, batch: list[Example]) -> Tensor:
        # A recording may be slightly shorter than its header states, which leaves its last label too few frames.
        clips = [
            _pad_waveform(example.samples, self.frame_geometry.compute_min_samples(example.text)) for example in batch
        ]
        return self._compute_ctc_loss(self.compute_logprobs(clips), [example.text for example in batch]).sum()

    def use_graphs(self) -> AbstractContextManager[None]:
        return nullcontext()

    def release_graphs(self) -> None:  # noqa: B027
        """Do nothing: CTC models run without graphs."""

    def count_targets(self, example: Example) -> int:
        return len(example.text)

    @torch.no_grad()
    def transcribe(self, clips: list[Waveform], tag: str | None) -> list[Hypothesis]:
        """Ignore `tag`. The confidence is the text's probability, as a geometric mean over its characters."""
        emissions = [clip_emissions.to_cpu() for clip_emissions in self.compute_emissions(clips)]
        texts = list(map(self.search, emissions))
        losses = self._compute_ctc_loss([clip_emissions.logprobs for clip_emissions in emissions], texts).tolist()
        return [
            Hypothesis(text, math.exp(-max(loss, 0) / max(len(text), 1)), "")
            for text, loss in zip(texts, losses, strict=True)
        ]

    def _compute_ctc_loss(self, logprobs: list[Tensor], texts: list[str]) -> Tensor:
        """Return the negative log-likelihood of each text."""
        labels = list(map(self.alphabet.encode, texts))
        symbol_ids = [symbol_id for label in labels for symbol_id in label]
        targets = torch.tensor(symbol_ids, dtype=torch.long, device=logprobs[0].device)
        frame_counts, label_lengths = list(map(len, logprobs)), list(map(len, labels))
        return ctc_loss(pad_sequence(logprobs), targets, frame_counts, label_lengths, BLANK_ID, "none")  # type: ignore[arg-type]


def _pad_waveform(clip: Waveform, min_samples: int) -> Waveform:
    return clip if len(clip) >= min_samples else np.pad(clip, (0, min_samples - len(clip)))


def _group_by_length(lengths: list[int], max_padding_fraction: float) -> Iterator[list[int]]:
    """Yield groups of indices into `lengths`, the longest first."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if group and lengths[index] < (1 - max_padding_fraction) * lengths[group[0]]:
            yield group
            group = []
        group.append(index)
    yield group
