"""The interfaces through which training and decoding use a model."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn

from storian.audio.constants import Waveform
from storian.models.alphabet import Alphabet


@dataclass(frozen=True)
class RecognizerOptions:
    """The constructor argument of every `Recognizer`."""

    pretrained_directory: Path | None
    run_directory: Path | None  # trained weights, which replace the pretrained ones or are an adapter on them
    window: str  # Whisper's encoder window: "padded" or "short"
    precision: str
    alphabet: str  # the symbols of a new CTC layer; Whisper adds a token for each that is not yet a single token
    device: torch.device
    trainable: bool  # if False, the weights never change


@dataclass(frozen=True)
class Example:
    samples: Waveform
    text: str
    tag: str  # Whisper's language token, such as "mi"
    replayed: bool = False
    is_pseudo_labeled: bool = False  # then `text` is a model's raw output, with capitals and punctuation


@dataclass(frozen=True)
class Hypothesis:
    text: str
    confidence: float  # from 0 to 1
    tag: str  # the language token that was used or detected; empty for a CTC model
    hit_length_limit: bool = False  # truncated for being too long for its audio, which indicates a repetition loop
    route: int | None = None  # of a routed run: 0 for the base model, else the language's number; -1 for several

    def to_json(self) -> dict[str, Any]:
        """Return the stored form, whose keys must not change."""
        return {
            "text": self.text,
            "confidence": self.confidence,
            "tag": self.tag,
            "looped": self.hit_length_limit,
            "route": self.route,
        }

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Hypothesis":
        return Hypothesis(stored["text"], stored["confidence"], stored["tag"], stored["looped"], stored["route"])


@dataclass(frozen=True)
class Emissions:
    """The output of a CTC layer for one clip. Frame `i` starts at `i * frame_seconds`."""

    logprobs: Tensor  # (frames, symbols), in fp32
    frame_seconds: float
    alphabet: Alphabet

    def to_cpu(self) -> Self:
        return replace(self, logprobs=self.logprobs.cpu())

    def decode_greedy(self) -> str:
        """Return the text of the most probable symbol of each frame."""
        return self.alphabet.decode_path(self.logprobs.argmax(-1).tolist())


class SpeechDecoder(Protocol):
    max_clip_seconds: float

    def estimate_decoding_bytes(self, sample_count: int) -> int:
        """Estimate the memory needed to decode a clip of `sample_count` samples."""

    def transcribe(self, clips: list[Waveform], tag: str | None) -> list[Hypothesis]:
        """Decode one batch of clips of at most `max_clip_seconds`. If `tag` is None, detect each clip's language."""


class Recognizer(SpeechDecoder, Protocol):
    network: Any  # the torch module
    adapter: Any  # the PeftModel that wraps it, or None

    def weights(self) -> dict[str, nn.Parameter]:
        """Return all parameters by name. Those that require a gradient are trained."""

    def initialize_output_vocabulary(self, texts: list[str], language_token: str, total_seconds: float) -> None:
        """Prepare the output layer for the training `texts`, whose audio lasts `total_seconds`."""

    def enable_feature_cache(self, directory: Path) -> None:
        """Allow the outputs of frozen layers to be cached in `directory`. Valid only if clips are not augmented."""

    def loss(self, batch: list[Example]) -> Tensor:
        """Return the loss summed over the targets of `batch`, so that the losses of micro-batches add up."""

    def use_graphs(self) -> AbstractContextManager[None]:
        """Let `loss` replay CUDA graphs. In this context, each loss's `backward` must run before the next `loss`."""

    def release_graphs(self) -> None:
        """Free the graphs' memory. Required before a parameter is frozen, unfrozen or replaced."""

    def count_targets(self, example: Example) -> int:
        """Return the number of terms that `example` adds to the loss."""

    def estimate_training_bytes(self, example: Example) -> int:
        """Estimate the memory of the activations that `example` retains for the backward pass."""

    def compute_emissions(self, clips: list[Waveform]) -> list[Emissions]:
        """Return the CTC layer's output for each clip of at most `max_clip_seconds`, on the model's device.

        Raises `StorianError` if the model has no CTC layer.
        """

    def compute_hidden_states(self, example: Example) -> dict[str, Tensor]:
        """Return each layer's output as (layers, positions, hidden size), under "encoder" and "decoder" if present.

        The positions are those of the audio frames or the text tokens, without padding or prompt.
        """

    def save(self, directory: Path) -> None: ...
