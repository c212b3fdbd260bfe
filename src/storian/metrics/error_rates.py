"""Character and word error rates (CER and WER), counted by jiwer."""

from collections.abc import Sequence
from typing import NamedTuple

import jiwer


class ErrorCounts(NamedTuple):
    """Edit distances and reference lengths. Score files store the fields in this order."""

    character_errors: int
    character_count: int
    word_errors: int
    word_count: int

    def get_counts(self, metric: str) -> tuple[int, int]:
        """Return the edit distance and the reference length for `metric`, which is "cer" or "wer"."""
        return (self.character_errors, self.character_count) if metric == "cer" else (self.word_errors, self.word_count)


def count_errors(reference: str, hypothesis: str) -> ErrorCounts:
    counts = []
    for edits in (jiwer.process_characters(reference, hypothesis), jiwer.process_words(reference, hypothesis)):
        counts.append(edits.substitutions + edits.deletions + edits.insertions)
        counts.append(edits.substitutions + edits.deletions + edits.hits)
    return ErrorCounts(*counts)


def compute_error_rate(errors: Sequence[ErrorCounts], metric: str) -> float:
    """Return total errors as a percentage of total reference length. This is not a mean of per-utterance rates."""
    error_count, reference_length = map(sum, zip(*(counts.get_counts(metric) for counts in errors), strict=True))
    return 100 * error_count / reference_length
