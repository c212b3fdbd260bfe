import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storian.metrics.edit_alignment import align_graphemes
from storian.metrics.error_rates import compute_error_rate, count_errors

WORDS = st.lists(st.text("abp̃", min_size=1, max_size=4), max_size=5).map(" ".join)


@given(st.lists(st.tuples(WORDS.filter(bool), WORDS), min_size=1, max_size=6))
def test_corpus_error_rates_match_jiwer(pairs):
    references, hypotheses = map(list, zip(*pairs, strict=True))
    errors = [count_errors(*pair) for pair in pairs]
    assert compute_error_rate(errors, "cer") == pytest.approx(100 * jiwer.cer(references, hypotheses))
    assert compute_error_rate(errors, "wer") == pytest.approx(100 * jiwer.wer(references, hypotheses))


def test_an_empty_hypothesis_is_all_deletions_and_an_empty_reference_all_insertions():
    assert count_errors("ab c", "") == (4, 4, 2, 2)
    assert count_errors("", "ab c") == (4, 0, 2, 0)
    assert compute_error_rate([count_errors("a", ""), count_errors("bbb", "bbb")], "cer") == 25


def test_alignment_keeps_combining_marks_with_their_base_character():
    assert align_graphemes("p̃a m̃i", "pa m̃iu") == [("p̃", "p"), ("a", "a"), (" ", " "), ("m̃", "m̃"), ("i", "i"), ("", "u")]


@given(WORDS, WORDS)
def test_alignment_reconstructs_reference_and_hypothesis(reference, hypothesis):
    pairs = align_graphemes(reference, hypothesis)
    assert ["".join(pair[side] for pair in pairs) for side in (0, 1)] == [reference, hypothesis]
