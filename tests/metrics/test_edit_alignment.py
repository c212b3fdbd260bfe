from itertools import zip_longest

import jiwer
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from storian.metrics.edit_alignment import align_graphemes

GRAPHEMES = st.lists(st.sampled_from(["a", "b", "p", "p̃", "m̃", " ", "漢"]), max_size=90)


def align_with_jiwer(reference, hypothesis):
    """jiwer aligns words, so each grapheme is passed to it as a hexadecimal word."""
    sides = [regex.findall(r"\X", text) for text in (reference, hypothesis)]
    sentences = [" ".join(grapheme.encode().hex() for grapheme in graphemes) for graphemes in sides]
    return [
        pair
        for chunk in jiwer.process_words(*sentences).alignments[0]
        for pair in zip_longest(
            sides[0][chunk.ref_start_idx : chunk.ref_end_idx],
            sides[1][chunk.hyp_start_idx : chunk.hyp_end_idx],
            fillvalue="",
        )
    ]


@settings(max_examples=200)
@given(GRAPHEMES.map("".join), GRAPHEMES.map("".join))
def test_grapheme_alignment_matches_jiwer(reference, hypothesis):
    assert align_graphemes(reference, hypothesis) == align_with_jiwer(reference, hypothesis)
