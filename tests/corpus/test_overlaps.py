"""Duplicate, translated and overlapping annotations of one recording."""

import pytest

from storian.corpus.manifest import ExclusionReason
from storian.errors import StorianError
from tests.support.samples import (
    ANNOTATIONS,
    NORMALIZED_ANNOTATIONS,
    TRANSLATED_ANNOTATIONS,
    list_exclusions,
    list_spans,
    read_sample_corpus,
    write_eaf,
    write_item,
    write_wav,
)
from tests.support.transcript_writers import TRANSCRIPT_WRITERS


def test_translation_is_excluded_in_a_lower_ranked_format_and_rejected_in_the_same_format(tmp_path):
    write_item(tmp_path)
    TRANSCRIPT_WRITERS["a.srt"](
        tmp_path / "a.srt", [(0.1, 1.6, "The man went home"), (1.6, 3.0, "Is it here"), (3.1, 3.4, "Yes")]
    )
    corpus = read_sample_corpus(tmp_path)
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS
    assert len(list_exclusions(corpus)[ExclusionReason.POSSIBLE_TRANSLATION]) == 3
    write_eaf(tmp_path / "a-english.eaf", {"default": TRANSLATED_ANNOTATIONS}, [("a.wav", 0)])
    with pytest.raises(StorianError, match="different words for the same speech"):
        read_sample_corpus(tmp_path)
    assert list_spans(read_sample_corpus(tmp_path, without_items="a-english.eaf")) == NORMALIZED_ANNOTATIONS


def test_duplicate_and_overlapping_annotations_are_excluded(tmp_path):
    write_wav(tmp_path / "a.wav")
    write_eaf(tmp_path / "a.eaf", {"tx@AA": ANNOTATIONS, "tx@BB": [(2.3, 3.1, "nus nus")]})
    write_eaf(tmp_path / "a copy.eaf", {"tx@AA": ANNOTATIONS[:2]}, media=[("a.wav", 0)])
    corpus = read_sample_corpus(tmp_path)
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS[:2]
    assert {reason: len(names) for reason, names in list_exclusions(corpus).items()} == {
        ExclusionReason.OVERLAPPING_SPEECH: 2,
        ExclusionReason.DUPLICATE_ANNOTATION: 2,
    }


def test_gap_ends_at_the_next_annotation_even_if_that_is_excluded(tmp_path):
    write_item(tmp_path, annotations=[(0, 1, "zela"), (1.25, 2, "xxx"), (2.5, 3, "varu")])
    assert [utterance.gap_seconds for utterance in read_sample_corpus(tmp_path).utterances] == [0.25, 0]
