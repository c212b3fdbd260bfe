"""Needs the open corpora: see docs/development.md."""

from collections import Counter

import pytest

from storian.config.sections import SplitConfig
from storian.corpus.splits.assignment import resolve_hold_out, split_corpus
from storian.errors import StorianError
from tests.support.samples import read_sample_corpus


@pytest.mark.parametrize(
    ("directory", "tier", "expected_count"),
    [
        ("kichwa", None, 3051 - 3),
        ("sarawak-malay", "Sarawak", 201),
        ("tusom", None, 2255),
        ("common-voice/ja", None, 699 + 125 + 170),
        *((f"common-voice/{code}", None, 100) for code in ("en", "fr", "zh-CN")),
        ("librispeech", None, 87),
    ],
)
def test_corpus_has_its_known_utterance_count(open_corpora, directory, tier, expected_count):
    assert len(read_sample_corpus(open_corpora / directory, tier=tier).utterances) == expected_count


def test_translation_tier_beside_the_transcription_is_ambiguous(open_corpora):
    with pytest.raises(StorianError, match=r"(?s)Sarawak:.*Malay:"):
        read_sample_corpus(open_corpora / "sarawak-malay")


@pytest.mark.parametrize(
    ("directory", "tier", "expected"),
    [
        ("kichwa", None, "recordings"),
        ("sarawak-malay", "Sarawak", "recordings"),
        ("tusom", None, "recordings"),
        ("iban", None, "given"),
        ("librispeech", None, "speakers"),
    ],
)
def test_auto_holds_out_whole_recordings_or_speakers(open_corpora, directory, tier, expected):
    assert resolve_hold_out(read_sample_corpus(open_corpora / directory, tier=tier), SplitConfig()) == expected


def test_repeated_tusom_words_stay_in_one_split(open_corpora):
    utterances = split_corpus(read_sample_corpus(open_corpora / "tusom"), SplitConfig(hold_out="utterances")).utterances
    texts = {utterance.text for utterance in utterances}
    assert len({(utterance.text, utterance.split) for utterance in utterances}) == len(texts)
    split_sizes = Counter(utterance.split for utterance in utterances)
    assert all(abs(split_sizes[split] - 225) < 5 for split in ("validation", "test"))
