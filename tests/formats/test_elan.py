"""ELAN's dependent tiers."""

import pytest

from tests.support.samples import ANNOTATIONS, NORMALIZED_ANNOTATIONS, list_spans, read_sample_corpus, write_eaf


def format_annotation(opening_tag, text):
    tag_name = opening_tag.split()[0]
    return f"<ANNOTATION><{opening_tag}><ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></{tag_name}></ANNOTATION>"


def format_aligned_annotation(start_slot, end_slot, text):
    attributes = f'ANNOTATION_ID="a{start_slot}{end_slot}" TIME_SLOT_REF1="{start_slot}" TIME_SLOT_REF2="{end_slot}"'
    return format_annotation(f"ALIGNABLE_ANNOTATION {attributes}", text)


def test_child_of_identifier_tier_inherits_times_and_speaker(corpus_directory):
    identifiers = [(start, end, f"story.{index:03d}") for index, (start, end, _) in enumerate(ANNOTATIONS)]
    tiers = {"x": {"lines": identifiers, "speaker": "AA"}, "y": {"lines": ANNOTATIONS, "parent": "x"}}
    write_eaf(corpus_directory / "a.eaf", tiers)
    corpus = read_sample_corpus(corpus_directory)
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS
    assert {utterance.speaker for utterance in corpus.utterances} == {"AA"}


WORDS_BY_CONSTRAINT = {
    "Symbolic_Subdivision": [  # not in document order
        format_annotation('REF_ANNOTATION ANNOTATION_ID="w2" ANNOTATION_REF="a06" PREVIOUS_ANNOTATION="w1"', "varu"),
        format_annotation('REF_ANNOTATION ANNOTATION_ID="w1" ANNOTATION_REF="a06"', "zela"),
    ],
    "Time_Subdivision": [
        format_aligned_annotation(0, "unaligned", "zela"),
        format_aligned_annotation("unaligned", 6, "varu"),
    ],
    "Included_In": [format_aligned_annotation(1, 2, "zela"), format_aligned_annotation(3, 5, "varu")],
}


@pytest.mark.parametrize(("constraint", "words"), WORDS_BY_CONSTRAINT.items(), ids=WORDS_BY_CONSTRAINT)
def test_words_under_an_empty_phrase_are_concatenated(corpus_directory, constraint, words):
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="{index}" TIME_VALUE="{500 + index * 500}"/>' for index in range(7))
    (corpus_directory / "a.eaf").write_text(
        f'<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}<TIME_SLOT TIME_SLOT_ID="unaligned"/></TIME_ORDER>'
        f'<TIER TIER_ID="phrase">{format_aligned_annotation(0, 6, "")}</TIER>'
        f'<TIER TIER_ID="words" PARENT_REF="phrase" LINGUISTIC_TYPE_REF="w">{"".join(words)}</TIER>'
        f'<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="w" CONSTRAINTS="{constraint}"/></ANNOTATION_DOCUMENT>'
    )
    assert list_spans(read_sample_corpus(corpus_directory)) == [(0.5, 3.5, "zela varu")]
