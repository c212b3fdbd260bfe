"""Detection of uncorrected machine drafts."""

from pathlib import Path

import pytest

from storian.formats.draft_markers import DRAFT_TIER_NAME, build_draft_predicate
from storian.formats.transcript import Annotation, Tier, Transcript


def detect_draft(annotation, markers, marker_parent="tx", file_name="a.eaf"):
    tier = Tier("tx", [annotation])
    transcript = Transcript([tier, Tier("other", []), Tier(DRAFT_TIER_NAME, markers, parent=marker_parent)])
    return build_draft_predicate(Path(file_name), tier, transcript)(annotation)


@pytest.mark.parametrize(("start", "end", "expected"), [(2, 4, True), (1.5, 3.4, True), (3.5, 6, False), (4, 6, False)])
def test_annotation_is_a_draft_if_it_mostly_overlaps_a_marker(start, end, expected):
    assert detect_draft(Annotation("zela", start, end), [Annotation("0.90", 2, 4)]) is expected


@pytest.mark.parametrize(("marker_parent", "expected"), [("tx", True), ("", True), ("other", False)])
def test_marker_applies_to_its_parent_tier_or_else_to_all_tiers(marker_parent, expected):
    assert detect_draft(Annotation("zela", 2, 4), [Annotation("0.90", 2, 4)], marker_parent) is expected


@pytest.mark.parametrize(("row_number", "expected"), [(2, True), (3, False)])
def test_table_row_is_a_draft_until_its_confidence_is_deleted(row_number, expected):
    markers = [Annotation("0.90", row_number=2), Annotation("", row_number=3)]
    assert detect_draft(Annotation("zela", row_number=row_number), markers) is expected


@pytest.mark.parametrize(("file_name", "expected"), [("a.draft.srt", True), ("draft.srt", False)])
def test_draft_suffix_marks_every_annotation(file_name, expected):
    assert detect_draft(Annotation("zela", 2, 4), [], file_name=file_name) is expected
