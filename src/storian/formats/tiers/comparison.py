"""Pairwise comparison of tiers: time overlap, text similarity, and correlation of text length with duration."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import StatisticsError, correlation, median

from storian.formats.tiers.names import TierRole
from storian.formats.tiers.profile import (
    MAJORITY_SHARE,
    MARKUP,
    NON_LETTERS,
    SAMPLE_SIZE,
    TEXT_COMPARISON_SAMPLE_SIZE,
    TierProfile,
    count_letters,
    get_span,
    sample_stratified,
)
from storian.formats.transcript import Annotation

MIN_CORRELATION_SAMPLE_SIZE, MAX_CORRELATION_SAMPLE_SIZE = 20, 300
MIN_DURATION_CORRELATION = 0.7
MAX_UNRELATED_AGREEMENT = 0.3  # of `measure_text_agreement`, for a text and its translation
BOUNDARY_TOLERANCE_SECONDS = 0.06
MIN_TEXT_AGREEMENT = 0.6  # for a text and a version of it
MAX_COMPARED_LETTERS = 200  # long texts share many trigrams in any two languages
MAX_TURN_OVERLAP = 0.4
MAX_ALIGNED_SHARE = 0.3


def are_competing(first: TierProfile, second: TierProfile) -> bool:
    """Return whether two tiers annotate the same speech, as opposed to alternating turns."""
    if first.spans and second.spans and first.recordings.isdisjoint(second.recordings):
        return False
    shorter, longer = sorted((first, second), key=lambda profile: profile.total_seconds)
    covered_share, aligned_share = measure_overlap(shorter, longer)
    if aligned_share > MAX_ALIGNED_SHARE:
        return True
    if _have_distinct_speakers(first, second):  # a listener's backchannels all overlap the narrator
        return covered_share >= MAJORITY_SHARE and shorter.total_seconds >= 0.5 * longer.total_seconds
    return covered_share > MAX_TURN_OVERLAP


def _have_distinct_speakers(first: TierProfile, second: TierProfile) -> bool:
    return bool(first.speakers and second.speakers) and first.speakers.isdisjoint(second.speakers)


def has_same_text(first: TierProfile, second: TierProfile, are_related: bool) -> bool:
    """Return whether two tiers are versions of the same text. `are_related` means that one is an ancestor.

    A related language has similar words, so two independent tiers qualify only if their letters are identical.
    """
    agreement = measure_text_agreement(first, second)
    is_derived = are_related or divides_into_words(first, second) or divides_into_words(second, first)
    is_similar = agreement >= MIN_TEXT_AGREEMENT and is_derived and first.name.language == second.name.language
    return agreement == 1 or is_similar


def divides_into_words(profile: TierProfile, other_profile: TierProfile) -> bool:
    """Return whether `profile` has a word-level segmentation and `other_profile` a coarser segmentation."""
    if profile.has_joined_words:
        return not other_profile.has_joined_words
    return not profile.has_sentences and (profile.median_seconds or 0) * 1.5 < (other_profile.median_seconds or 0)


def contains_labels(profile: TierProfile, other_profile: TierProfile) -> bool:
    """Return whether `profile` contains only category labels or headings for the speech in `other_profile`."""
    if not profile.texts or not other_profile.texts:
        return False
    has_stronger_role = profile.role > max(other_profile.role, TierRole.UNKNOWN)
    is_more_varied = (
        other_profile.has_sentences
        and not (profile.has_sentences or other_profile.is_repetitive)
        and profile.role <= TierRole.UNKNOWN
    )
    if profile.is_repetitive and (1 if is_more_varied else 2) * profile.distinct_count <= other_profile.distinct_count:
        is_constant = profile.distinct_count <= 2 and other_profile.has_sentences and not other_profile.language
        return not has_stronger_role or is_constant
    if other_profile.has_sentences and not has_stronger_role:
        is_partial = not profile.has_sentences and 2 * profile.total_seconds < other_profile.total_seconds
        if profile.contains_short_codes or (
            is_partial and not profile.has_joined_words and divides_into_words(profile, other_profile)
        ):
            return True
    has_few_words = 3 * len(profile.word_counts) <= min(profile.word_counts.total(), len(other_profile.word_counts))
    if has_few_words and 2 * len(profile.texts) >= len(other_profile.texts) and not profile.language:
        return not has_stronger_role
    if (
        2 * len(profile.annotations) > len(other_profile.annotations)
        or profile.letter_rate is None
        or not other_profile.has_speech_rate
    ):
        return False
    is_short = profile.letter_rate < 0.4 * (other_profile.letter_rate or 0)
    return is_short and profile.letter_rate < (1 if has_stronger_role else 6)


def measure_overlap(profile: TierProfile, other_profile: TierProfile) -> tuple[float, float]:
    """Return two shares of `profile`: its time that `other_profile` covers, and its spans with the same boundaries."""
    spans = sample_stratified(profile.spans, SAMPLE_SIZE)
    covered_seconds, total_seconds, aligned_count = 0.0, 0.0, 0
    for span in spans:
        _, start, end = span
        overlapping_spans = [other_profile.spans[index][1:] for index in other_profile.find_overlapping(span)]
        total_seconds += end - start
        overlaps = (min(end, other_end) - max(start, other_start) for other_start, other_end in overlapping_spans)
        covered_seconds += min(sum(overlaps), end - start)
        aligned_count += any(
            max(abs(other_start - start), abs(other_end - end)) < BOUNDARY_TOLERANCE_SECONDS
            for other_start, other_end in overlapping_spans
        )
    return (covered_seconds / total_seconds, aligned_count / len(spans)) if total_seconds > 0 else (1.0, 1.0)


def pair_texts(coarse: TierProfile, fine: TierProfile, size: int) -> Iterator[tuple[Annotation, str]]:
    """Yield up to `size` annotations of `coarse`, each with the concatenated text of `fine` within its span."""
    if 2 * len(fine.spans) < len(coarse.spans):  # `fine` is partial: sample where it has text
        spans = sample_stratified(fine.spans, size)
        indices = [index for span in spans for index in coarse.find_overlapping(span)]
        annotations = [coarse.timed_annotations[index] for index in indices[:size]]
    else:
        annotations = list(sample_stratified(coarse.timed_annotations, size))
    for annotation in annotations:
        span = get_span(annotation)
        enclosed_annotations = [
            fine.timed_annotations[index]
            for index in fine.find_overlapping(span)
            if span[1] <= sum(fine.spans[index][1:]) / 2 <= span[2]
        ]
        if text := " ".join(enclosed.text for enclosed in enclosed_annotations).strip():
            yield annotation, text


def measure_text_agreement(first: TierProfile, second: TierProfile) -> float:
    """Return the median Dice coefficient of the letter trigrams that two tiers contain for the same spans."""
    coarse, fine = (first, second) if (first.median_seconds or 0) >= (second.median_seconds or 0) else (second, first)
    scores = []
    for annotation, text in pair_texts(coarse, fine, TEXT_COMPARISON_SAMPLE_SIZE):
        letters, other_letters = _extract_letters(annotation.text), _extract_letters(text)
        if letters == other_letters:
            scores.append(float(bool(letters)))
        else:
            trigrams = set(_iter_trigrams(letters[:MAX_COMPARED_LETTERS]))
            other_trigrams = set(_iter_trigrams(other_letters[:MAX_COMPARED_LETTERS]))
            scores.append(min(2 * len(trigrams & other_trigrams) / (len(trigrams) + len(other_trigrams)), 0.99))
        if len(scores) == 3 and max(scores) < MAX_UNRELATED_AGREEMENT:
            break
    return median(scores) if scores else 0.0


def compare_duration_fit(first: TierProfile, second: TierProfile) -> float:
    """Return Williams's t, which is positive if text length correlates with duration more in `first` than `second`.

    It is 0 if the tiers share too few spans, or if neither text length correlates with the duration.
    """
    first_count, second_count = len(first.annotations), len(second.annotations)
    if min(first_count, second_count) < MIN_CORRELATION_SAMPLE_SIZE or not 0.5 < first_count / second_count < 2:
        return 0.0
    rows = [
        (annotation.end - annotation.start, count_letters(annotation.text), count_letters(text))
        for annotation, text in pair_texts(first, second, MAX_CORRELATION_SAMPLE_SIZE)
        if annotation.end and annotation.text.strip()
    ]
    if (row_count := len(rows)) < MIN_CORRELATION_SAMPLE_SIZE:
        return 0.0
    durations, first_lengths, second_lengths = zip(*rows, strict=True)
    first_r, second_r = _compute_correlation(durations, first_lengths), _compute_correlation(durations, second_lengths)
    mutual_r = _compute_correlation(first_lengths, second_lengths)
    if max(first_r, second_r) < MIN_DURATION_CORRELATION:
        return 0.0
    determinant = 1 - first_r**2 - second_r**2 - mutual_r**2 + 2 * first_r * second_r * mutual_r
    variance = 2 * determinant * (row_count - 1) / (row_count - 3) + (first_r + second_r) ** 2 / 4 * (1 - mutual_r) ** 3
    return (first_r - second_r) * math.sqrt((row_count - 1) * (1 + mutual_r) / max(variance, 1e-9))


def _compute_correlation(first: Sequence[float], second: Sequence[float]) -> float:
    try:
        return max(correlation(first, second), -1.0)
    except StatisticsError:  # one input is constant
        return 0.0


def measure_language_similarity(first: TierProfile, second: TierProfile) -> float:
    """Return the cosine similarity of two tiers' character trigram counts, which is high within a language."""
    counts, other_counts = (
        Counter(trigram for word in profile.word_counts.elements() for trigram in _iter_trigrams(word))
        for profile in (first, second)
    )
    norm = math.hypot(*counts.values()) * math.hypot(*other_counts.values())
    return sum(count * other_counts[trigram] for trigram, count in counts.items()) / norm if norm else 0.0


def _iter_trigrams(text: str) -> Iterator[str]:
    padded = f" {text} "
    return (padded[index : index + 3] for index in range(len(text)))


def _extract_letters(text: str) -> str:
    return NON_LETTERS.sub("", unicodedata.normalize("NFD", MARKUP.sub("", text).lower()))
