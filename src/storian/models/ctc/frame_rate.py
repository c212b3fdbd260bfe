"""A CTC model's frame size and rate, and the minimum audio length of a label. Imports no torch."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

from storian.audio.constants import SAMPLE_RATE
from storian.corpus.utterance import Utterance
from storian.utils.atomic_files import read_json


@dataclass(frozen=True)
class FrameGeometry:
    # The defaults are the LSTM's frames: two 25 ms spectra, 10 ms apart. HuBERT's receptive field is slightly smaller.
    window_samples: int = 560
    hop_samples: int = 320

    @classmethod
    def from_model_directory(cls, directory: Path | None) -> Self:
        """Return the receptive field and stride of the model's convolutions, or the defaults if it has none."""
        config = read_json(directory / "config.json") if directory else {}
        if "conv_stride" not in config:
            return cls()
        window_samples = hop_samples = 1
        for kernel_size, stride in zip(config["conv_kernel"], config["conv_stride"], strict=True):
            window_samples += (kernel_size - 1) * hop_samples
            hop_samples *= stride
        return cls(max(window_samples, cls.window_samples), hop_samples)

    def compute_min_samples(self, text: str) -> int:
        """Return the samples needed for one frame per character and a blank between repeated characters.

        The minimum is two frames, which feature normalization requires.
        """
        frame_count = max(2, len(text) + sum(previous == current for previous, current in pairwise(text)))
        return self.window_samples + (frame_count - 1) * self.hop_samples

    def get_rejection_reason(self, utterance: Utterance) -> str:
        has_enough_frames = self.compute_min_samples(utterance.text) <= round(utterance.duration * SAMPLE_RATE)
        return "" if has_enough_frames else "more characters than frames"
