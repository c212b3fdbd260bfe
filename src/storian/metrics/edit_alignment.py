"""Levenshtein alignment of a reference and a hypothesis, by grapheme cluster: p̃ is one unit."""

from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

import regex
from rapidfuzz.distance import Levenshtein

from storian.metrics.evaluation import UtteranceResult


def align_graphemes(reference: str, hypothesis: str) -> list[tuple[str, str]]:
    """Return (reference grapheme, hypothesis grapheme) pairs. One side is empty for a deletion or an insertion."""
    reference_graphemes, hypothesis_graphemes = (regex.findall(r"\X", text) for text in (reference, hypothesis))
    return [
        pair
        for opcode in Levenshtein.opcodes(reference_graphemes, hypothesis_graphemes)
        for pair in zip_longest(
            reference_graphemes[opcode.src_start : opcode.src_end],
            hypothesis_graphemes[opcode.dest_start : opcode.dest_end],
            fillvalue="",
        )
    ]


def count_confusions(utterances: Iterable[UtteranceResult]) -> Counter[tuple[str, str]]:
    """Count the aligned pairs whose graphemes differ."""
    return Counter(
        pair
        for utterance in utterances
        for pair in align_graphemes(utterance.reference, utterance.hypothesis)
        if pair[0] != pair[1]
    )
