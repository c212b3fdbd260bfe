import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from storian.config.sections import TextNormalizationConfig
from storian.decoding import tuning
from storian.decoding.ctc_beam_search import CtcBeamSearch, CtcSearchOptions
from storian.decoding.ctc_lm_tuning import tune_ctc_search
from storian.models.alphabet import BLANK_ID, Alphabet
from storian.models.recognizer import Emissions
from storian.text.interpolation import train_interpolated_model
from storian.text.ngram_training import train_ngram_model
from tests.support.samples import make_utterance

ALPHABET = Alphabet("aiklmnŋ")
TRAINING_TEXTS = ["kala mina", "mina kala", "kala ŋina", "mina", "kalami"] * 3
AMBIGUOUS_FRAMES = ["k", "ia", "l", "a", " ", "nŋ", "i", "n", "a"]


def build_emissions(frames):
    """Each of `frames` lists its possible characters, the first slightly more probable. A blank follows each."""
    logits = torch.full((2 * len(frames), len(ALPHABET)), -12.0)
    logits[1::2, BLANK_ID] = 0
    for index, characters in enumerate(frames):
        for rank, symbol_id in enumerate(ALPHABET.encode(characters)):
            logits[2 * index, symbol_id] = -0.3 * rank
    return Emissions(logits.log_softmax(-1), 0.02, ALPHABET)


@pytest.mark.parametrize(
    ("frames", "lm_weight", "expected"),
    [
        (AMBIGUOUS_FRAMES, 0, "kila nina"),
        (AMBIGUOUS_FRAMES, 1, "kala ŋina"),
        ("lamika anna", 0, "lamika anna"),
        ("lamika anna", 1, "lamika anna"),
    ],
)
def test_language_model_resolves_ambiguity_and_allows_unseen_words(tmp_path, capfd, frames, lm_weight, expected):
    train_ngram_model(TRAINING_TEXTS, 6, tmp_path)
    CtcBeamSearch(tmp_path, ALPHABET, CtcSearchOptions(20, lm_weight)).save(tmp_path)
    assert CtcBeamSearch.load(tmp_path, ALPHABET)(build_emissions(frames)) == expected
    assert capfd.readouterr() == ("", "")


def test_interpolated_model_resolves_ambiguity_by_the_extra_text(tmp_path):
    train_interpolated_model(["mila nami", "lima ka"], [TRAINING_TEXTS], [["kala ŋina"]], 6, tmp_path, with_words=False)
    assert CtcBeamSearch(tmp_path, ALPHABET, CtcSearchOptions(20, 1))(build_emissions(AMBIGUOUS_FRAMES)) == "kala ŋina"


def test_texts_shorter_than_the_order_give_a_usable_model(tmp_path):
    train_ngram_model(["a", "k", "l"], 6, tmp_path)
    assert CtcBeamSearch(tmp_path, ALPHABET, CtcSearchOptions(20, 1))(build_emissions("kala")) == "kala"


def test_options_keep_their_stored_keys(tmp_path):
    train_ngram_model(TRAINING_TEXTS, 3, tmp_path)
    options = CtcSearchOptions(beam_size=8, lm_weight=1.2, blank_penalty=2.0, space_bonus=0.5)
    CtcBeamSearch(tmp_path, ALPHABET, options).save(tmp_path)
    stored = json.loads((tmp_path / "language_model.json").read_text())
    assert stored == {"beam": 8, "weight": 1.2, "blank_penalty": 2.0, "space_bonus": 0.5}
    assert CtcBeamSearch.load(tmp_path, ALPHABET).options == options


def test_tuning_optimizes_on_the_sample_and_scores_the_whole_validation_split(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_TUNING_UTTERANCES", 1)
    train_ngram_model(TRAINING_TEXTS, 6, tmp_path)
    (sampled,) = tuning.sample_tuning_utterances(map(make_utterance, "abcd"))
    # All utterances have the same emissions. Only the sampled one has a reference that needs the language model.
    validation = [make_utterance(name, "kala ŋina" if name == sampled.id else "kila nina") for name in "abcd"]
    recognizer = SimpleNamespace(
        alphabet=ALPHABET, max_clip_seconds=30, compute_emissions=lambda clips: [build_emissions(AMBIGUOUS_FRAMES)]
    )
    audio_table = SimpleNamespace(read_waveform=lambda utterance_id: np.zeros(16000, np.float32))
    result = tune_ctc_search(recognizer, tmp_path, 20, validation, audio_table, TextNormalizationConfig(), "cer")
    assert result["weight"] > 0
    assert (result["validation_cer"], result["validation_wer"]) == pytest.approx((100 * 6 / 36, 75))
    assert CtcBeamSearch.load(tmp_path, ALPHABET)(build_emissions(AMBIGUOUS_FRAMES)) == "kala ŋina"
