"""Which frames of Whisper's 30 s window the encoder computes, and how many frames each represents."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

SAMPLES_PER_FRAME = 320
MARGIN_FRAMES = 10  # silent frames kept after the speech
TAIL_FRAMES = 4  # the window's last frames, which the convolutions' padding makes different from other silent frames
SILENCE_BIN_COUNT = 16
BIN_WIDTH_EXPONENT = 1.5  # above 1, the bins become wider toward the end of the window
# A CPU compiles a kernel for each length, so lengths are rounded up with padding frames whose count is 0.
FRAME_COUNT_MULTIPLE = 16


@dataclass(frozen=True)
class EncoderWindow:
    positions: NDArray[np.int64]  # of the computed frames, in the full window
    counts: NDArray[np.int64]  # how many frames of the full window each represents


def count_speech_frames(sample_count: int) -> int:
    return -(-sample_count // SAMPLES_PER_FRAME)


@cache
def build_window(speech_frames: int, total_frames: int, window_type: str) -> EncoderWindow:
    """Return all `total_frames` for the "padded" window. The "short" one has one frame for each bin of silence.

    Adding log(count) to such a frame's attention score gives it the weight of its whole bin.
    """
    kept_frames = speech_frames + MARGIN_FRAMES
    silent_frames = total_frames - TAIL_FRAMES - kept_frames
    if window_type == "padded" or silent_frames <= SILENCE_BIN_COUNT:
        return EncoderWindow(np.arange(total_frames), np.ones(total_frames, np.int64))
    edge_fractions = np.linspace(0, 1, SILENCE_BIN_COUNT + 1) ** BIN_WIDTH_EXPONENT
    bin_edges = np.unique(kept_frames + np.round(silent_frames * edge_fractions).astype(np.int64))
    bin_centers = (bin_edges[:-1] + bin_edges[1:]) // 2
    padding = np.zeros(-(kept_frames + len(bin_centers) + TAIL_FRAMES) % FRAME_COUNT_MULTIPLE, np.int64)
    positions = [np.arange(kept_frames), padding, bin_centers, np.arange(total_frames - TAIL_FRAMES, total_frames)]
    counts = [np.ones(kept_frames, np.int64), padding, np.diff(bin_edges), np.ones(TAIL_FRAMES, np.int64)]
    return EncoderWindow(np.concatenate(positions), np.concatenate(counts))
