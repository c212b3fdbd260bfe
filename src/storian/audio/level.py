"""Measure the level of a recording's speech, and choose a gain if a model would not recognise it at that level."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from storian.audio.buffer import AudioBuffer
from storian.audio.constants import PcmSamples, Waveform
from storian.audio.vad import CHUNK_SAMPLES, FRAME_SAMPLES, detect_speech_frames

# Levels are RMS in dBFS. The speech level is the 90th percentile of the speech frames.
TARGET_SPEECH_DBFS = -18.0
# Gain also restores resolution if the source has more than 16 bits, so such a source is corrected sooner.
MIN_SPEECH_DBFS, MIN_HIGH_RESOLUTION_SPEECH_DBFS = -48.0, -40.0
MAX_FRAME_DBFS = -10.0  # after gain, for the loudest 1 % of speech frames
# Lossy decoders overshoot full scale a little.
MAX_PEAK, MAX_CLIPPED_SHARE = 1.5, 0.005
MAX_DC_OFFSET = 0.05
MAX_TONE_VARIATION = 0.03  # of a steady tone's power, from one frame to the next
MAX_SAMPLED_CHUNKS = 40
FRAMES_PER_CHUNK = CHUNK_SAMPLES // FRAME_SAMPLES


@dataclass(frozen=True)
class LevelCorrection:
    gain_db: int = 0
    dc_offset: float = 0.0

    def apply_to(self, samples: Waveform) -> PcmSamples:
        scaled = (samples - self.dc_offset) * (32768 * 10 ** (self.gain_db / 20))
        return np.clip(np.rint(scaled), -32768, 32767).astype(np.int16)


def select_level_correction(samples: AudioBuffer, is_high_resolution: bool) -> LevelCorrection | None:
    """Return None if the level needs no correction."""
    if samples.sample_count < FRAME_SAMPLES:
        return None
    means, variances, peaks = np.hstack(list(map(_measure_frames, samples.iter_waveforms(CHUNK_SAMPLES))))
    dc_offset = float(np.median(means))
    powers = variances + (means - dc_offset) ** 2
    if not (has_signal := variances > 0).any():
        return None
    min_level = MIN_HIGH_RESOLUTION_SPEECH_DBFS if is_high_resolution else MIN_SPEECH_DBFS
    is_varying = np.abs(np.diff(variances, prepend=0)) > MAX_TONE_VARIATION * variances
    level, gain_db = _convert_to_db(np.quantile(powers[has_signal & is_varying], 0.75)), 0
    if level < min_level or peaks.max() > MAX_PEAK:
        # Pauses, clicks and test tones say nothing about the speech. Without speech, all the signal counts.
        if not (is_speech := _sample_speech_frames(samples, powers)).any():
            is_speech = has_signal & (powers >= np.quantile(powers[has_signal], 0.99) / 1000)
        level, loudest_level = map(_convert_to_db, np.quantile(powers[is_speech], [0.9, 0.99]))
        if level < min_level or np.mean(peaks[is_speech] > MAX_PEAK) > MAX_CLIPPED_SHARE:
            gain_db = round(min(TARGET_SPEECH_DBFS - level, MAX_FRAME_DBFS - loudest_level))
    is_offset_constant = abs(dc_offset) > 3 * means.std()
    if gain_db or (is_offset_constant and abs(dc_offset) > min(MAX_DC_OFFSET, 10 ** (level / 20))):
        return LevelCorrection(gain_db, dc_offset)
    return None


def _convert_to_db(power: float) -> float:
    return 10 * math.log10(max(power, 1e-30))


def _measure_frames(chunk: Waveform) -> NDArray[np.float32]:
    """Return the mean, the variance and the peak of each whole frame, with shape (3, frames)."""
    frames = chunk[: len(chunk) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    means = frames.mean(1)
    centred = frames - means[:, None]
    return np.array([means, np.einsum("fs,fs->f", centred, centred) / FRAME_SAMPLES, np.abs(frames).max(1)])


def _sample_speech_frames(samples: AudioBuffer, powers: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Detect speech in the loudest chunks and in evenly spaced ones, so that the cost is bounded."""
    chunk_powers = np.add.reduceat(powers, np.arange(0, len(powers), FRAMES_PER_CHUNK))
    loudest = np.argsort(chunk_powers, kind="stable")[-MAX_SAMPLED_CHUNKS // 2 :]
    spaced = np.linspace(0, len(chunk_powers) - 1, MAX_SAMPLED_CHUNKS // 2).astype(int)
    is_speech = np.zeros(len(powers), bool)
    for index in np.union1d(loudest, spaced).tolist():
        frames = slice(index * FRAMES_PER_CHUNK, (index + 1) * FRAMES_PER_CHUNK)
        is_speech[frames] = detect_speech_frames(
            samples.read_waveform(index * CHUNK_SAMPLES, (index + 1) * CHUNK_SAMPLES)
        )
    return is_speech
