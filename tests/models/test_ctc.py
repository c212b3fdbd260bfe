import numpy as np
import pytest
import scipy.fft
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers import AutoFeatureExtractor, AutoModel, AutoModelForCTC, AutoTokenizer, HubertConfig, audio_utils

from storian.config.sections import TrainingConfig
from storian.errors import StorianError
from storian.models.alphabet import BLANK_ID, Alphabet
from storian.models.ctc.encoder import run_from_layer, run_until_layer
from storian.models.ctc.frame_rate import FrameGeometry
from storian.models.ctc.lstm import HIDDEN_SIZE, INPUT_SIZE, LAYER_COUNT, BidirectionalLstm
from storian.models.ctc.mfcc import compute_mfcc
from storian.models.factory import load_recognizer
from storian.models.hub import resolve_model_directory
from storian.models.recognizer import Example
from storian.training.method import Method
from storian.training.train_step import TrainStep
from tests.support.samples import generate_noise, make_utterance

BATCH = [
    Example(generate_noise(0.9 + index / 17, index), text, "") for index, text in enumerate(["ɯa:", "aɯ ta tta", "tɯ"])
]
CLIPS = [example.samples for example in BATCH]
CHARACTERS = "ɯa: t"
DROPOUT_NAMES = ("hidden", "attention", "activation", "final", "feat_proj", "conformer_conv")
NO_DROPOUT = {f"{name}_dropout": 0.0 for name in DROPOUT_NAMES}
for_each_encoder = pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("hubert", {}),
        ("wav2vec2", {}),
        ("wav2vec2", {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "adapter_attn_dim": 4}),  # XLS-R, MMS
        ("wav2vec2-conformer", {"position_embeddings_type": "relative"}),
        ("wav2vec2-conformer", {"position_embeddings_type": "rotary"}),
        ("wav2vec2-bert", {}),
    ],
)


def load_ctc_recognizer(model_directory, family="encoder", run_directory=None, trainable_layer_count=2):
    torch.manual_seed(0)
    recognizer = load_recognizer(model_directory, run_directory, family=family, precision="fp32", alphabet=CHARACTERS)
    if family == "encoder" and not run_directory:
        recognizer.freeze_lower_layers(trainable_layer_count)
    return recognizer


@for_each_encoder
def test_loss_gradients_and_text_match_transformers(random_encoder_factory, tmp_path, model_type, config):
    recognizer = load_ctc_recognizer(random_encoder_factory(model_type, **config, **NO_DROPOUT))
    recognizer.save(tmp_path)
    (tmp_path / "cache").mkdir()
    recognizer.enable_feature_cache(tmp_path / "cache")
    reference_model = AutoModelForCTC.from_pretrained(tmp_path, ctc_loss_reduction="sum")
    tokenizer, extractor = AutoTokenizer.from_pretrained(tmp_path), AutoFeatureExtractor.from_pretrained(tmp_path)
    expected_loss, expected_texts = 0, []
    for example in BATCH:
        inputs = extractor(example.samples, sampling_rate=16000, return_tensors="pt", pad_to_multiple_of=None)
        output = reference_model(**inputs, labels=torch.tensor([tokenizer(example.text).input_ids]))
        assert recognizer.loss([example]).item() == pytest.approx(output.loss.item(), rel=1e-4)
        expected_loss += output.loss
        expected_texts.append(" ".join(tokenizer.decode(output.logits[0].argmax(-1)).split()))

    loss = recognizer.loss(BATCH)  # padded together, with the features from the cache
    assert loss.item() == pytest.approx(expected_loss.item(), rel=1e-4)
    assert [hypothesis.text for hypothesis in recognizer.transcribe(CLIPS, "")] == expected_texts
    expected_loss.backward()
    loss.backward()
    for name, weight in recognizer.weights().items():
        if weight.requires_grad:
            expected_gradient = reference_model.get_parameter(name).grad
            torch.testing.assert_close(weight.grad.cpu(), expected_gradient, atol=2e-3, rtol=1e-2)


@for_each_encoder
@torch.no_grad()
def test_partial_forward_passes_compose_to_the_full_pass(random_encoder_factory, model_type, config):
    """The contract with the internals of transformers' encoders."""
    model = AutoModel.from_pretrained(random_encoder_factory(model_type, **config))
    inputs = torch.randn(1, 20, 160) if model_type == "wav2vec2-bert" else torch.randn(1, 8000)
    expected_states = model(inputs).last_hidden_state
    for layer_index in (0, 2):
        states = run_until_layer(model, inputs, layer_index)
        states = run_from_layer(model, states, torch.tensor([states.shape[1]]), layer_index)
        torch.testing.assert_close(states, expected_states)


