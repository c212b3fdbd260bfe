"""Find the lines of a text that repeat a held-out transcript, whole, in part or with small edits."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

from rapidfuzz.distance import Indel
from rapidfuzz.process import extract

# Shorter texts occur in other lines by chance, so they overlap only if they are equal.
MIN_PARTIAL_OVERLAP_LENGTH = 20
MIN_SIMILARITY = 0.9


def find_overlapping_lines(lines: list[str], held_out_texts: set[str]) -> set[int]:
    """Return the index of each of `lines` that overlaps one of `held_out_texts`. All must be normalised."""
    long_texts = [text.replace(" ", "") for text in held_out_texts if len(text) >= MIN_PARTIAL_OVERLAP_LENGTH]
    unspaced_lines = [line.replace(" ", "") for line in lines]
    joined_texts = "\n".join(long_texts)
    indices = {
        index
        for index, line in enumerate(lines)
        if line in held_out_texts or (len(line) >= MIN_PARTIAL_OVERLAP_LENGTH and unspaced_lines[index] in joined_texts)
    }
    return indices.union(
        _iter_containing_lines(unspaced_lines, long_texts), _iter_similar_lines(unspaced_lines, long_texts)
    )


def _iter_containing_lines(lines: list[str], texts: list[str]) -> Iterator[int]:
    """Yield the index of each line that has all or part of an occurrence of one of `texts`, which may span lines."""
    joined_lines, end_offsets = "".join(lines), list(accumulate(map(len, lines)))
    for text in texts:
        offset = -1
        while (offset := joined_lines.find(text, offset + 1)) >= 0:
            yield from range(bisect_right(end_offsets, offset), bisect_right(end_offsets, offset + len(text) - 1) + 1)


def _iter_similar_lines(lines: list[str], texts: list[str]) -> Iterator[int]:
    """Yield the index of each line that has MIN_SIMILARITY with one of `texts`."""
    indices = sorted(range(len(lines)), key=lambda index: len(lines[index]))
    sorted_lines, min_length_ratio = [lines[index] for index in indices], MIN_SIMILARITY / (2 - MIN_SIMILARITY)
    for text in texts:
        start = bisect_left(sorted_lines, len(text) * min_length_ratio, key=len)
        candidates = sorted_lines[start : bisect_right(sorted_lines, len(text) / min_length_ratio, key=len)]
        matches = extract(text, candidates, scorer=Indel.normalized_similarity, score_cutoff=MIN_SIMILARITY, limit=None)
        yield from (indices[start + position] for _, _, position in matches)
