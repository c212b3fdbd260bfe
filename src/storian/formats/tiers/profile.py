"""Measurements of a tier's content. Text is measured on a bounded sample, so the cost per tier is small."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from statistics import median
from typing import TypeVar

from storian.formats.tiers.languages import detect_language, get_translation_rank
from storian.formats.tiers.names import (
    PLACEHOLDER_SPEAKERS,
    SPEAKER_CODE,
    SPEAKER_COLUMN,
    TierRole,
    derive_speaker,
    get_declared_speaker,
    parse_tier_name,
)
from storian.formats.transcript import Annotation, Tier

SAMPLE_SIZE = 24
MAX_SAMPLE_CHARACTERS = 1000
TEXT_COMPARISON_SAMPLE_SIZE = 8
MAJORITY_SHARE = 0.8
GOLDEN_RATIO = (1 + 5**0.5) / 2
MIN_LETTERS_PER_SECOND, MAX_LETTERS_PER_SECOND = 1.0, 40.0
MIN_UTTERANCE_SECONDS = 0.2

MARKUP = re.compile(r"\[[^\[\]]*\]|<[^<>]*>|\{[^{}]*\}|\(\([^()]*\)\)|%\w+%")
NON_SPEECH = re.compile(
    rf"(?:{MARKUP.pattern}|[\s.,#*_-]|\([\d.]*\))*+"
    r"|\(?(?:sil|spn?|silen(?:ce|t)|sounding|pause|noise|music|laugh\w*|cough\w*|breath\w*)\)?",
    re.I,
)
PUNCTUATION = re.compile(r'[.,;:?!¿¡"“”()]')
LETTER = re.compile(r"[^\W\d_]")
NON_LETTERS = re.compile(r"[\W\d_]+")
SYLLABIC_CHARACTER = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]")
NUMBER = re.compile(r"\d{1,18}")
CODE = re.compile(r"\S*\d\d\S*|\S+\.(?i:wav|mp3|flac|eaf)")
TONE_NUMBERED_WORD = re.compile(r"(?:[^\d\s_./:]+(?:[1-5]{2,3}|\d)\.?)+[^\d\s_]*")
# `ma1` to `ma4` is a minimal set of tones, but `line1` to `line4` is a counter.
TONE_SYLLABLE = re.compile(r"(?!line|utt|se[gn]|item|unit|ref|id|story|text|word|turn)[^\d\s_.]{2,}([1-8]|[1-5]{2,3})")
SHORT_CODE = re.compile(r"[ivx]+|[^\W\d_]|\d+[a-z]|[A-Z]{1,3} ?\d*|[a-z]+\d")
GLOSS = re.compile(r"(?<![^\W_])[123](?:SG|PL|DU|sg|pl|du)|[a-z][-=.:][A-Z]{2,}|[A-Z]{2,}[-=.][a-z]|\w=\w+\|")
PERSON_NAME = re.compile(r"[^\s.?!]+|(?:[^\sa-z][^\s?!]*\s+){0,4}(?:[^\sa-z][^\s.?!]*|[A-Z]\.)|\w+ \w{1,2}")

AnnotationSpan = tuple[str, float, float]  # media_path, start, end
_T = TypeVar("_T")


class TierProfile:
    """Lazily computed statistics of the tiers of a transcript that differ only in their speaker.

    With `include_empty`, empty and non-speech annotations are counted too.
    """

    def __init__(self, tiers: list[Tier], include_empty: bool = False) -> None:
        self.tiers, self.include_empty = tiers, include_empty
        self.name = parse_tier_name(tiers[0])
        self.role = self.name.role or min(self.name.type_role, TierRole.UNKNOWN)
        self.has_joined_words = any(tier.has_joined_words for tier in tiers)
        self.has_word_tier = False  # set by the ranking if another tier divides this tier into words

    @cached_property
    def annotations(self) -> list[Annotation]:
        """The annotations that contain words, as opposed to only a pause or an event marker."""
        annotations = [annotation for tier in self.tiers for annotation in tier.annotations]
        if self.include_empty:
            return annotations
        return [
            annotation
            for annotation in annotations
            if (annotation.text[:1].isalpha() and len(annotation.text) > 9) or not NON_SPEECH.fullmatch(annotation.text)
        ]

    @cached_property
    def sample(self) -> list[Annotation]:
        return [
            annotation for annotation in sample_stratified(self.annotations, SAMPLE_SIZE) if annotation.text.strip()
        ]

    @cached_property
    def texts(self) -> list[str]:
        return [MARKUP.sub(" ", annotation.text[:MAX_SAMPLE_CHARACTERS]).strip() for annotation in self.sample]

    @cached_property
    def word_counts(self) -> Counter[str]:
        return Counter(PUNCTUATION.sub("", " ".join(self.texts).lower()).split())

    @cached_property
    def distinct_count(self) -> int:
        return 1 if self.is_counter else len({annotation.text for annotation in self.annotations})

    @cached_property
    def spans(self) -> list[AnnotationSpan]:
        return sorted(get_span(annotation) for annotation in self.annotations if not annotation.error_message)

    @cached_property
    def timed_annotations(self) -> list[Annotation]:
        """The annotations of `spans`, in the same order."""
        return sorted((annotation for annotation in self.annotations if not annotation.error_message), key=get_span)

    @cached_property
    def recordings(self) -> set[str]:
        return {media_path for media_path, _, _ in self.spans}

    @cached_property
    def total_seconds(self) -> float:
        return sum(end - start for _, start, end in self.spans)

    @cached_property
    def median_seconds(self) -> float | None:
        durations = [annotation.end - annotation.start for annotation in self.sample if annotation.end]
        return median(durations) if durations else None

    @cached_property
    def letter_rate(self) -> float | None:
        """The median of letters per second, or None if no annotation has a duration."""
        rates = [
            count_letters(annotation.text) / (annotation.end - annotation.start)
            for annotation in self.sample
            if annotation.end and annotation.end > annotation.start
        ]
        return median(rates) if rates else None

    @cached_property
    def letter_count(self) -> float:
        """The number of letters in all annotations, extrapolated from the sample."""
        return count_letters(" ".join(self.texts)) * len(self.annotations) / max(len(self.texts), 1)

    @cached_property
    def language(self) -> str:
        """The language of wider communication that the name or the words indicate, or ""."""
        return self.name.language or detect_language(self.word_counts)

    @property
    def translation_rank(self) -> int:
        return get_translation_rank(self.language)

    @cached_property
    def speakers(self) -> set[str]:
        names = {get_declared_speaker(tier) for tier in self.tiers} | {annotation.speaker for annotation in self.sample}
        if not any(names) and not self.name.is_phonetic:
            names = {name for name in map(derive_speaker, self.tiers) if SPEAKER_CODE.fullmatch(name)}
        return {name.lower() for name in names} - PLACEHOLDER_SPEAKERS

    @cached_property
    def has_sentences(self) -> bool:
        is_unspaced = any(map(SYLLABIC_CHARACTER.search, self.texts))
        return is_unspaced or self.word_counts.total() >= 1.5 * max(len(self.texts), 1)

    @cached_property
    def is_punctuated(self) -> bool:
        return is_majority(text.endswith((".", "?", "!", ",")) for text in self.texts)

    @cached_property
    def is_repetitive(self) -> bool:
        return bool(self.texts) and not self.include_empty and 2 * self.distinct_count <= len(self.annotations)

    @cached_property
    def has_speech_rate(self) -> bool:
        if self.letter_rate is None or self.median_seconds is None:
            return True
        is_plausible_rate = MIN_LETTERS_PER_SECOND <= self.letter_rate <= MAX_LETTERS_PER_SECOND
        return is_plausible_rate and self.median_seconds >= MIN_UTTERANCE_SECONDS

    @cached_property
    def contains_speaker_names(self) -> bool:
        if not SPEAKER_COLUMN.fullmatch(self.name.family):
            return False
        if not self.texts or (self.is_repetitive and self.word_counts.total() <= 4 * len(self.texts)):
            return True
        is_word_list = len(self.texts) > 1 and all(
            text.islower() and not SPEAKER_CODE.fullmatch(text) for text in self.texts
        )
        return is_majority(map(PERSON_NAME.fullmatch, self.texts)) and not is_word_list

    @cached_property
    def contains_identifiers(self) -> bool:
        """Whether the texts are numbers, codes, or a label with a counter. Words with tone numbers do not count."""
        texts = self.texts
        joined_text = " ".join(texts)
        if not NUMBER.search(joined_text) and LETTER.search(joined_text) and not CODE.fullmatch(texts[0]):
            return False
        if not is_majority(NUMBER.search(text) or not LETTER.search(text) or CODE.fullmatch(text) for text in texts):
            return False
        if is_majority(
            not LETTER.search(text) or (CODE.fullmatch(text) and not TONE_NUMBERED_WORD.fullmatch(text))
            for text in texts
        ):
            return True
        return self.is_counter and (self.role <= TierRole.UNKNOWN or self.word_counts.total() <= 3 * len(texts))

    @cached_property
    def is_counter(self) -> bool:
        """Whether the annotations are one label with a changing number, as in `line 1`, `line 2`."""
        if not any(map(NUMBER.search, self.texts[:2])):
            return False
        if len(self.texts) <= 8 and all(map(TONE_SYLLABLE.fullmatch, self.texts)):
            return False
        if len({text.rstrip("0123456789") for text in self.texts}) == 1 < len(self.texts) and " " in self.texts[0]:
            return True
        labels = [(NUMBER.sub("", text), list(map(int, NUMBER.findall(text)))) for text in self.texts]
        increment_count = sum(first[0] == second[0] and first[1] < second[1] for first, second in pairwise(labels))
        return increment_count >= max(0.7 * (len(labels) - len(self.tiers)), 1)

    @cached_property
    def contains_short_codes(self) -> bool:
        return is_majority(map(SHORT_CODE.fullmatch, self.texts))

    @cached_property
    def contains_linguistic_analysis(self) -> bool:
        """Whether the texts are interlinear glosses or phone segments."""
        text = " ".join(self.texts[:TEXT_COMPARISON_SAMPLE_SIZE])
        if len(GLOSS.findall(text)) > max(0.25 * len(text.split()), 1):
            return True
        is_brief = self.median_seconds is not None and self.median_seconds < 0.15
        return is_brief and len(self.texts) >= 8 and is_majority(len(label) <= 3 for label in self.texts)

    @cached_property
    def may_be_speech(self) -> bool:
        if (
            self.role == TierRole.ANNOTATION
            or not self.annotations
            or self.contains_speaker_names
            or self.contains_identifiers
        ):
            return False
        return self.role == TierRole.SPEECH or not self.contains_linguistic_analysis

    def clear_caches(self) -> None:
        """Free the per-annotation caches, which would otherwise stay in memory for every file of a corpus."""
        for attribute in ("annotations", "spans", "timed_annotations", "sample", "texts", "word_counts"):
            self.__dict__.pop(attribute, None)

    def find_overlapping(self, span: AnnotationSpan) -> Iterator[int]:
        """Yield the indices in `spans` of the annotations that overlap `span`."""
        media_path, start, end = span
        # For each speaker, one annotation that starts before `span` can extend into it.
        first_index = max(bisect_left(self.spans, (media_path, start)) - len(self.tiers), 0)
        for index in range(first_index, bisect_left(self.spans, (media_path, end))):
            if self.spans[index][0] == media_path and self.spans[index][2] > start:
                yield index


def contains_speaker_names(tier: Tier) -> bool:
    return bool(SPEAKER_COLUMN.fullmatch(parse_tier_name(tier).family)) and TierProfile([tier]).contains_speaker_names


def sample_stratified(items: Sequence[_T], size: int) -> Sequence[_T]:
    """Return `size` items in order, one per stratum. A fixed stride could miss one of two alternating speakers."""
    if len(items) <= size:
        return items
    return [items[index] for index in _list_sample_indices(len(items), size)]


@lru_cache(maxsize=1024)
def _list_sample_indices(item_count: int, size: int) -> list[int]:
    bounds = [index * item_count // size for index in range(size + 1)]
    return [low + int(low * GOLDEN_RATIO % 1 * (high - low)) for low, high in pairwise(bounds)]


def is_majority(conditions: Iterable[object]) -> bool:
    """Return whether at least MAJORITY_SHARE of `conditions` are true. An empty iterable gives False."""
    results = list(map(bool, conditions))
    return bool(results) and sum(results) >= MAJORITY_SHARE * len(results)


def get_span(annotation: Annotation) -> AnnotationSpan:
    """An annotation with no end covers a whole clip, and is given a duration of one second."""
    return annotation.media_path, annotation.start, annotation.start + 1 if annotation.end is None else annotation.end


def count_letters(text: str) -> int:
    """A Han, kana or Hangul character is a syllable, and counts as three letters."""
    text = NON_LETTERS.sub("", MARKUP.sub("", text))
    return len(text) + 2 * len(SYLLABIC_CHARACTER.findall(text))
