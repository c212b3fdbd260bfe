"""Decoded samples in a temporary file, so that memory does not grow with a recording's duration."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from storian.audio.constants import SAMPLE_RATE, Waveform, convert_pcm_to_waveform


@dataclass(frozen=True)
class AudioBuffer:
    """One recording at 16 kHz mono, as int16 or float32. Several buffers can share one `file`."""

    file: IO[bytes]
    offset: int  # in bytes
    sample_count: int
    dtype: np.dtype[Any]

    @property
    def duration(self) -> float:
        return self.sample_count / SAMPLE_RATE

    def read_samples(self, start: int, end: int | None) -> NDArray[Any]:
        """Return the samples in their stored type. An `end` of None is the end of the recording."""
        end = self.sample_count if end is None else min(end, self.sample_count)
        self.file.seek(self.offset + start * self.dtype.itemsize)
        return np.frombuffer(self.file.read(max(end - start, 0) * self.dtype.itemsize), self.dtype)

    def read_waveform(self, start: int, end: int) -> Waveform:
        """Return the samples as float32, with full scale 1."""
        samples = self.read_samples(start, end)
        return convert_pcm_to_waveform(samples) if self.dtype.kind == "i" else samples

    def iter_waveforms(self, chunk_length: int) -> Iterator[Waveform]:
        for start in range(0, self.sample_count, chunk_length):
            yield self.read_waveform(start, start + chunk_length)
