import math

import pytest

from storian.text.ngram_model import EOS_CHARACTER, NgramModel
from storian.text.ngram_training import ARPA_FILE, encode_arpa_token, train_ngram_model

LINES = ["ɯta ka", "ka ta 漢", "taka ɯ", "ka ka"]


@pytest.mark.parametrize("text", ["ka ta", "ɯɯɯ k", "漢", "taka ka ta 漢"])
def test_scores_equal_kenlm_scores(tmp_path, text):
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    train_ngram_model(LINES, 4, tmp_path)
    characters = sorted(set("".join(LINES)))
    kenlm = KenLM(str(tmp_path / ARPA_FILE), Dictionary(list(map(encode_arpa_token, characters))))
    state, expected_log10 = kenlm.start(False), 0
    for character in text:
        state, score = kenlm.score(state, characters.index(character))
        expected_log10 += score
    expected_log10 += kenlm.finish(state)[1]

    model = NgramModel(tmp_path / ARPA_FILE)
    logprob = model.score_continuation("", text[:2]) + model.score_continuation(text[:2], text[2:] + EOS_CHARACTER)
    assert logprob == pytest.approx(expected_log10 * math.log(10), rel=1e-4)


@pytest.mark.parametrize("lines", [["a"], ["ka"] * 9, ["ka ta ka ta"] * 5, list("漢字文")])
def test_probabilities_sum_to_one_for_word_lists_and_repeated_lines(tmp_path, lines):
    train_ngram_model(lines, 6, tmp_path)
    model, characters = NgramModel(tmp_path / ARPA_FILE), {*"".join(lines), EOS_CHARACTER}
    for prefix in ("", lines[0][0], lines[0], lines[0] * 2):
        total = sum(math.exp(model.score_continuation(prefix, character)) for character in characters)
        assert total == pytest.approx(1, abs=0.02)
