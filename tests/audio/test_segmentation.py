import tempfile
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storian.audio.segmentation import SegmentDurations, segment_speech, split_at_min_energy
from storian.audio.segmenter import segment_recording
from storian.audio.vad import FRAME_SAMPLES, VadOutput
from tests.support.audio_files import decode_file, generate_music, load_speech, write_audio
from tests.support.samples import generate_noise

DURATIONS = SegmentDurations(median_seconds=3, max_seconds=6)


def segment_frames(probabilities, frame_powers=None, durations=DURATIONS):
    """Return the segments in frames."""
    probabilities = np.asarray(probabilities, np.float32)
    vad_output = VadOutput(probabilities, np.ones_like(probabilities) if frame_powers is None else frame_powers)
    return [(start / FRAME_SAMPLES, end / FRAME_SAMPLES) for start, end in segment_speech(vad_output, durations)]


@given(
    speech_and_pause_lengths=st.lists(st.tuples(st.integers(1, 1500), st.integers(1, 40)), max_size=8),
    durations=st.builds(SegmentDurations, st.floats(0.5, 10), st.floats(1, 40)),
)
def test_segments_are_disjoint_fit_the_window_and_cover_all_clear_speech(speech_and_pause_lengths, durations):
    probabilities = [value for speech, pause in speech_and_pause_lengths for value in [1.0] * speech + [0.0] * pause]
    segments = segment_frames(probabilities, np.random.default_rng(0).random(len(probabilities), np.float32), durations)
    assert all(previous[1] <= following[0] for previous, following in pairwise(segments))
    assert all(0 <= start < end <= len(probabilities) for start, end in segments)
    assert all((end - start) * FRAME_SAMPLES <= 30 * 16000 for start, end in segments)
    covered_frames, offset = {frame for start, end in segments for frame in range(int(start), int(end))}, 0
    for speech_length, pause_length in speech_and_pause_lengths:
        assert speech_length < 10 or covered_frames >= set(range(offset, offset + speech_length))
        offset += speech_length + pause_length


def test_long_speech_without_a_pause_is_split_at_its_minimum_energy():
    frame_powers = np.ones(300, np.float32)
    frame_powers[140:143] = 0.1
    assert segment_frames(np.ones(300), frame_powers) == [(0, 141), (141, 300)]


def test_long_speech_is_split_at_its_longest_pause():
    probabilities = np.ones(180)
    probabilities[40:44] = probabilities[100:108] = 0
    assert segment_frames(probabilities) == [(0, 104), (104, 180)]


@given(sample_count=st.integers(0, 200_000), max_samples=st.integers(16_000, 64_000))
def test_split_at_min_energy_tiles_the_waveform_with_no_very_short_span(sample_count, max_samples):
    spans = split_at_min_energy(generate_noise(sample_count / 16000), max_samples)
    assert [start for start, _ in spans] + [sample_count] == [0] + [end for _, end in spans]
    assert all(min(sample_count, max_samples // 6) <= end - start <= max_samples for start, end in spans)


def test_split_at_min_energy_splits_in_the_middle_of_a_pause():
    waveform = generate_noise(5)
    waveform[30_000:33_200] = 0
    assert split_at_min_energy(waveform, 64_000) == [(0, 31_599), (31_599, 80_000)]


def test_clips_of_a_recording_load_their_span_of_its_samples():
    speech = load_speech()[:-37]  # not a whole number of frames
    samples, _ = decode_file(path := write_audio("a.wav", speech))
    with tempfile.TemporaryFile() as buffer_file:
        clips = segment_recording(path, buffer_file, DURATIONS).clips
        assert len(clips) > 1 and clips[-1].end_sample <= len(samples)
        assert sum(np.square(clip.load()).sum() for clip in clips) == pytest.approx(np.square(speech).sum(), rel=0.02)
        for clip in clips:
            assert clip.num_samples == len(clip.load())
            np.testing.assert_array_equal(clip.load() * 32768, samples[clip.start_sample : clip.end_sample])


def test_silence_noise_and_music_have_no_clips():
    path = write_audio("a.wav", np.concatenate([np.zeros(80_000), generate_noise(5), generate_music(20)]))
    with tempfile.TemporaryFile() as buffer_file:
        assert segment_recording(path, buffer_file, DURATIONS).clips == []


def test_a_predefined_span_is_speech_only_if_it_has_speech_within_the_recording():
    path = write_audio("a.wav", np.pad(load_speech(4), (64_000, 0)))
    expected = {
        (0, 32_000): False,
        (64_000, 112_000): True,
        (80_000, 200_000): True,
        (130_000, 140_000): False,
        (-100, 112_000): False,
        (96_000, 96_000): False,
    }
    with tempfile.TemporaryFile() as buffer_file:
        clips = segment_recording(path, buffer_file, DURATIONS, predefined_spans=list(expected)).clips
        assert {(clip.start_sample, clip.end_sample): clip.is_speech for clip in clips} == expected
        assert clips[2].num_samples == len(clips[2].load()) == 48_000
