"""Background noise for augmentation, extracted from the training recordings."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from storian.audio.constants import SAMPLE_RATE, Waveform
from storian.audio.table import AudioTable

# A louder segment is speech, and a quieter one was silenced in an audio editor.
NOISE_BELOW_SPEECH_RANGE_DB = (15, 45)
GAP_MARGIN_SAMPLES = SAMPLE_RATE // 20  # the edges of a gap contain the adjacent speech
MIN_SEGMENT_SAMPLES = SAMPLE_RATE // 10
MIN_PAUSE_TOTAL_SAMPLES = 5 * SAMPLE_RATE
MAX_TOTAL_SAMPLES = 120 * SAMPLE_RATE


class NoiseSource(StrEnum):
    """Where the noise was extracted from. The values are stored in run.json."""

    NONE = "none"
    PAUSES = "pauses"
    QUIETEST_WINDOWS = "quietest stretches"


@dataclass(frozen=True)
class NoiseBank:
    source: NoiseSource
    segments: list[Waveform]  # each normalized to unit power


def compute_rms(waveform: Waveform) -> float:
    return float(np.sqrt(np.mean(np.square(waveform, dtype=np.float64))))


def build_noise_bank(audio_table: AudioTable, utterance_ids: list[str]) -> NoiseBank:
    """Collect the pauses after the utterances and, if they are too short in total, each utterance's quietest window."""
    segments: list[Waveform] = []
    sample_count = 0
    extractors = {NoiseSource.PAUSES: _extract_pause, NoiseSource.QUIETEST_WINDOWS: _extract_quietest_window}
    for source, extract_segment in extractors.items():
        for utterance_id in utterance_ids:
            if sample_count >= MAX_TOTAL_SAMPLES:
                break
            if (segment := extract_segment(audio_table, utterance_id)) is not None:
                segments.append(segment / np.float32(compute_rms(segment)))
                sample_count += len(segment)
        if sample_count >= MIN_PAUSE_TOTAL_SAMPLES:
            return NoiseBank(source, segments)
    return NoiseBank(NoiseSource.QUIETEST_WINDOWS if segments else NoiseSource.NONE, segments)


def _is_background_noise(segment: Waveform, speech_rms: float) -> bool:
    max_rms, min_rms = (speech_rms * 10 ** (-decibels / 20) for decibels in NOISE_BELOW_SPEECH_RANGE_DB)
    return min_rms <= compute_rms(segment) <= max_rms


def _extract_pause(audio_table: AudioTable, utterance_id: str) -> Waveform | None:
    gap = audio_table.read_following_pause(utterance_id)[GAP_MARGIN_SAMPLES:-GAP_MARGIN_SAMPLES]
    if len(gap) < MIN_SEGMENT_SAMPLES:
        return None
    return gap if _is_background_noise(gap, compute_rms(audio_table.read_waveform(utterance_id))) else None


def _extract_quietest_window(audio_table: AudioTable, utterance_id: str) -> Waveform | None:
    waveform = audio_table.read_waveform(utterance_id)
    windows = waveform[: len(waveform) // MIN_SEGMENT_SAMPLES * MIN_SEGMENT_SAMPLES].reshape(-1, MIN_SEGMENT_SAMPLES)
    speech_rms = compute_rms(waveform)
    noise_windows = (window for window in windows if _is_background_noise(window, speech_rms))
    return min(noise_windows, key=compute_rms, default=None)
