"""Turn VAD output into speech segments, and split long audio at its minimum energy.

Decoding imports this module, so it must not import `av`. `segmenter.py` applies it to a recording's file.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from storian.audio.constants import MAX_TRAINING_SECONDS, SAMPLE_RATE, SampleSpan, Waveform
from storian.audio.vad import FRAME_SAMPLES, FRAME_SECONDS, VadOutput

FrameSpan = tuple[int, int]  # start and exclusive end, in VAD frames

# Hysteresis: a region is speech while its probability exceeds the low threshold, if it ever exceeds the high one.
VAD_LOW_THRESHOLD, VAD_HIGH_THRESHOLD = 0.2, 0.6
# Music exceeds both briefly at the onset of a note, so the audio between two long pauses also needs confident frames.
VAD_CONFIDENT_THRESHOLD, MIN_CONFIDENT_FRAMES = 0.9, 4
# For a span that a person has marked. It is low, so that little more than silence is rejected.
VAD_PREDEFINED_SPAN_THRESHOLD = VAD_LOW_THRESHOLD / 2

MIN_SEGMENT_SECONDS, SEGMENT_PADDING_SECONDS = 0.15, 0.15
# A long pause always ends a segment. A shorter one ends only a segment that exceeds the median by this ratio.
LONG_PAUSE_SECONDS, PAUSE_SPLIT_RATIO = 0.5, 1.5
# The lower bound gives whole words to a model that was trained on single words. The upper one leaves time for padding.
MAX_SEGMENT_SECONDS_RANGE = (3.0, MAX_TRAINING_SECONDS - 1)
# The windows over which energy is summed to find a split point.
SEGMENT_ENERGY_WINDOW_SECONDS, WAVEFORM_ENERGY_WINDOW_SAMPLES = 0.1, SAMPLE_RATE // 5


@dataclass(frozen=True)
class SegmentDurations:
    """The durations that segments should have: usually those of the model's training utterances."""

    median_seconds: float
    max_seconds: float


def segment_speech(vad_output: VadOutput, durations: SegmentDurations) -> list[SampleSpan]:
    """Return the padded speech segments, in order and without overlap.

    The offsets are multiples of FRAME_SAMPLES, so the last may lie up to one frame past the end of the recording.
    """
    probabilities = vad_output.speech_probabilities
    max_frames = _convert_to_frames(float(np.clip(durations.max_seconds, *MAX_SEGMENT_SECONDS_RANGE)))
    pause_split_frames = min(_convert_to_frames(PAUSE_SPLIT_RATIO * durations.median_seconds), max_frames)
    spans = [
        (start, end)
        for regions in _group_by_long_pauses(_find_speech_regions(probabilities))
        if (probabilities[regions[0][0] : regions[-1][1]] > VAD_CONFIDENT_THRESHOLD).sum() >= MIN_CONFIDENT_FRAMES
        for span in _split_at_pauses(regions, pause_split_frames)
        for start, end in _split_long_span(span, max_frames, vad_output.frame_powers)
        if end - start >= _convert_to_frames(MIN_SEGMENT_SECONDS)
    ]
    return [(start * FRAME_SAMPLES, end * FRAME_SAMPLES) for start, end in _pad_spans(spans, len(probabilities))]


def has_speech(vad_output: VadOutput, span: SampleSpan) -> bool:
    """Return whether a `span` that a person has marked may contain speech."""
    start, end = (round(offset / FRAME_SAMPLES) for offset in span)
    return bool((vad_output.speech_probabilities[start : end + 1] > VAD_PREDEFINED_SPAN_THRESHOLD).any())


def split_at_min_energy(waveform: Waveform, max_samples: int) -> list[SampleSpan]:
    """Return consecutive spans of at most `max_samples` that cover `waveform`, split where its energy is lowest."""
    if len(waveform) <= max_samples:
        return [(0, len(waveform))]
    offsets = _find_min_energy_offsets(
        np.square(waveform, dtype=np.float64),
        max_length=max_samples,
        window_length=WAVEFORM_ENERGY_WINDOW_SAMPLES,
        min_head_length=max_samples // 3 + 1,
        min_tail_length=max_samples // 6,
    )
    return list(pairwise(offsets))


