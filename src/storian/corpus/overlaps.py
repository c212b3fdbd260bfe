"""Find duplicate, translated and overlapping annotations among all transcripts of one recording."""

import math
from collections import Counter, defaultdict
from difflib import SequenceMatcher
from statistics import median
from typing import NamedTuple

from storian.corpus.candidates import UtteranceCandidate
from storian.corpus.manifest import ExclusionReason
from storian.errors import StorianError

# A label is still valid if other speech overlaps at most this fraction of its duration.
MAX_OVERLAP_RATIO = 0.3
# Two versions of a sentence share most of the shorter one's characters, in runs. A translation shares few.
MIN_TEXT_SIMILARITY = 0.4
MAX_COMPARED_CHARACTERS = 300
# The number of annotation pairs from which a transcript is classified as a translation.
MIN_COMPARED_PAIRS, MAX_COMPARED_PAIRS = 2, 30


class _Overlap(NamedTuple):
    first: UtteranceCandidate
    second: UtteranceCandidate
    seconds: float


def resolve_overlaps(candidates: list[UtteranceCandidate]) -> None:
    """Exclude duplicate, translated and overlapping candidates in place, and set each one's `gap_seconds`."""
    ordered = sorted(candidates, key=_get_time_sort_key)
    overlaps = _find_overlaps([candidate for candidate in ordered if candidate.is_speech])
    _exclude_translations(ordered, overlaps)
    _exclude_duplicates(overlaps)
    _exclude_overlapping_speech(overlaps)
    _set_gaps(ordered)


def _get_time_sort_key(candidate: UtteranceCandidate) -> tuple[float, float, bool, str, str]:
    return candidate.start, candidate.end, not candidate.predefined_split, candidate.transcript_name, candidate.text


def _get_priority(candidate: UtteranceCandidate) -> tuple[bool, int, int, str]:
    """Return a sort key that puts the preferred duplicate first. The shorter name wins: a.eaf over old/a copy.eaf."""
    name = candidate.transcript_name
    return not candidate.predefined_split, candidate.format_rank, len(name), name


def _find_overlaps(ordered: list[UtteranceCandidate]) -> list[_Overlap]:
    """Sweep over `ordered`. An exact duplicate never becomes active, so that n copies give O(n) overlaps."""
    overlaps: list[_Overlap] = []
    active: list[UtteranceCandidate] = []
    for candidate in ordered:
        active = [previous for previous in active if previous.end > candidate.start]
        overlaps += [
            _Overlap(previous, candidate, min(previous.end, candidate.end) - candidate.start) for previous in active
        ]
        if not any(
            _get_priority(previous) <= _get_priority(candidate) and _are_identical(previous, candidate)
            for previous in active
        ):
            active.append(candidate)
    return overlaps


def _are_identical(first: UtteranceCandidate, second: UtteranceCandidate) -> bool:
    return (first.start, first.end, first.text) == (second.start, second.end, second.text)


def _is_same_speech(overlap: _Overlap) -> bool:
    """Return whether the two candidates annotate the same speech, and not two people who speak at once."""
    first, second, overlap_seconds = overlap
    shorter_duration = min(first.end - first.start, second.end - second.start)
    if first.text == second.text and overlap_seconds >= shorter_duration / 2:
        return True
    if first.transcript_name == second.transcript_name or overlap_seconds < MAX_OVERLAP_RATIO * shorter_duration:
        return False
    # Different labels need not be different people: one transcript may have AA where the other has Ann.
    have_different_labels = first.speaker and second.speaker and first.speaker != second.speaker
    return not have_different_labels or _compute_similarity(first.text, second.text) > 2 * MIN_TEXT_SIMILARITY


