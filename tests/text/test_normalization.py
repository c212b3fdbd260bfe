import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storian.config.sections import TextNormalizationConfig
from storian.text.normalization import apply_replacements, normalize_text


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("Zela, M̃oti-varu!", {}, "zela m̃oti varu"),
        ("ve\u0301lo", {}, "vélo"),
        ("ʻano ru’vem ruʼvem ru`vem", {}, "ʻano ru'vem ru'vem ru'vem"),
        ("one...two,three 3,000 ' four", {}, "one two three 3000 four"),
        ("ʔod͡ʑʰa ma˥˩ aː", {}, "ʔod͡ʑʰa ma˥˩ aː"),
        ("ko:ri ?a.", {}, "kori a"),
        ("ko:ri ?a-b.", {"letters": ":?-"}, "ko:ri ?a-b"),
        ("a^b]c\\d", {"letters": "^]\\"}, "a^b]c\\d"),
        ("ዘላ፡ሞቲ።ቫሩ:ኬና::", {}, "ዘላ ሞቲ ቫሩ ኬና"),
        ("ज़ेला।मोती زيلا،موتي", {}, "ज़ेला मोती زيلا موتي"),
        ("İpan I\u0307pan ipan ıpan", {}, "ipan ipan ipan ıpan"),
        ("İpan", {"case": "keep"}, "İpan"),
        ("taN Ta", {"case": "keep"}, "taN Ta"),
        ("今日は 晴れ、です。 a b", {}, "今日は晴れですa b"),
        ("p̃ m̃ aʼ b", {}, "p̃ m̃ a' b"),
        ("漢語， 很好", {"normaliser": "chinese"}, "汉语很好"),
        ("Mr. Grey’s colour is twenty-one.", {"normaliser": "english"}, "mister gray is color is 21"),
    ],
)
def test_normalize_text(text, settings, expected):
    assert normalize_text(text, TextNormalizationConfig(**settings)) == expected


@pytest.mark.slow
def test_english_normalization_equals_that_of_transformers(whisper_tiny):
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    reference_normalizer = EnglishTextNormalizer(json.loads((whisper_tiny / "normalizer.json").read_text()))
    for text in ("I've paid $5.50 on the 3rd, haven't I?", "A HUNDRED AND TWO NEIGHBOURS", "Dr. O'Neil's café (sic)"):
        assert normalize_text(text, TextNormalizationConfig(normaliser="english")) == reference_normalizer(text).strip()


@given(st.text())
def test_normalization_is_idempotent(text):
    normalized = normalize_text(text, TextNormalizationConfig())
    assert (
        normalize_text(normalized, TextNormalizationConfig()) == normalized == unicodedata.normalize("NFC", normalized)
    )


@pytest.mark.parametrize(
    ("text", "replacements", "expected"),
    [
        ("P$ale p$a", {"p$": "p̃"}, "P̃ale p̃a"),
        ("a.c abc", {".": "-"}, "a-c abc"),
        ("ab", {"a": "b", "b": "a"}, "ba"),
        ("ngg ng", {"ng": "ŋ", "ngg": "ŋg"}, "ŋg ŋ"),
        ("Nan", {"N": "ŋ"}, "ŋan"),
        ("a", {"a": r"\1"}, r"\1"),
    ],
)
def test_replacements_are_literal_and_applied_in_one_pass(text, replacements, expected):
    assert apply_replacements(text, replacements) == expected
