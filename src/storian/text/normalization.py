"""Text normalisation, which is the same for training labels, references and hypotheses."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

import regex

from storian.config.sections import TextNormalizationConfig
from storian.text.japanese import convert_to_hiragana

APOSTROPHES = "’‘ʼ`´′ʹꞌꞋ"
# Other scripts' terminal punctuation, such as the Ethiopic word space and the danda, often has no space after it.
WORD_SEPARATOR = regex.compile(r"[\p{Pd}/_…;\u200b[\p{Terminal_Punctuation}--[\p{ASCII}：．]]]", regex.V1)
# Separators only in context. A colon marks length inside a word, but is also typed for the Ethiopic word space.
CONTEXTUAL_SEPARATOR = re.compile(r"\.\.+|,(?<!\d,)|,(?!\d)|:(?<=[\u1200-\u137f]:)")
# Unicode classifies tone letters and the rhotic hook as symbols, but they are letters in a phonetic transcript.
LETTER_CLASSES = r"\p{L}\p{M}\p{N}\p{Co}'\u02b0-\u02ff\ua700-\ua721"
UNSPACED_SCRIPT_CLASS = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
SPACE_IN_UNSPACED_SCRIPT = regex.compile(
    rf"(?<={UNSPACED_SCRIPT_CLASS})(?<![\u0300-\u036f]) | (?={UNSPACED_SCRIPT_CLASS})"
)
# A fast test that skips the slow pattern above for most text. Thai has the lowest code points of these scripts.
UNSPACED_CANDIDATE = re.compile("[\u0e00-\U0010ffff]")


def apply_replacements(text: str, replacements: dict[str, str]) -> str:
    """Apply the literal `replacements` in one pass, preferring the longest match.

    Replacements correct transcripts, and are never applied to hypotheses.
    """
    text = unicodedata.normalize("NFC", text)
    if not replacements:
        return text
    replacements = {unicodedata.normalize("NFC", old): new for old, new in replacements.items()}
    # A lowercase rule such as `p$` also matches a sentence-initial `P$`. A rule with a capital is case-sensitive.
    patterns = (
        f"(?i:{regex.escape(old)})" if old.islower() else regex.escape(old)
        for old in sorted(replacements, key=lambda old: (-len(old), old))
    )

    def get_replacement(match: regex.Match[str]) -> str:
        old = match[0]
        return replacements[old] if old in replacements else replacements.get(old.lower(), old).capitalize()

    return regex.sub("|".join(patterns), get_replacement, text)


def normalize_text(text: str, config: TextNormalizationConfig) -> str:
    """Return `text` in NFC, with one space between words and no punctuation except apostrophes and `config.letters`."""
    text = unicodedata.normalize("NFC", text)
    if config.normaliser == "english":
        return " ".join(_load_english_normalizer()(text.replace("’", "'")).split())
    if config.normaliser == "chinese":
        text = _load_simplified_chinese_converter()(text)
    if config.normaliser == "hiragana":
        text = convert_to_hiragana(text)
    if config.case == "lower":
        text = text.replace("İ", "i").lower()  # lower() alone leaves a combining dot on the i
    letters = config.letters
    text = CONTEXTUAL_SEPARATOR.sub(lambda match: match[0] if match[0][0] in letters else " ", text)
    text = text.translate(_get_character_table(letters))
    text = " ".join([word for word in text.split() if word.strip("'")])
    if UNSPACED_CANDIDATE.search(text):
        text = SPACE_IN_UNSPACED_SCRIPT.sub("", text)
    return unicodedata.normalize("NFC", text)


class _CharacterTable(dict[int, str | None]):
    """A table for `str.translate` that folds apostrophes, turns separators into spaces and removes punctuation."""

    def __init__(self, letters: str) -> None:
        super().__init__({ord(mark): "'" for mark in APOSTROPHES} | {ord(letter): letter for letter in letters})

    def __missing__(self, code_point: int) -> str | None:
        character = chr(code_point)
        is_retained = regex.match(rf"[\s{LETTER_CLASSES}]", character)
        self[code_point] = " " if WORD_SEPARATOR.match(character) else character if is_retained else None
        return self[code_point]


_get_character_table = cache(_CharacterTable)


@cache
def _load_english_normalizer() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    normalizer: Callable[[str], str] = EnglishTextNormalizer()
    return normalizer


@cache
def _load_simplified_chinese_converter() -> Callable[[str], str]:
    from opencc import OpenCC

    converter: Callable[[str], str] = OpenCC("t2s").convert
    return converter
