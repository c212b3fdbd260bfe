"""Detect speakers that are named in an annotation's text, by a tag (`{SPEAKER=AA}`) or a label (`AA:` or `(AA)`).

An annotation may also start with a real word and a colon, or with a vowel and its length mark. So a prefix is a speaker
label only if the other annotations of its tier follow that convention.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

from storian.formats.transcript import Annotation
from storian.text.markup import SPEAKER_TAG, find_tagged_speakers, has_unintelligible_speech
from storian.text.markup_vocabulary import EVENT_WORD

NAME_WORD = r"(?:(?:\p{Lu}\p{M}*\.){1,4}\p{Lu}?|(?:Dr|Mrs?|Ms)\.|\p{Lu}[\p{L}\p{M}\d_'’-]{0,24}+)"
NAME = rf"(?P<name>{NAME_WORD}(?: (?:{NAME_WORD}|\d{{1,3}})){{0,2}})"
# Only initials may directly precede a word: Ko:ri has a long vowel, and (Be)cause an unspoken syllable.
LABEL = (
    rf"(?:\({NAME}\)(?: ?:)?|\[{NAME}\](?: ?:)?|\*?{NAME} ?[:：])"
    r"(?:(?![\p{Ll}\p{M}\d:/])|(?<=[\p{Lu}\d]{2}\W)(?=\p{Ll}))"
)
# Dialogue dashes, chevrons and comments may precede a label.
LABEL_PREFIX = regex.compile(r"(?:[\s>–—-]++|\[[^\[\]]*+\]|\{[^{}]*+\}|\(\([^()]*+\)\)){0,6}?")
LEADING_LABEL = regex.compile(rf"{LABEL_PREFIX.pattern}(?P<label>{LABEL})")
LABEL_PUNCTUATION = re.compile(r"[:：(\[]")
LABEL_START = re.compile(r"(?<![^\s>–—\]})-])[^\sa-z]")
ANY_LABEL = regex.compile(LABEL)
INITIALS = regex.compile(r"(?:\p{Lu}\p{M}*\.?){2,4}\d{0,3}")
NUMBERED_SPEAKER = regex.compile(
    r"(?i)(?:speaker|spkr?|interviewer|interviewee|participant|hablante|locuteur|sprecher)[ _-]?(?:\d{1,3}|[a-z])?"
    r"|(?-i:S|SP|L|P)\d{1,2}"
)
# Abbreviations, and the usual codes for a noise, a laugh, a breath, a cough and a lip smack.
ABBREVIATIONS, EVENT_CODES = {"OK", "O.K.", "NB", "N.B.", "TV"}, {"[NS]", "[LG]", "[BR]", "[CG]", "[LS]", "(H)"}
LENGTH_COLON = regex.compile(r"[\p{Ll}\p{M}]:[\p{Ll}:]")
WORD = regex.compile(r"[\p{L}\p{M}\d]+")
# The share of a tier's annotations that must start with a label for all initials, or all capitalised words, to count.
MIN_SHARE_FOR_INITIALS, MIN_SHARE_FOR_NAMES = 0.5, 0.75


class AttributedText(NamedTuple):
    text: str  # without its speaker labels
    speaker: str
    possible_speakers: tuple[str, ...]  # everyone who may speak in it


def attribute_speakers(
    annotations: list[Annotation], default_speaker: str, letters: str, is_one_recording: bool
) -> Iterator[AttributedText]:
    """Yield the text and the speakers of each of a tier's `annotations`, which are in chronological order.

    A tag applies until the next tag or label. So does a label, but only within its recording and for annotations that
    have no speaker. A colon in `letters` marks length, so more evidence is required for it to end a label.
    """
    known_speakers = {annotation.speaker for annotation in annotations} | {default_speaker}
    label_names = _find_label_names(
        [annotation.text for annotation in annotations], known_speakers - {""}, letters, is_one_recording
    )
    tagged_speaker, speaker_by_media_path = "", dict[str, str]()
    for annotation in annotations:
        text, tier_speaker = annotation.text, annotation.speaker or default_speaker
        speaker = (
            tagged_speaker or annotation.speaker or speaker_by_media_path.get(annotation.media_path) or default_speaker
        )
        possible_speakers: tuple[str, ...] = (
            (speaker,) if speaker in (tagged_speaker, tier_speaker) else (speaker, tier_speaker)
        )
        if "{" in text and (tags := find_tagged_speakers(text)):
            possible_speakers = (*tags, *(() if SPEAKER_TAG.match(text.lstrip()) else possible_speakers))
            speaker = tagged_speaker = tags[-1] or tier_speaker
        elif label_names and (labels := _find_labels(text, label_names)):
            names = [label["name"] for label in labels]
            starts_with_label = not labels[0].start() or LABEL_PREFIX.fullmatch(text, 0, labels[0].start())
            possible_speakers = (*names, *((tier_speaker,) if starts_with_label else possible_speakers))
            speaker = tier_speaker if _is_abbreviation(names[-1], tier_speaker) else names[-1]
            tagged_speaker, speaker_by_media_path[annotation.media_path] = "", speaker
            for label in reversed(labels):
                text = f"{text[: label.start()]} {text[label.end() :]}"
        if len(possible_speakers) > 1:
            possible_speakers = tuple(dict.fromkeys(filter(None, possible_speakers)))
        yield AttributedText(text, " ".join(speaker.split()), possible_speakers)


def _find_label_names(texts: list[str], known_speakers: set[str], letters: str, is_one_recording: bool) -> set[str]:
    """Return the names that start some of `texts` and are speaker labels, not spoken words."""
    texts = [text for text in texts if text.strip()]
    matches = {
        index: match
        for index, text in enumerate(texts)
        if LABEL_PUNCTUATION.search(text)
        and (match := LEADING_LABEL.match(text))
        and not _is_other_markup(*match.group("label", "name"))
    }
    if not matches:
        return set()
    counts = Counter(match["name"] for match in matches.values())
    bodies = [text[matches[index].end() :] if index in matches else text for index, text in enumerate(texts)]
    body = "\n".join(bodies)
    is_upper_case = body.isupper()
    vocabulary = {word for word in WORD.findall(" ".join(set(body.split()))) if word.islower() or is_upper_case}
    colon_is_length = ":" in letters or bool(LENGTH_COLON.search(body))
    known_names = {name for speaker in known_speakers for name in _list_short_forms(speaker)}
    labeled_share = len(matches) / len(texts)
    is_mostly_labeled = len(matches) > 1 and labeled_share >= MIN_SHARE_FOR_NAMES
    initials_count = sum(count for name, count in counts.items() if INITIALS.fullmatch(name))
    recurring_name_count = sum(count > 1 for count in counts.values())

    def is_label(index: int, match: regex.Match[str]) -> bool:
        name, is_parenthesized = match["name"], match["label"].startswith("(")
        is_word = name in vocabulary or name.lower() in vocabulary
        may_be_length = colon_is_length and match["label"].endswith(f"{name}:")
        if NUMBERED_SPEAKER.fullmatch(name) or (name in known_names and (len(name) > 1 or not may_be_length)):
            return True
        is_initials = bool(INITIALS.fullmatch(name))
        if match["label"].endswith("]"):  # may also be a comment, or the code of a language
            return is_mostly_labeled and not known_speakers and (is_initials or len(name) == 1)
        if is_initials and not is_upper_case:
            is_convention = index == 0 or initials_count > 1 or (len(name) == 2 and not may_be_length)
            is_likely = is_parenthesized or (is_one_recording and is_convention)
            return labeled_share >= MIN_SHARE_FOR_INITIALS or (is_likely and not is_word)
        if is_mostly_labeled and may_be_length:
            return recurring_name_count > 1
        if is_mostly_labeled:
            is_among_names = recurring_name_count > 0 and initials_count < len(matches) / 2
            return counts[name] > 1 or len(name) == 1 or is_among_names
        has_alternating_turns = is_one_recording and counts[name] > 1 and recurring_name_count > 1
        return has_alternating_turns and not is_word and not may_be_length

    first_indices = {match["label"]: index for index, match in reversed(matches.items())}
    return {matches[index]["name"] for index in first_indices.values() if is_label(index, matches[index])}


@lru_cache(maxsize=1024)
def _is_other_markup(label: str, name: str) -> bool:
    if label in EVENT_CODES or name in ABBREVIATIONS:
        return True
    return bool(EVENT_WORD.search(name)) or has_unintelligible_speech(label)


def _find_labels(text: str, label_names: set[str]) -> list[regex.Match[str]]:
    """Return the speaker labels in `text`. Other initials count after a label, as a speaker may never be first."""
    labels: list[regex.Match[str]] = []
    search_end = max(map(text.rfind, ":：)]"))  # every label ends with one of these
    for start in LABEL_START.finditer(text, 0, search_end):
        if (labels and start.start() < labels[-1].end()) or not (match := ANY_LABEL.match(text, start.start())):
            continue
        name, previous_characters = match["name"], text[max(match.start() - 2, 0) : match.start()]
        is_other_speaker = labels and match[0][-1] == labels[0][0][-1] and INITIALS.fullmatch(name)
        # Within a sentence, a name before a colon is more often a mention than a label.
        starts_turn = not previous_characters[:1].isalnum() or INITIALS.fullmatch(name)
        if (name in label_names or is_other_speaker) and starts_turn and not _is_other_markup(match[0], name):
            labels.append(match)
    return labels


def _list_short_forms(speaker: str) -> set[str]:
    """Return the labels that a transcript may use for `speaker`: for Ann Lee, also Ann and AL, in either case."""
    words = speaker.split()
    forms = {speaker, *words[:1], *(["".join(word[0] for word in words)] if len(words) > 1 else [])}
    return forms | {form.upper() for form in forms}


@lru_cache(maxsize=1024)
def _is_abbreviation(name: str, speaker: str) -> bool:
    return name.replace(".", "") in _list_short_forms(speaker)
