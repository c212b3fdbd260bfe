"""Markers of machine-generated drafts, which prevent a draft from being used as a human transcription."""

from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path

from storian.formats.transcript import Annotation, Tier, Transcript

DRAFT_TIER_NAME = "draft-confidence"  # an annotation is a draft while it has a value on this tier
DRAFT_SUFFIX = ".draft"  # precedes the file extension in formats that have no tiers


def is_draft_tier(tier: Tier) -> bool:
    return tier.name.lower().startswith(DRAFT_TIER_NAME)


def has_draft_name(path: Path) -> bool:
    return Path(path.stem).suffix.lower().startswith(DRAFT_SUFFIX)


def format_review_instructions(path: Path) -> str:
    """Return instructions for marking the draft at `path` as corrected."""
    if has_draft_name(path):
        return f"after correcting the file, remove {DRAFT_SUFFIX} from its name"
    return f"after correcting a line, delete its value in {DRAFT_TIER_NAME}, or delete that tier when all are corrected"


def build_draft_predicate(path: Path, tier: Tier, transcript: Transcript) -> Callable[[Annotation], bool]:
    """Return a function that tests whether an annotation of `tier` is an uncorrected draft.

    Annotations are matched to markers by row number, or else by an overlap of more than half of the shorter span,
    so that an annotation remains a draft after its boundaries have been adjusted.
    """
    if has_draft_name(path):
        return lambda annotation: True
    tier_names = {transcript_tier.name for transcript_tier in transcript.tiers}
    markers = [
        marker
        for draft_tier in filter(is_draft_tier, transcript.tiers)
        if draft_tier.parent == tier.name or draft_tier.parent not in tier_names
        for marker in draft_tier.annotations
        if marker.text.strip()
    ]
    row_numbers = {marker.row_number for marker in markers if marker.row_number}
    spans = sorted((marker.start, marker.end or marker.start) for marker in markers if not marker.row_number)

    def is_draft(annotation: Annotation) -> bool:
        if annotation.row_number or not spans:
            return annotation.row_number in row_numbers
        start, end = annotation.start, annotation.end or annotation.start
        nearby_spans = spans[max(bisect_left(spans, (start,)) - 1, 0) : bisect_left(spans, (end,))]
        return any(
            min(end, marker_end) - max(start, marker_start) > min(end - start, marker_end - marker_start) / 2
            for marker_start, marker_end in nearby_spans
        )

    return is_draft
