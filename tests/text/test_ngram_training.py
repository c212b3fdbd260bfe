import math

import pytest

from storian.text.ngram_model import EOS_CHARACTER, NgramModel
from storian.text.ngram_training import ARPA_FILE, MAX_DISCOUNT, train_ngram_model


def test_discount_cap_gives_an_ngram_that_occurs_once_a_nonzero_probability(tmp_path):
    """This is the contract test of kaldingram's attribute `d`: no n-gram of the text is repeated."""
    train_ngram_model(["abc"], 3, tmp_path)
    model = NgramModel(tmp_path / ARPA_FILE)
    probabilities = {
        character: math.exp(model.score_continuation("ab", character)) for character in "abc" + EOS_CHARACTER
    }
    assert probabilities["c"] == pytest.approx(1 - MAX_DISCOUNT, abs=1e-4)
    assert sum(probabilities.values()) == pytest.approx(1, abs=0.02)
