"""Count the seconds of speech in each channel or stream of a recording, to select which ones to read."""

from collections.abc import Iterable

import av
import numpy as np
from numpy.typing import NDArray

from storian.audio.constants import SAMPLE_RATE
from storian.audio.stream import MonoResampler, convert_to_float
from storian.audio.vad import CHUNK_SAMPLES, FRAME_SAMPLES, detect_speech_frames


class SpeechCounter:
    """Counts the seconds of speech in one channel."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.has_signal = False
        self._resampler = MonoResampler("flt")
        self._chunks: list[NDArray[np.float32]] = []

    def add_samples(self, samples: NDArray[np.float32], sample_rate: int) -> None:
        if samples.min() < samples.max():
            self.has_signal = True
            self._chunks += self._resampler.resample_array(samples, sample_rate)
        if sum(map(len, self._chunks)) >= CHUNK_SAMPLES:
            self.flush()

    def flush(self) -> None:
        if self._chunks:
            self.seconds += int(detect_speech_frames(np.concatenate(self._chunks)).sum()) * FRAME_SAMPLES / SAMPLE_RATE
            self._chunks = []


def count_channel_speech(
    blocks: Iterable[av.AudioFrame], channels: list[int], sufficient_seconds: float
) -> NDArray[np.float64]:
    """Return the seconds of speech in each of `channels`. Counting stops at `sufficient_seconds`."""
    counters = {channel: SpeechCounter() for channel in channels}
    for block in blocks:
        samples = convert_to_float(block)
        for channel, counter in counters.items():
            if counter.seconds < sufficient_seconds:
                counter.add_samples(samples[channel], block.sample_rate)
        if all(counter.seconds >= sufficient_seconds for counter in counters.values()):
            break
    for counter in counters.values():
        counter.flush()
    return np.array([counter.seconds for counter in counters.values()])


def count_stream_speech(blocks: Iterable[av.AudioFrame], sufficient_seconds: float) -> tuple[float, bool]:
    """Return the most seconds of speech in any one channel, and whether any channel is not digital silence."""
    counters: list[SpeechCounter] = []
    for block in blocks:
        counters += [SpeechCounter() for _ in range(len(counters), block.layout.nb_channels)]
        for counter, samples in zip(counters, convert_to_float(block), strict=False):
            counter.add_samples(samples, block.sample_rate)
        if any(counter.seconds >= sufficient_seconds for counter in counters):
            break
    for counter in counters:
        counter.flush()
    return max((counter.seconds for counter in counters), default=0.0), any(counter.has_signal for counter in counters)
