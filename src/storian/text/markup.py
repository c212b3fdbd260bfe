"""Detect and remove transcript markup: comments, events, pauses, speaker tags and marks of unintelligible speech."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import regex

from storian.text.markup_vocabulary import EVENT_WORD, UNINTELLIGIBLE_CODES, UNINTELLIGIBLE_PHRASE
from storian.text.normalization import UNSPACED_CANDIDATE, UNSPACED_SCRIPT_CLASS
from storian.utils.html_ruby import remove_ruby_text

SPEAKER_TAG = re.compile(r"\{\s*speaker\s*=\s*([^{}]*?)\s*\}", re.I)
MARKUP_CHARACTER = re.compile(r"[\[<{(（［【《*%&]")  # a fast test that skips all other patterns for most text
BRACKETED_SPAN = re.compile(
    r"\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]|\((?:[^()]|\([^()]*+\))*+\)|\{(?:[^{}]|\{[^{}]*+\})*+\}|<[^<>]*+>"
    r"|（[^（）]*+）|［[^［］]*+］|【[^【】]*+】|\*\w[\w ]{0,40}\*"
)
# Text after these is a comment by default. Text in any other brackets is speech, unless it is a pause or an event.
COMMENT_OPENERS = ("[", "<", "{", "((")
# SayMore's segments to skip, and CHAT's events, which survive a conversion to ELAN or Praat.
UNBRACKETED_MARK = re.compile(r"%(?:ignore|junk)%|&(?<!\S&)=\S+", re.I)
ANSI_COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")  # in a recogniser's output that was saved from a terminal
# A short parenthesised phrase that fills its line is a note or a guess, as in (door opens). A full sentence is speech.
PARENTHESIZED_LINE = re.compile(r"\s*\((?:[^\s()]++ ){0,3}[^\s()]++(?<![.!?。])\)\s*")
VOICE_QUALITY_SPAN = re.compile(r"<([A-Z@][A-Z\d@]{0,5}) ([^<>]*) \1>")  # Du Bois: <Q spoken words Q>
TIMED_PAUSE = re.compile(r"(?:\d+:)?\d*[.,]\d+|[\d:.,]+ ?(?:m?s|secs?|seconds?)\.?|\.{1,3}|…")
PAUSE_IN_SECONDS = re.compile(r"\d{1,2}\.?|\.?[hH]+")  # or a breath; next to a word, a tone or a letter
UNINTELLIGIBLE_TOKEN = regex.compile(r"(?<!\w)(?i:xxx+)(?!\w)|(?<![\w'’ʼ])(?:xx|yyy)(?![\w'’ʼ])")
UNINTELLIGIBLE_SYMBOLS = re.compile(r"(?<!\S)(\?{3,}|\*{3,})(?![^\s.,])")
UNINTELLIGIBLE_HINT = re.compile(r"[xXy?*][xXy?*]")  # a fast test for the two patterns above

WORD_CHARACTER = r"[\p{L}\p{M}'’]"
FRAGMENT_BEFORE = regex.compile(rf"(?r)({WORD_CHARACTER}++)[-=]?")
FRAGMENT_AFTER = regex.compile(rf"[-=]?({WORD_CHARACTER}++)")
BRACKETED_LETTERS = regex.compile(rf"[-=]?({WORD_CHARACTER}++:?)[-=]?")
UNSPACED_LETTER = regex.compile(UNSPACED_SCRIPT_CLASS)
HTML_TAGS = {"<i>", "<b>", "<u>", "<em>", "<p>"}
CLOSING_TAG = re.compile(r"[\[<{]/(\w+)[\]>}]")
MAX_LETTERS_INSIDE_WORD, MAX_LETTERS_AT_WORD_EDGE, MAX_SHORT_FRAGMENT_LETTERS = 4, 3, 2
MAX_EVENT_WORDS, MAX_FRAGMENT_LENGTH = 4, 40

# Whole annotations that Praat's silence detection and forced aligners write. Each is also a word in some language.
SILENCE_LABELS = {"sil", "sp", "spn", "SIL", "SP", "silent", "sounding", "silence", "pause", "noise"}
MIN_SILENCE_LABEL_SHARE = 0.1
ZERO_LABEL = "0"  # CHAT's action without speech


def find_tagged_speakers(text: str) -> list[str]:
    """Return the name in each `{SPEAKER=name}` tag of `text`."""
    return SPEAKER_TAG.findall(text)


def has_unintelligible_speech(text: str, letters: str = "") -> bool:
    """Return whether `text` marks speech that it does not transcribe. Characters in `letters` are never markup."""
    if MARKUP_CHARACTER.search(text):
        text = SPEAKER_TAG.sub(" ", text)
        if any(map(_is_unintelligible, _iter_brackets(text, letters))):
            return True
    if not UNINTELLIGIBLE_HINT.search(text):
        return False
    has_symbols = any(symbols[0] not in letters for symbols in UNINTELLIGIBLE_SYMBOLS.findall(text))
    return has_symbols or bool(UNINTELLIGIBLE_TOKEN.search(text))


def remove_markup(text: str, letters: str = "") -> str:
    """Return `text` without its comments, events, pauses and ruby text. Characters in `letters` are never markup."""
    if not MARKUP_CHARACTER.search(text):
        return text
    text = UNBRACKETED_MARK.sub(" ", SPEAKER_TAG.sub(" ", ANSI_COLOR_CODE.sub("", text)))
    if "(" not in letters and PARENTHESIZED_LINE.fullmatch(text):
        return ""
    if "<" in text or UNSPACED_CANDIDATE.search(text):
        text = VOICE_QUALITY_SPAN.sub(r" \2 ", remove_ruby_text(text))
    return _remove_brackets(text, letters)


def find_placeholder_labels(texts: list[str]) -> set[str]:
    """Return the words that mean "no speech" when they are a whole annotation. `texts` are one tier's annotations.

    In a word list `sil` may be a word and `0` a spoken digit, so the tier's other annotations decide.
    """
    counts = Counter(text.strip(" .") for text in texts)
    has_numerals = any(text.isdecimal() and text != ZERO_LABEL for text in counts)
    placeholders = set() if has_numerals else {ZERO_LABEL}
    if silence_labels := SILENCE_LABELS & counts.keys():
        word_counts = [len(remove_markup(text).split()) for text in counts.keys() - silence_labels - placeholders]
        has_sentences = sum(count > 1 for count in word_counts) > word_counts.count(1)
        min_count = 1 if has_sentences else max(2, MIN_SILENCE_LABEL_SHARE * len(texts))
        placeholders |= {label for label in silence_labels if counts[label] >= min_count}
    return placeholders


def _iter_brackets(text: str, letters: str) -> Iterator[re.Match[str]]:
    """Yield every bracketed span of `text`, an outer span before those nested in it."""
    for match in BRACKETED_SPAN.finditer(text):
        if match[0][0] not in letters:
            yield match
        if MARKUP_CHARACTER.search(content := match[0][1:-1]):
            yield from _iter_brackets(content, letters)


def _is_unintelligible(match: re.Match[str]) -> bool:
    if not _is_unintelligible_span(match[0], is_next_to_word=False):
        return False
    text, start, end = match.string, match.start(), match.end()
    is_next_to_word = bool(_get_fragment_before(text, start) or _get_fragment_after(text, end))
    return _is_unintelligible_span(match[0], is_next_to_word and not _is_nested_tag(match))


@lru_cache(maxsize=1024)
def _is_unintelligible_span(span: str, is_next_to_word: bool) -> bool:
    content = span[1:-1].strip()
    if not content.strip("?？"):  # in conversation analysis, empty parentheses are unintelligible speech
        return bool(content) or (span[0] == "(" and not is_next_to_word)
    if content.lower().rstrip(".") in UNINTELLIGIBLE_CODES:
        return len(content) > 2 or not is_next_to_word
    is_note = span.startswith(COMMENT_OPENERS) or len(content.split()) <= MAX_EVENT_WORDS
    return is_note and bool(UNINTELLIGIBLE_PHRASE.search(content))


def _remove_brackets(text: str, letters: str) -> str:
    """Remove the bracketed spans that are not speech. Normalisation later removes the brackets of the others."""
    closed_tags = set(CLOSING_TAG.findall(text))
    output_parts, position, before = [], 0, ""
    for match in BRACKETED_SPAN.finditer(text):
        span, content = match[0], match[0][1:-1]
        if match.start() > position:
            before = _get_fragment_before(text, match.start())
        after = _get_fragment_after(text, match.end())
        is_word_part = (before or after) and content not in closed_tags and not _is_nested_tag(match)
        if span[0] in letters or not (span.startswith(COMMENT_OPENERS) or _is_event(span, bool(before or after))):
            replacement = span[0] + _remove_brackets(content, letters) + span[-1]
        elif is_word_part and (spoken_letters := _get_spoken_letters(span, before, after)):
            replacement = spoken_letters
        else:
            replacement = " "  # a comment often has no space on either side
        output_parts += [text[position : match.start()], replacement]
        position, before = match.end(), "" if replacement == " " else replacement
    return "".join([*output_parts, text[position:]])


def _is_nested_tag(match: re.Match[str]) -> bool:
    """Return whether `match` is the inner tag of <<tag>spoken words>, as GAT and DoReCo write it."""
    return match.string.endswith("<<", 0, match.start() + 1)


@lru_cache(maxsize=1024)
def _is_event(span: str, is_next_to_word: bool) -> bool:
    """Return whether a bracketed `span` describes a pause or a non-speech sound."""
    content = BRACKETED_SPAN.sub(" ", span[1:-1]).strip()
    if TIMED_PAUSE.fullmatch(content) or (not is_next_to_word and PAUSE_IN_SECONDS.fullmatch(content)):
        return True
    return len(content.split()) <= MAX_EVENT_WORDS and bool(EVENT_WORD.search(content))


def _get_spoken_letters(span: str, before: str, after: str) -> str:
    """Return the letters of `span` if it is part of a word, as in ra[r]u or s<um>ulat, else "".

    `before` and `after` are the adjacent letters. A long or capitalised span is a comment typed without spaces.
    """
    match = BRACKETED_LETTERS.fullmatch(span[1:-1])
    if not match or span == "<br>" or EVENT_WORD.match(match[1]):
        return ""
    content, adjacent_letters = match[1], before[-1:] + after[:1]
    if UNSPACED_LETTER.search(adjacent_letters + content):  # in an unspaced script, every comment is next to letters
        return ""
    if len(content) > 1 and adjacent_letters.islower() and not (content if before else content[1:]).islower():
        return ""
    letter_count = sum(map(str.isalpha, content))
    if before and after:
        has_short_fragment = min(len(before), len(after)) <= MAX_SHORT_FRAGMENT_LETTERS
        return content if letter_count <= MAX_LETTERS_INSIDE_WORD or has_short_fragment else ""
    return content if letter_count <= MAX_LETTERS_AT_WORD_EDGE and span not in HTML_TAGS else ""


def _get_fragment_before(text: str, index: int) -> str:
    match = text[index - 1] != " " and FRAGMENT_BEFORE.match(text, max(index - MAX_FRAGMENT_LENGTH, 0), index)
    return match[1] if match else ""


def _get_fragment_after(text: str, index: int) -> str:
    match = text[index : index + 1].strip() and FRAGMENT_AFTER.match(text, index, index + MAX_FRAGMENT_LENGTH)
    return match[1] if match else ""
