"""The packed Whisper implementation, compared with transformers' on the real whisper-tiny."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from storian.errors import StorianError
from storian.models.alphabet import Alphabet
from storian.models.factory import load_recognizer
from storian.models.recognizer import Example
from storian.models.whisper import packing
from storian.models.whisper.ctc_head import MARGIN_FRAMES, CtcHead
from storian.models.whisper.window import build_window
from tests.support.samples import generate_noise, read_sample_corpus
from tests.support.speech_examples import DEMO_ARCHIVE, load_waveform


@pytest.fixture(scope="module")
def batch():
    english, french = (read_sample_corpus(DEMO_ARCHIVE / name).utterances for name in ("synthetic-en", "synthetic-fr"))
    return [
        Example(load_waveform(utterance.path), utterance.text, utterance.id[:2])
        for utterance in (*english[:2], french[3])
    ]


@pytest.fixture(scope="module")
def reference_model(whisper_tiny):
    return WhisperForConditionalGeneration.from_pretrained(whisper_tiny)


@pytest.fixture(scope="module")
def processor(whisper_tiny):
    return WhisperProcessor.from_pretrained(whisper_tiny)


def compute_reference_features(processor, batch):
    waveforms = [example.samples for example in batch]
    return processor.feature_extractor(waveforms, sampling_rate=16000, return_tensors="pt").input_features


def build_reference_labels(processor, batch):
    labels = []
    for example in batch:
        processor.tokenizer.set_prefix_tokens(language=example.tag, task="transcribe")
        labels.append(torch.tensor(processor.tokenizer(f" {example.text}").input_ids[1:]))
    return pad_sequence(labels, batch_first=True, padding_value=-100)


@pytest.mark.slow
def test_padded_window_loss_and_gradients_match_transformers(whisper_tiny, reference_model, processor, batch):
    batch = [*batch[1:], Example(generate_noise(30), "a clip that fills the window", "mi")]
    features, labels = compute_reference_features(processor, batch), build_reference_labels(processor, batch)
    expected_loss = reference_model(input_features=features, labels=labels).loss
    recognizer = load_recognizer(whisper_tiny, window="padded", precision="fp32")
    loss = recognizer.loss(batch) / sum(map(recognizer.count_targets, batch))
    assert loss.item() == pytest.approx(expected_loss.item(), abs=1e-4)
    expected_loss.backward()
    loss.backward()
    for name, weight in recognizer.weights().items():
        if weight.requires_grad:
            expected_gradient = reference_model.get_parameter(name).grad
            assert (weight.grad.cpu() - expected_gradient).norm() <= 5e-3 * expected_gradient.norm(), name


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "fr", None])
def test_padded_window_greedy_text_matches_transformers(whisper_tiny, reference_model, processor, batch, language):
    features = compute_reference_features(processor, batch)
    tokens = reference_model.generate(features, language=language, task="transcribe", max_new_tokens=60)
    expected_texts = [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]
    recognizer = load_recognizer(whisper_tiny, precision="fp32")
    hypotheses = recognizer.transcribe([example.samples for example in batch], language)
    assert any(not hypothesis.hit_length_limit for hypothesis in hypotheses)
    for hypothesis, expected in zip(hypotheses, expected_texts, strict=True):
        assert expected.startswith(hypothesis.text) if hypothesis.hit_length_limit else expected == hypothesis.text


@pytest.mark.slow
def test_short_window_encoder_states_approximate_padded_window(whisper_tiny, batch):
    short_states, padded_states = (
        load_recognizer(whisper_tiny, window=window).compute_hidden_states(batch[0])["encoder"]
        for window in ("short", "padded")
    )
    assert torch.cosine_similarity(short_states, padded_states, dim=-1).mean(-1).min() > 0.95


@given(st.integers(1, 1500))
def test_short_window_represents_every_frame(speech_frames):
    window = build_window(speech_frames, 1500, "short")
    assert window.counts.sum() == 1500
    assert len(window.positions) <= speech_frames + 45
    positions, counts = window.positions[window.counts > 0], window.counts[window.counts > 0]
    assert len(positions) <= speech_frames + 30
    assert list(window.positions[:speech_frames]) == list(range(speech_frames))
    # Each frame is at the center of the bin that it represents.
    assert np.abs(np.cumsum(counts) - counts / 2 - positions).max() <= 0.5


def test_window_padding_frames_do_not_change_loss(whisper_tiny, batch, monkeypatch):
    recognizer = load_recognizer(whisper_tiny, window="short", precision="fp32")
    with torch.no_grad():
        loss_with_padding = recognizer.loss(batch).item()
        monkeypatch.setattr("storian.models.whisper.window.FRAME_COUNT_MULTIPLE", 1)
        monkeypatch.setattr("storian.models.whisper.encoder.build_window", build_window.__wrapped__)
        assert recognizer.loss(batch).item() == pytest.approx(loss_with_padding, rel=1e-5)


@pytest.mark.slow
def test_bf16_loss_and_gradients_approximate_fp32(whisper_tiny, batch):
    losses, gradients = {}, {}
    for precision in ("fp32", "bf16"):
        recognizer = load_recognizer(whisper_tiny, window="short", precision=precision)
        (loss := recognizer.loss(batch)).backward()
        losses[precision] = loss.item()
        trainable_weights = (weight for weight in recognizer.weights().values() if weight.requires_grad)
        gradients[precision] = torch.cat([weight.grad.flatten() for weight in trainable_weights]).double()
    assert losses["bf16"] == pytest.approx(losses["fp32"], rel=0.02)
    assert torch.cosine_similarity(gradients["bf16"], gradients["fp32"], dim=0) > 0.98


@pytest.mark.parametrize("window", ["short", "padded"])
@pytest.mark.parametrize("unpadded_device_types", [{"cpu", "cuda"}, set()], ids=["unpadded", "padded batch"])
def test_loss_and_text_do_not_depend_on_batch_composition(random_whisper, monkeypatch, window, unpadded_device_types):
    recognizer = load_recognizer(random_whisper, window=window, precision="fp32")
    batch = [
        Example(generate_noise(duration, index, 10.0**-index), "ab " * (index + 1), "mi")
        for index, duration in enumerate([0.3, 2.5, 0.01, 1.1])
    ]
    expected_loss = sum(recognizer.loss([example]).item() for example in batch)
    expected_hypotheses = [recognizer.transcribe([example.samples], "mi")[0] for example in batch]
    monkeypatch.setattr(packing, "UNPADDED_DEVICE_TYPES", unpadded_device_types)
    assert recognizer.loss(batch).item() == pytest.approx(expected_loss, rel=1e-5)
    hypotheses = recognizer.transcribe([example.samples for example in batch], "mi")
    for hypothesis, expected in zip(hypotheses, expected_hypotheses, strict=True):
        assert hypothesis.text == expected.text
        assert hypothesis.confidence == pytest.approx(expected.confidence, rel=1e-3)


def test_text_without_end_token_is_truncated_in_proportion_to_duration(whisper_tiny):
    recognizer = load_recognizer(whisper_tiny, window="short")
    config = recognizer.network.generation_config
    config.suppress_tokens = [*config.suppress_tokens, recognizer.tokenizer.end_token_id]
    short, long = recognizer.transcribe([generate_noise(1), generate_noise(4)], "en")
    assert short.hit_length_limit and long.hit_length_limit
    assert len(short.text) < 60 < len(long.text) < 150


def test_emissions_require_a_ctc_head(random_whisper):
    with pytest.raises(StorianError, match="no CTC head"):
        load_recognizer(random_whisper).compute_emissions([generate_noise(1)])


def test_ctc_head_emissions_cover_the_clip_and_give_the_ctc_greedy_text(random_whisper):
    recognizer = load_recognizer(random_whisper, window="short", precision="fp32")
    torch.manual_seed(0)
    recognizer.ctc_head = CtcHead(16, Alphabet("abc")).to(recognizer.network.device)
    recognizer.search = recognizer.decode_ctc_greedy
    durations = [0.5, 2.0]
    clips = [generate_noise(duration) for duration in durations]
    all_emissions, hypotheses = recognizer.compute_emissions(clips), recognizer.transcribe(clips, "mi")
    for duration, emissions, hypothesis in zip(durations, all_emissions, hypotheses, strict=True):
        assert (len(emissions.logprobs) - MARGIN_FRAMES) * emissions.frame_seconds == pytest.approx(duration)
        assert emissions.alphabet.symbols == ["", " ", "a", "b", "c"]
        assert emissions.logprobs.exp().sum(-1).tolist() == pytest.approx([1] * len(emissions.logprobs), abs=1e-5)
        assert hypothesis.text and emissions.decode_greedy() == hypothesis.text


def test_ctc_head_copies_the_parent_rows_of_shared_characters():
    parent, head = CtcHead(4, Alphabet("bd")), CtcHead(4, Alphabet("abcd"))
    head.copy_parent_weights(parent)
    assert torch.equal(head.hidden.weight, parent.hidden.weight)
    assert torch.equal(head.output.weight[head.alphabet.encode(" bd")], parent.output.weight[1:])


def test_ctc_head_keeps_its_stored_tensor_names():
    assert list(CtcHead(4, Alphabet("a")).state_dict()) == [
        "hidden.weight",
        "hidden.bias",
        "output.weight",
        "output.bias",
    ]
