from dataclasses import dataclass, field
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storian.decoding.batching import MIXED_ROUTE, InMemoryClip, decode_clips, decode_utterances
from storian.models.device import get_device
from storian.models.factory import load_recognizer
from storian.models.memory import get_memory_budget
from storian.models.recognizer import Hypothesis
from tests.support.samples import generate_noise, make_utterance
from tests.support.speech_examples import load_english_waveform

MAX_CLIP_SAMPLES = 30 * 16000


@dataclass
class LengthDecoder:
    """Transcribes a clip as its sample count. The memory budget holds `budget_samples` samples."""

    budget_samples: int
    batches: list = field(default_factory=list)
    max_clip_seconds = 30

    def estimate_decoding_bytes(self, sample_count):
        return get_memory_budget(get_device()) // self.budget_samples * sample_count

    def transcribe(self, clips, tag):
        self.batches.append(clips)
        return [Hypothesis(str(len(clip)), 1, tag) for clip in clips]


@given(st.lists(st.one_of(st.integers(0, 2 * 16000), st.integers(0, 29 * 16000)), max_size=300))
def test_padded_batches_fit_the_budget_and_results_keep_the_input_order(sample_counts):
    decoder = LengthDecoder(4 * MAX_CLIP_SAMPLES)
    hypotheses = decode_clips(decoder, [InMemoryClip(np.empty(count)) for count in sample_counts], "mi")
    assert [int(hypothesis.text) for hypothesis in hypotheses] == sample_counts
    assert all(len(batch) * max(map(len, batch)) <= 4.01 * MAX_CLIP_SAMPLES for batch in decoder.batches)


def test_each_clip_is_loaded_once_just_before_its_batch():
    events = []

    def create_clip(sample_count):
        def load():
            events.append(f"load {sample_count}")
            return np.empty(sample_count)

        return SimpleNamespace(num_samples=sample_count, load=load)

    clips = list(map(create_clip, [300, 500, 400]))
    decode_clips(LengthDecoder(1000), clips, "mi", advance=lambda count: events.append(f"advance {count}"))
    assert events == ["load 500", "load 400", "advance 2", "load 300", "advance 1"]


def test_utterance_batches_do_not_depend_on_the_input_order():
    waveforms = {name: np.full(16000, index, np.float32) for index, name in enumerate("abc")}
    waveforms["d"] = np.full(8000, 3, np.float32)
    audio_table = SimpleNamespace(read_waveform=waveforms.__getitem__)
    for order in ("abcd", "cdba"):
        decoder = LengthDecoder(32000)
        utterances = [make_utterance(name, duration=len(waveforms[name]) / 16000) for name in order]
        hypotheses = decode_utterances(decoder, utterances, audio_table, "mi")
        assert [int(hypothesis.text) for hypothesis in hypotheses] == [len(waveforms[name]) for name in order]
        assert [[clip[0] for clip in batch] for batch in decoder.batches] == [[0, 1], [2, 3]]


def test_long_clip_keeps_the_offsets_and_hypotheses_of_its_pieces():
    waveform, decoder = generate_noise(70), LengthDecoder(MAX_CLIP_SAMPLES)
    waveform[25 * 16000 : 26 * 16000] = waveform[50 * 16000 : 51 * 16000] = 0
    long, short = decode_clips(decoder, [InMemoryClip(waveform), InMemoryClip(waveform[:100])], "mi")
    assert [(piece.start, piece.end) for piece in short.pieces] == [(0, 100)]
    assert [piece.start // 16000 for piece in long.pieces] == [0, 25, 50]
    assert all(previous.end == piece.start for previous, piece in pairwise(long.pieces))
    assert long.pieces[-1].end == len(waveform)
    assert [int(piece.hypothesis.text) for piece in long.pieces] == [piece.end - piece.start for piece in long.pieces]
    assert long.text == " ".join(piece.hypothesis.text for piece in long.pieces)


@pytest.mark.parametrize(("routes", "expected_route"), [((2, 2), 2), ((0, 1), MIXED_ROUTE), ((None, None), None)])
def test_piece_hypotheses_are_joined(routes, expected_route):
    decoder = LengthDecoder(4 * MAX_CLIP_SAMPLES)
    piece_hypotheses = [Hypothesis("", 0.25, "en", False, routes[0]), Hypothesis("b", 0.75, "fr", True, routes[1])]
    decoder.transcribe = lambda clips, tag: piece_hypotheses
    (hypothesis,) = decode_clips(decoder, [InMemoryClip(generate_noise(35))], None)
    stored = hypothesis.to_json()
    assert stored == {"text": "b", "confidence": 0.5, "tag": "en", "looped": True, "route": expected_route}
    assert Hypothesis.from_json(stored) == Hypothesis("b", 0.5, "en", True, expected_route)


@pytest.mark.slow
def test_whisper_transcribes_both_ends_of_a_long_clip(whisper_tiny):
    pause = [generate_noise(25, level=0.002), np.zeros(8000, np.float32), generate_noise(4, level=0.002)]
    waveform = np.concatenate([load_english_waveform(0), *pause, load_english_waveform(1)])
    (hypothesis,) = decode_clips(load_recognizer(whisper_tiny), [InMemoryClip(waveform)], "en")
    assert "rain" in hypothesis.text and "box" in hypothesis.text
