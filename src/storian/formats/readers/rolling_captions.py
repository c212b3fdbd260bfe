"""Deduplication of rolling captions, so that each word occurs once, in the time span in which it is spoken.

Speakers also repeat words, so each reduction applies only if its caption style predominates in the file.
"""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

TIMESTAMP_TAG = re.compile(r"<[\d:.]+>")
MAX_GAP_SECONDS = 0.1  # between two cues that are displayed contiguously
MAX_TRANSITION_SECONDS = 0.05  # automatic captions scroll with a transition cue of 10 ms


@dataclass(frozen=True, slots=True)
class Cue:
    start: float
    end: float
    rows: list[str]  # with style tags
    texts: list[str]  # the same rows without style tags
    row_number: int


def unroll_cues(cues: list[Cue]) -> list[Cue]:
    """Return `cues` without redisplayed text. A cue that has no new text is returned with no rows."""
    return _trim_staggered_cues(_remove_carried_rows(_merge_growing_cues(cues)))


def _is_contiguous(previous_cue: Cue, cue: Cue) -> bool:
    return abs(cue.start - previous_cue.end) <= MAX_GAP_SECONDS


def _adds_words(previous_cue: Cue, cue: Cue) -> bool:
    if len(previous_cue.texts) != len(cue.texts) or previous_cue.texts[:-1] != cue.texts[:-1]:
        return False
    return len(cue.texts[-1]) > len(previous_cue.texts[-1]) and cue.texts[-1].startswith(previous_cue.texts[-1])


def _moves_highlight(previous_cue: Cue, cue: Cue) -> bool:
    is_highlighted = any(re.search(r"</(?:u|b|font)>", row) for row in (*previous_cue.rows, *cue.rows))
    return previous_cue.texts == cue.texts and previous_cue.rows != cue.rows and is_highlighted


def _merge_growing_cues(cues: list[Cue]) -> list[Cue]:
    """Merge the cues of a caption that appears word by word, or that highlights its words in sequence."""
    continues_previous = [
        _is_contiguous(previous_cue, cue) and (_adds_words(previous_cue, cue) or _moves_highlight(previous_cue, cue))
        for previous_cue, cue in pairwise(cues)
    ]
    if sum(continues_previous) < max(2, len(cues) / 2):
        return cues
    merged_cues = cues[:1]
    for cue, is_continuation in zip(cues[1:], continues_previous, strict=True):
        if is_continuation:
            merged_cues[-1] = replace(cue, start=merged_cues[-1].start, row_number=merged_cues[-1].row_number)
        else:
            merged_cues.append(cue)
    return merged_cues


def _count_carried_rows(previous_cue: Cue, cue: Cue) -> int:
    """Count the leading rows of `cue` that repeat the last rows of `previous_cue`, preferring a partial repetition."""

    def is_carried(count: int) -> bool:
        if previous_cue.texts[-count:] != cue.texts[:count]:
            return False
        # A row with new word timestamps is new speech, even if its text equals that of the previous cue.
        row_pairs = zip(previous_cue.rows[-count:], cue.rows[:count], strict=True)
        return all(row == previous_row or not TIMESTAMP_TAG.search(row) for previous_row, row in row_pairs)

    partial_counts = range(min(len(cue.texts) - 1, len(previous_cue.texts)), 0, -1)
    return next(filter(is_carried, [*partial_counts, len(cue.texts)]), 0)


def _remove_carried_rows(cues: list[Cue]) -> list[Cue]:
    """Remove the rows that scroll up from the previous cue."""
    carried_counts = [_count_carried_rows(previous_cue, cue) for previous_cue, cue in pairwise(cues)]
    scroll_count = transition_count = 0
    for (previous_cue, cue), count in zip(pairwise(cues), carried_counts, strict=True):
        scroll_count += 0 < count < len(cue.rows) and (_is_contiguous(previous_cue, cue) or len(cues) > 2)
        transition_count += count > 0 and cue.end - cue.start <= MAX_TRANSITION_SECONDS
    multi_row_count = sum(len(cue.rows) > 1 for cue in cues[1:])
    if scroll_count + transition_count <= max(multi_row_count / 2, len(cues) / 4):
        return cues
    unrolled_cues = cues[:1]
    for cue, count in zip(cues[1:], carried_counts, strict=True):
        unrolled_cues.append(replace(cue, rows=cue.rows[count:], texts=cue.texts[count:]))
    return unrolled_cues


def _trim_staggered_cues(cues: list[Cue]) -> list[Cue]:
    """End each cue where the next starts, if cues stay on screen until the cue after the next replaces them."""
    staggered_count = sum(
        cue.start < next_cue.start < cue.end - MAX_GAP_SECONDS and _is_contiguous(cue, replacement)
        for cue, next_cue, replacement in zip(cues, cues[1:], cues[2:], strict=False)
    )
    if staggered_count <= max(len(cues) - 2, 0) / 2:
        return cues
    return [
        replace(cue, end=next_cue.start) if cue.start < next_cue.start < cue.end else cue
        for cue, next_cue in pairwise(cues)
    ] + cues[-1:]