def _split_long_span(span: FrameSpan, max_frames: int, frame_powers: NDArray[np.float32]) -> Iterator[FrameSpan]:
    start, end = span
    offsets = _find_min_energy_offsets(
        frame_powers[start:end],
        max_length=max_frames,
        window_length=_convert_to_frames(SEGMENT_ENERGY_WINDOW_SECONDS),
        min_head_length=max_frames // 3,
        min_tail_length=max_frames // 4,
    )
    return pairwise(start + offset for offset in offsets)


def _find_min_energy_offsets(
    energies: NDArray[np.floating[Any]], max_length: int, window_length: int, min_head_length: int, min_tail_length: int
) -> list[int]:
    """Return the boundaries, from 0 to `len(energies)`, of spans that are at most `max_length` long.

    Each boundary is the centre of the window with the least energy. The window starts at least `min_head_length` after
    the previous boundary, and ends at least `min_tail_length` before the end, so that no span is very short.
    """
    offsets, length = [0], len(energies)
    while length - offsets[-1] > max_length:
        search_start = offsets[-1] + min_head_length
        search_end = min(offsets[-1] + max_length, length - min_tail_length)
        cumulative = np.pad(np.cumsum(energies[search_start:search_end], dtype=np.float64), (1, 0))
        window_start = search_start + int(np.argmin(cumulative[window_length:] - cumulative[:-window_length]))
        offsets.append(window_start + (window_length - 1) // 2)
    return [*offsets, length]


def _convert_to_frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


def _find_speech_regions(probabilities: NDArray[np.float32]) -> list[FrameSpan]:
    edges = np.flatnonzero(np.diff(probabilities > VAD_LOW_THRESHOLD, prepend=False, append=False)).tolist()
    regions = zip(edges[::2], edges[1::2], strict=True)
    return [(start, end) for start, end in regions if probabilities[start:end].max() > VAD_HIGH_THRESHOLD]


def _group_by_long_pauses(regions: list[FrameSpan]) -> list[list[FrameSpan]]:
    groups: list[list[FrameSpan]] = []
    for start, end in regions:
        if not groups or start - groups[-1][-1][1] >= _convert_to_frames(LONG_PAUSE_SECONDS):
            groups.append([])
        groups[-1].append((start, end))
    return groups


def _split_at_pauses(regions: list[FrameSpan], max_frames: int) -> Iterator[FrameSpan]:
    """Split at the longest pause until each span is at most `max_frames` long or has no pause."""
    stack = [regions]
    while stack:
        group = stack.pop()
        start, end = group[0][0], group[-1][1]
        if len(group) == 1 or end - start <= max_frames:
            yield start, end
        else:
            index = _find_longest_pause(group)
            stack += [group[index:], group[:index]]


def _find_longest_pause(regions: list[FrameSpan]) -> int:
    """Return the index of the region after the longest pause. A tie goes to the pause nearest to the middle."""
    return max(
        range(1, len(regions)),
        key=lambda index: (regions[index][0] - regions[index - 1][1], -abs(2 * index - len(regions))),
    )


def _pad_spans(spans: list[FrameSpan], frame_count: int) -> list[FrameSpan]:
    """Extend each span on both sides, at most to the midpoint between it and its neighbour."""
    midpoints = ((previous[1] + following[0]) // 2 for previous, following in pairwise(spans))
    padding = _convert_to_frames(SEGMENT_PADDING_SECONDS)
    return [
        (max(start - padding, min_start), min(end + padding, max_end))
        for (start, end), (min_start, max_end) in zip(spans, pairwise([0, *midpoints, frame_count]), strict=False)
    ]
