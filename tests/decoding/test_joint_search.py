"""The joint beam search and its CTC prefix scorer, compared with torch's CTC loss."""

import itertools
import json
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import ctc_loss

from storian.decoding.ctc_prefix_scorer import CtcPrefixScorer
from storian.decoding.joint_beam_search import JointSearchWeights, select_best_hypothesis
from storian.decoding.joint_decoder import JointDecoder, attach_saved_search, save_search_weights
from storian.models.alphabet import BLANK_ID, Alphabet
from storian.models.factory import load_recognizer
from storian.models.whisper.ctc_head import CtcHead
from storian.text.ngram_model import EOS_CHARACTER, NgramModel
from storian.text.ngram_training import ARPA_FILE, train_ngram_model
from tests.support.samples import generate_noise
from tests.support.speech_examples import load_english_waveform

TRAINING_TEXTS = ["ɯta ka", "ka ta 漢", "taka ɯ", "ka ka"]
ALPHABET = Alphabet("".join(TRAINING_TEXTS))


def compute_label_logprob(logprobs, label):
    targets = torch.tensor([label], dtype=torch.long)
    return -ctc_loss(logprobs[:, None], targets, [len(logprobs)], [len(label)], BLANK_ID, "sum").item()


@given(st.lists(st.integers(1, 2), min_size=1, max_size=3), st.integers(0, 1000))
def test_prefix_probability_is_the_sum_over_all_continuations(label, seed):
    generator = torch.Generator().manual_seed(seed)
    logprobs, longer_logprobs = (
        (2 * torch.randn(frame_count, 3, generator=generator)).log_softmax(-1) for frame_count in (5, 9)
    )
    scorer = CtcPrefixScorer([logprobs, longer_logprobs])
    state = scorer.create_initial_state()
    scorer.extend_prefixes(state, [label, [2]])
    suffixes = (suffix for length in range(5) for suffix in itertools.product((1, 2), repeat=length))
    expected = sum(math.exp(compute_label_logprob(logprobs, [*label, *suffix])) for suffix in suffixes)
    assert state.prefix_logprobs[0].exp().item() == pytest.approx(expected, abs=5e-3)
    complete_logprobs = compute_label_logprob(logprobs, label), compute_label_logprob(longer_logprobs, [2])
    expected_complete = list(map(math.exp, complete_logprobs))
    assert scorer.score_complete(state).exp().tolist() == pytest.approx(expected_complete, abs=5e-3)


def test_merged_blank_frames_still_separate_repeated_symbols():
    logprobs = torch.tensor([[0, 9.0], *[[20.0, 0]] * 1400, [0, 9.0]]).log_softmax(-1)
    scorer, labels = CtcPrefixScorer([logprobs]), [[1, 1], [1]]
    state = scorer.create_initial_state().select_rows(torch.tensor([0, 0]))
    scorer.extend_prefixes(state, labels)
    expected = [compute_label_logprob(logprobs, label) for label in labels]
    assert scorer.score_complete(state).tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("added_characters", ["", "ɯ"])
@torch.no_grad()
def test_scores_match_their_components_and_do_not_depend_on_the_batch(random_whisper, tmp_path, added_characters):
    train_ngram_model(TRAINING_TEXTS, 4, tmp_path)
    language_model = NgramModel(tmp_path / ARPA_FILE)
    recognizer = load_recognizer(random_whisper, window="short", precision="fp32", alphabet=added_characters)
    torch.manual_seed(0)
    ctc_head = CtcHead(16, ALPHABET).to(recognizer.network.device)
    decoder = JointDecoder(recognizer, ctc_head, language_model, JointSearchWeights(0.9, 0.1, 1.5))
    clips = [generate_noise(0.2, 1), generate_noise(0.5, 2), generate_noise(0.1, 3)]
    n_best_lists = decoder.search_hypotheses(recognizer.encode_audio(clips), clips, "mi")
    for clip, n_best in zip(clips, n_best_lists, strict=True):
        best, encoder_output = select_best_hypothesis(n_best, decoder.weights), recognizer.encode_audio([clip])
        assert len(n_best) > 2
        assert decoder(encoder_output, [clip], "mi")[0].text == best.text.strip()
        (logprobs,) = ctc_head(encoder_output, [clip])
        expected_ctc_logprob = compute_label_logprob(logprobs.cpu(), ALPHABET.encode(best.text))
        assert best.ctc_logprob == pytest.approx(expected_ctc_logprob, abs=0.01)
        assert best.lm_logprob == pytest.approx(language_model.score_continuation("", best.text + EOS_CHARACTER))


class FixedTextCtcHead:
    """Emits `text` with a probability close to 1, whatever the audio."""

    def __init__(self, text, alphabet):
        self.alphabet = alphabet
        self.path = [frame for symbol_id in alphabet.encode(text) for frame in (symbol_id, BLANK_ID)]

    def __call__(self, encoder_output, clips):
        return [(20 * torch.eye(len(self.alphabet))[self.path]).log_softmax(-1).to(encoder_output.states.device)]


@pytest.mark.slow
def test_confident_ctc_head_overrides_the_decoder(whisper_tiny):
    recognizer, clip = load_recognizer(whisper_tiny), load_english_waveform(1)
    greedy_text = recognizer.transcribe([clip], "en")[0].text
    assert " box" in greedy_text and "boxes" not in greedy_text
    for expected in (greedy_text, greedy_text.replace("box", "boxes")):
        ctc_head = FixedTextCtcHead(expected, Alphabet(f"{greedy_text}boxes"))
        recognizer.search = JointDecoder(recognizer, ctc_head, None, JointSearchWeights(ctc_weight=0.8))
        assert recognizer.transcribe([clip], "en")[0].text == expected


def test_saved_search_keeps_its_stored_keys_and_uses_the_language_model_if_present(random_whisper, tmp_path):
    recognizer = load_recognizer(random_whisper)
    CtcHead(16, ALPHABET).save(tmp_path)
    attach_saved_search(recognizer, tmp_path)
    assert recognizer.search == recognizer.decode_greedy
    assert recognizer.ctc_head.alphabet.symbols == ALPHABET.symbols

    with_lm, without_lm = JointSearchWeights(0.2, 0.15, 1.0), JointSearchWeights(0.6, 0.0, 0.5)
    save_search_weights(tmp_path, with_lm, without_lm)
    assert json.loads((tmp_path / "joint_search.json").read_text()) == {
        "with_ngrams": {"head": 0.2, "ngrams": 0.15, "character_bonus": 1.0},
        "without_ngrams": {"head": 0.6, "ngrams": 0.0, "character_bonus": 0.5},
    }
    attach_saved_search(recognizer, tmp_path)
    assert recognizer.search.weights == without_lm
    train_ngram_model(TRAINING_TEXTS, 4, tmp_path)
    attach_saved_search(recognizer, tmp_path)
    assert recognizer.search.weights == with_lm
