"""Convert Japanese text to hiragana, with the readings in Sudachi's dictionary."""

import unicodedata
from functools import cache
from typing import Any

import regex

from storian.errors import require_extra

KATAKANA_TO_HIRAGANA = {code_point: code_point - 0x60 for code_point in range(ord("ァ"), ord("ヶ") + 1)}
KANJI = regex.compile(r"\p{Han}")
KATAKANA_WORD = regex.compile(r"[\p{Katakana}ー・]+")
NON_HIRAGANA_LETTER = regex.compile(r"[\p{L}--[\p{Hiragana}ー]]", regex.V1)
PROPER_NOUN_TAG = "固有名詞"
MAX_CHUNK_CHARACTERS = 10_000  # Sudachi rejects input of more than 49,149 bytes


def convert_to_hiragana(text: str) -> str:
    """Replace each word that has kanji with its reading. Other words, as in a hypothesis, keep their kana spelling."""
    readings = (
        morpheme.reading_form() or morpheme.surface() if KANJI.search(morpheme.surface()) else morpheme.surface()
        for morpheme in _tokenize_text(text)
    )
    return "".join(readings).translate(KATAKANA_TO_HIRAGANA)


def get_unreadable_reason(text: str) -> str:
    """Return the reason that `text` has no reliable hiragana reading, or "".

    As in the CTC paper (docs/ctc.md), this rejects digits and foreign names, whose readings are ambiguous.
    """
    if regex.search(r"\d", unicodedata.normalize("NFKC", text)):
        return "has digits"
    proper_nouns = (
        morpheme.surface() for morpheme in _tokenize_text(text) if morpheme.part_of_speech()[1] == PROPER_NOUN_TAG
    )
    if regex.search(r"\p{Latin}", text) or any(map(KATAKANA_WORD.fullmatch, proper_nouns)):
        return "has a non-Japanese name"
    return "has a word with no known reading" if NON_HIRAGANA_LETTER.search(convert_to_hiragana(text)) else ""


def _tokenize_text(text: str) -> list[Any]:
    text = unicodedata.normalize("NFKC", text)
    chunks = (text[start : start + MAX_CHUNK_CHARACTERS] for start in range(0, len(text), MAX_CHUNK_CHARACTERS))
    return [morpheme for chunk in chunks for morpheme in _load_tokenizer().tokenize(chunk)]


@cache
def _load_tokenizer() -> Any:
    with require_extra("japanese", "`normaliser: hiragana`"):
        from sudachipy import Dictionary

        return Dictionary().tokenizer()
