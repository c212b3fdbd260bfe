"""The sample rate and array types of decoded audio. Model code imports this module, so it must not import `av`."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
# Whisper's input window. It applies to every model family, so that all methods train on the same utterances.
MAX_TRAINING_SECONDS = 30.0

Waveform = NDArray[np.float32]  # mono at SAMPLE_RATE, with full scale 1
PcmSamples = NDArray[np.int16]  # mono at SAMPLE_RATE
SampleSpan = tuple[int, int]  # start and exclusive end, in samples


def convert_pcm_to_waveform(samples: PcmSamples) -> Waveform:
    return np.multiply(samples, 1 / 32768, dtype=np.float32)


def convert_waveform_to_pcm(waveform: Waveform) -> PcmSamples:
    """Round `waveform` to int16, and clip it at full scale. This inverts `convert_pcm_to_waveform` exactly."""
    return np.clip(np.rint(waveform * 32768), -32768, 32767).astype(np.int16)
