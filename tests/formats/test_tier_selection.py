"""Tier selection in ELAN files, with and without the key `tier`."""

import pytest

from storian.errors import StorianError
from tests.support.samples import (
    ANNOTATIONS,
    NORMALIZED_ANNOTATIONS,
    TRANSLATED_ANNOTATIONS,
    list_exclusions,
    list_spans,
    read_sample_corpus,
    write_eaf,
    write_wav,
)

EMPTY_ANNOTATIONS = [(start, end, "") for start, end, _ in ANNOTATIONS]


def write_and_read_corpus(directory, tiers, **settings):
    write_wav(directory / "a.wav")
    write_eaf(directory / "a.eaf", tiers)
    return read_sample_corpus(directory, **settings)


@pytest.mark.parametrize(
    "tiers",
    [
        {"ft": TRANSLATED_ANNOTATIONS, "x": ANNOTATIONS},
        {"Free Translation": TRANSLATED_ANNOTATIONS, "x": ANNOTATIONS, "notes": TRANSLATED_ANNOTATIONS},
        {"English": TRANSLATED_ANNOTATIONS, "Transcription": ANNOTATIONS},
        {"x": ANNOTATIONS, "Spanish": {"lines": TRANSLATED_ANNOTATIONS, "parent": "x"}},
        {"gls": TRANSLATED_ANNOTATIONS, "x": {"lines": ANNOTATIONS, "parent": "gls"}},
        {"a": {"lines": TRANSLATED_ANNOTATIONS, "type": "translation"}, "b": ANNOTATIONS},
        {"x@AA": ANNOTATIONS[:2], "x@BB": ANNOTATIONS[2:]},
        {"Ana": {"lines": ANNOTATIONS[:2], "speaker": "Ana"}, "Bo": {"lines": ANNOTATIONS[2:], "speaker": "Bo"}},
        {"default": [], "x": ANNOTATIONS},
    ],
)
def test_transcription_tier_is_inferred(tmp_path, tiers):
    assert list_spans(write_and_read_corpus(tmp_path, tiers)) == NORMALIZED_ANNOTATIONS


@pytest.mark.parametrize(
    "tiers",
    [
        {"Zelmo": ANNOTATIONS, "English": TRANSLATED_ANNOTATIONS},
        {"Source language": ANNOTATIONS, "English": TRANSLATED_ANNOTATIONS},
        {"main": TRANSLATED_ANNOTATIONS, "tx": {"lines": ANNOTATIONS, "parent": "main"}},
        {"English": TRANSLATED_ANNOTATIONS, "Zelmo": {"lines": ANNOTATIONS, "parent": "English"}},
        {"tx": EMPTY_ANNOTATIONS, "English": {"lines": TRANSLATED_ANNOTATIONS, "parent": "tx"}},
    ],
)
def test_ambiguity_error_lists_each_tier_with_a_sample(tmp_path, tiers):
    with pytest.raises(StorianError) as error:
        write_and_read_corpus(tmp_path, tiers)
    assert all(fragment in str(error.value) for fragment in ["a.eaf", *tiers, "The meaning of line i", "--tier"])


@pytest.mark.parametrize(
    "untranscribed_tiers",
    [
        {"Zelmo": EMPTY_ANNOTATIONS, "English": {"lines": TRANSLATED_ANNOTATIONS, "parent": "Zelmo"}},
        {"English": TRANSLATED_ANNOTATIONS},
    ],
)
def test_translation_is_not_selected_when_transcription_is_empty_or_missing(tmp_path, untranscribed_tiers):
    write_wav(tmp_path / "b.wav")
    write_eaf(tmp_path / "b.eaf", untranscribed_tiers)
    with pytest.raises(StorianError, match="'Zelmo' is empty"):
        write_and_read_corpus(
            tmp_path, {"Zelmo": ANNOTATIONS, "English": {"lines": TRANSLATED_ANNOTATIONS, "parent": "Zelmo"}}
        )


@pytest.mark.parametrize("tier", ["zelmo", "Zelmo@*", "ZELMO@AA", "speech", ["zelmo@AA", "z*"]])
def test_tier_key_matches_name_glob_or_type(tmp_path, tier):
    tiers = {
        "Zelmo@AA": {"lines": ANNOTATIONS, "type": "speech"},
        "English": {"lines": TRANSLATED_ANNOTATIONS, "type": "zelmo"},
    }
    assert list_spans(write_and_read_corpus(tmp_path, tiers, tier=tier)) == NORMALIZED_ANNOTATIONS


def test_unknown_tier_error_lists_available_tiers(tmp_path):
    with pytest.raises(StorianError, match=r"(?s)No transcript.*'zlemo'.*Zelmo: Zela"):
        write_and_read_corpus(tmp_path, {"Zelmo": ANNOTATIONS}, tier="zlemo")


def test_file_without_the_requested_tier_is_reported(tmp_path):
    write_eaf(tmp_path / "b.eaf", {"English": TRANSLATED_ANNOTATIONS})
    corpus = write_and_read_corpus(tmp_path, {"Zelmo": ANNOTATIONS}, tier="Zelmo")
    assert list_exclusions(corpus) == {"no transcription in the file": ["b.eaf"]}