@pytest.mark.slow
@torch.no_grad()
def test_real_wav2vec2_keeps_its_weights_and_is_unaffected_by_padding():
    directory = resolve_model_directory("facebook/wav2vec2-base-960h")
    recognizer = load_ctc_recognizer(directory, trainable_layer_count=4)
    inputs = AutoFeatureExtractor.from_pretrained(directory)(CLIPS[0], sampling_rate=16000, return_tensors="pt")
    states = AutoModel.from_pretrained(directory)(**inputs).last_hidden_state[0].to(recognizer.network.device)
    expected_logprobs = recognizer.network.lm_head(states).log_softmax(-1)
    torch.testing.assert_close(recognizer.compute_logprobs(CLIPS)[0], expected_logprobs, atol=1e-3, rtol=1e-3)
    trainable_count = sum(weight.numel() for weight in recognizer.weights().values() if weight.requires_grad)
    assert trainable_count == 4 * 7_087_872 + 769 * 6


@pytest.mark.slow
@pytest.mark.parametrize("family", ["encoder", "scratch", "lstm"])
def test_trainable_weights_overfit_a_clip_and_are_saved(random_encoder_factory, tmp_path, family):
    model_directory = None if family == "lstm" else random_encoder_factory(**NO_DROPOUT)
    recognizer = load_ctc_recognizer(model_directory, family)
    initial_weights = {name: weight.detach().clone() for name, weight in recognizer.weights().items()}
    train_step = TrainStep(recognizer, Method({}), TrainingConfig(learning_rate=1e-2, optimizer="adam"))
    tones = np.concatenate([np.sin(np.arange(2400) * pitch, dtype=np.float32) for pitch in (0.1, 0.7, 1.5, 0.1)])
    for step in range(120):
        train_step.run_step([Example(tones, "aɯta", "")], 0.3 if family == "lstm" else min(1, step / 10))

    updated = {name for name, weight in recognizer.weights().items() if not torch.equal(weight, initial_weights[name])}
    top_prefixes = ("hubert.encoder.layers.1.", "hubert.encoder.layers.2.", "lm_head.")
    assert updated == {name for name in initial_weights if family != "encoder" or name.startswith(top_prefixes)}
    recognizer.save(tmp_path)
    (hypothesis,) = load_ctc_recognizer(model_directory, family, tmp_path).transcribe([tones], "")
    assert hypothesis == recognizer.transcribe([tones], "")[0]
    assert hypothesis.text == "aɯta" and hypothesis.confidence > 0.5


def test_scratch_defaults_to_hubert_base_and_loads_no_weights(random_encoder_factory):
    assert (HubertConfig().num_hidden_layers, HubertConfig().hidden_size) == (12, 768)
    model_directory, name = random_encoder_factory(), "hubert.encoder.layers.0.attention.q_proj.weight"
    torch.manual_seed(1)
    scratch = load_recognizer(model_directory, family="scratch", alphabet=CHARACTERS)
    assert not torch.equal(scratch.weights()[name], load_ctc_recognizer(model_directory).weights()[name])


def test_frozen_layers_run_once_per_clip_and_without_dropout(random_encoder_factory, tmp_path):
    recognizer, training_modes = load_ctc_recognizer(random_encoder_factory()), []
    convolutions = recognizer.network.hubert.feature_extractor
    convolutions.register_forward_hook(lambda module, *_: training_modes.append(module.training))
    recognizer.enable_feature_cache(tmp_path)
    losses = {recognizer.loss(BATCH).item() for _ in range(3)}
    assert training_modes == [False] * len(BATCH)
    assert len(losses) == 3  # the trainable layers do apply dropout
    with torch.no_grad():
        assert recognizer.loss(BATCH).item() == recognizer.loss(BATCH).item()