def _exclude_translations(candidates: list[UtteranceCandidate], overlaps: list[_Overlap]) -> None:
    """Exclude every candidate of a transcript that gives other words for the speech of a preferred transcript.

    Subtitles are a translation as often as a transcription. Their candidates that overlap nothing are excluded too.
    """
    pairs_by_transcripts = defaultdict(list)
    for overlap in overlaps:
        if overlap.first.transcript_name != overlap.second.transcript_name and _is_same_speech(overlap):
            preferred, secondary = sorted((overlap.first, overlap.second), key=_get_priority)
            pairs_by_transcripts[preferred.transcript_name, secondary.transcript_name].append((preferred, secondary))
    if not pairs_by_transcripts:
        return
    counts = Counter(candidate.transcript_name for candidate in candidates if candidate.is_speech)
    for (preferred_name, secondary_name), pairs in pairs_by_transcripts.items():
        # If two speakers each have their own transcript, only a minority of the annotations overlap.
        if len(pairs) < max(MIN_COMPARED_PAIRS, min(counts[preferred_name], counts[secondary_name]) / 2):
            continue
        similarities = (_compute_similarity(first.text, second.text) for first, second in pairs[:MAX_COMPARED_PAIRS])
        if median(similarities) >= MIN_TEXT_SIMILARITY:
            continue
        preferred, secondary = pairs[0]
        if preferred.format_rank == secondary.format_rank:
            raise StorianError(
                f"{preferred_name} and {secondary_name} give different words for the same speech, so one may be a "
                "translation. List the translation under `without_items`, or select the transcription with `tier`.\n"
                f"  {preferred_name}: {preferred.text[:70]}\n  {secondary_name}: {secondary.text[:70]}"
            )
        for candidate in candidates:
            if candidate.transcript_name == secondary_name:
                candidate.is_duplicate = True
                candidate.exclude(ExclusionReason.POSSIBLE_TRANSLATION, f"its file disagrees with {preferred_name}")


def _exclude_duplicates(overlaps: list[_Overlap]) -> None:
    for overlap in overlaps:
        if overlap.first.is_duplicate or overlap.second.is_duplicate or not _is_same_speech(overlap):
            continue
        retained, duplicate = sorted(
            (overlap.first, overlap.second),
            key=lambda candidate: (bool(candidate.exclusion_reason), *_get_priority(candidate)),
        )
        duplicate.is_duplicate = True
        retained.speaker = retained.speaker or duplicate.speaker
        if not duplicate.exclusion_reason:
            duplicate.exclude(ExclusionReason.DUPLICATE_ANNOTATION, f"kept {retained.location}")


def _exclude_overlapping_speech(overlaps: list[_Overlap]) -> None:
    overlapped_seconds: dict[UtteranceCandidate, float] = defaultdict(float)
    for first, second, seconds in overlaps:
        if not first.is_duplicate and not second.is_duplicate:
            overlapped_seconds[first] += seconds
            overlapped_seconds[second] += seconds
    for candidate, seconds in overlapped_seconds.items():
        exceeds_limit = seconds > MAX_OVERLAP_RATIO * (candidate.end - candidate.start) or math.isinf(seconds)
        if exceeds_limit and not candidate.exclusion_reason:
            candidate.exclude(ExclusionReason.OVERLAPPING_SPEECH)


def _set_gaps(ordered: list[UtteranceCandidate]) -> None:
    """Assign each unannotated gap to the candidate that ends where it starts, preferring one that is not excluded."""
    latest = None
    for candidate in ordered:
        if latest and candidate.start > latest.end:
            latest.gap_seconds = round(candidate.start - latest.end, 3)
        if not latest or (candidate.end, not candidate.exclusion_reason) > (latest.end, not latest.exclusion_reason):
            latest = candidate


def _compute_similarity(first_text: str, second_text: str) -> float:
    """Return the fraction of the shorter text that lies in common runs of two or more characters."""
    first_text, second_text = first_text[:MAX_COMPARED_CHARACTERS], second_text[:MAX_COMPARED_CHARACTERS]
    blocks = SequenceMatcher(None, first_text, second_text, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks if block.size > 1) / max(min(len(first_text), len(second_text)), 1)