@torch.no_grad()
def test_lstm_matches_bidirectional_torch_lstm_on_packed_sequences():
    network = BidirectionalLstm(5)
    reference_lstm = torch.nn.LSTM(INPUT_SIZE, HIDDEN_SIZE, LAYER_COUNT, batch_first=True, bidirectional=True)
    reference_lstm.load_state_dict(
        {
            name.replace("_l0", f"_l{layer_index}{suffix}"): weight
            for suffix, layers in (("", network.forwards), ("_reverse", network.backwards))
            for layer_index, layer in enumerate(layers)
            for name, weight in layer.state_dict().items()
        }
    )
    features, lengths = torch.randn(3, 9, INPUT_SIZE), torch.tensor([9, 4, 1])
    states = pad_packed_sequence(reference_lstm(pack_padded_sequence(features, lengths, True))[0], True)[0]
    for logits, expected, length in zip(network(features, lengths), network.lm_head(states), lengths, strict=True):
        torch.testing.assert_close(logits[:length], expected[:length], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_lstm_runs_in_half_precision_on_any_device(precision):
    losses = []
    for name in (precision, "fp32"):
        torch.manual_seed(0)
        (loss := load_recognizer(None, family="lstm", precision=name, alphabet=CHARACTERS).loss(BATCH)).backward()
        losses.append(loss.item())
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_mfcc_is_the_normalized_dct_of_log_mel_energies():
    waveform = generate_noise(1)
    filters = audio_utils.mel_filter_bank(201, 64, 0, 8000, 16000, norm="slaney", mel_scale="slaney")
    log_mel = audio_utils.spectrogram(
        waveform, audio_utils.window_function(400), 400, 160, power=2, center=False, mel_filters=filters, log_mel="log"
    )
    cepstra = scipy.fft.dct(log_mel.T, norm="ortho")[:, :40]
    expected = (cepstra - cepstra.mean(0)) / cepstra.std(0)
    np.testing.assert_allclose(compute_mfcc(torch.from_numpy(waveform)), expected, atol=2e-3)


@pytest.mark.parametrize("model_type", ["hubert", "wav2vec2-bert", "lstm"])
@torch.no_grad()
def test_longest_accepted_label_has_finite_loss(random_encoder_factory, model_type):
    model_directory = None if model_type == "lstm" else random_encoder_factory(model_type)
    recognizer = load_ctc_recognizer(model_directory, "lstm" if model_type == "lstm" else "encoder")
    geometry, longest_text = FrameGeometry.from_model_directory(model_directory), "atta" * 8
    reasons = [
        geometry.get_rejection_reason(make_utterance("a", text, 0.955)) for text in (longest_text, f"{longest_text}t")
    ]
    assert reasons == ["", "more characters than frames"]
    assert len(recognizer.compute_logprobs([generate_noise(0.955)])[0]) == 47
    assert recognizer.loss([Example(generate_noise(0.9), longest_text, "")]).isfinite()  # a truncated recording
    assert recognizer.loss([Example(generate_noise(0.5), "ʒ", "")]).isfinite()  # not in the alphabet
    assert len(recognizer.transcribe([generate_noise(0.001)], "")) == 1


@pytest.mark.parametrize(("family", "last_stride", "frame_seconds"), [("lstm", 2, 0.02), ("encoder", 4, 0.04)])
def test_emissions_have_the_frame_rate_of_the_model(random_encoder_factory, family, last_stride, frame_seconds):
    model_directory = None if family == "lstm" else random_encoder_factory(conv_stride=[5, 2, 2, 2, 2, 2, last_stride])
    recognizer, clip = load_ctc_recognizer(model_directory, family), generate_noise(2)
    (emissions,) = recognizer.compute_emissions([clip])
    frame_count, symbol_count = emissions.logprobs.shape
    assert emissions.frame_seconds == frame_seconds
    assert frame_count == pytest.approx(2 / frame_seconds, abs=1)
    assert emissions.alphabet.symbols == ["", " ", ":", "a", "t", "ɯ"] and symbol_count == 6
    assert emissions.logprobs.exp().sum(-1).tolist() == pytest.approx([1] * frame_count, abs=1e-5)
    assert torch.equal(emissions.logprobs, recognizer.compute_emissions([clip])[0].logprobs)  # no dropout or masking


@given(st.text("ab|ŋ ̃<", max_size=20).map(lambda text: " ".join(text.split())))
def test_decode_path_merges_repeats_and_removes_blanks(text):
    alphabet = Alphabet("ab|ŋ̃<")
    path = [frame for symbol_id in alphabet.encode(text) for frame in (symbol_id, symbol_id, BLANK_ID)]
    assert alphabet.decode_path(path) == text


def test_encoder_with_missing_weights_is_rejected(random_encoder_factory):
    config_path = random_encoder_factory() / "config.json"
    config_path.write_text(config_path.read_text().replace('"num_hidden_layers": 3', '"num_hidden_layers": 4'))
    with pytest.raises(StorianError, match=r"incomplete: the tensor encoder\.layers\.3\."):
        load_ctc_recognizer(config_path.parent)


def test_new_ctc_layer_bias_is_the_log_prior_of_each_symbol(random_encoder_factory):
    recognizer = load_ctc_recognizer(random_encoder_factory())
    recognizer.initialize_output_vocabulary(["aaaa aaaaa"] * 100, "", total_seconds=100)
    priors = dict(zip(recognizer.alphabet.symbols, recognizer.network.lm_head.bias.exp().tolist(), strict=True))
    assert [priors[symbol] for symbol in ("", "a", " ", "t")] == pytest.approx([0.8, 0.18, 0.02, 0], abs=0.002)
