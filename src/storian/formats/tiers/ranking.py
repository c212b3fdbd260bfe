"""Ranking of the tiers of a single transcript, to select those that contain the transcription.

Of tiers that annotate the same speech, one must outrank the others. Tiers that alternate belong to different speakers.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations

from storian.formats.tiers.comparison import (
    MAX_UNRELATED_AGREEMENT,
    are_competing,
    compare_duration_fit,
    contains_labels,
    divides_into_words,
    has_same_text,
    measure_overlap,
    measure_text_agreement,
    pair_texts,
)
from storian.formats.tiers.names import SPEAKER_CODE, TierRole, get_declared_speaker, has_proper_name, parse_tier_name
from storian.formats.tiers.profile import MAJORITY_SHARE, TierProfile, count_letters, is_majority
from storian.formats.tiers.speakers import is_other_speaker, may_be_other_speaker
from storian.formats.transcript import Tier

MIN_T_FOR_SELECTION, MIN_T_FOR_AMBIGUITY = 4.0, 2.5  # of `compare_duration_fit`
MAX_UTTERANCE_SECONDS = 30.0


@dataclass
class TierRanking:
    selected: list[TierProfile] = field(default_factory=list)
    ambiguous: list[TierProfile] = field(default_factory=list)  # if not empty, the transcript must be rejected
    outranked: list[tuple[TierProfile, TierProfile]] = field(default_factory=list)  # (loser, winner), distinct texts


def build_profiles(tiers: list[Tier], include_empty: bool = False) -> list[TierProfile]:
    """Return one profile for each family of tiers, or for each tier where one speaker has two of a family."""
    families: dict[tuple[str, bool, str], list[Tier]] = defaultdict(list)
    initials_tiers = [
        tier for tier in tiers if not tier.parent and tier.name.isupper() and SPEAKER_CODE.fullmatch(tier.name)
    ]
    for tier in tiers:
        name = parse_tier_name(tier)
        families[name.family, not name.role and name.type_role == TierRole.ANNOTATION, name.language].append(tier)
    profiles = []
    for family in families.values():
        has_distinct_speakers = len(set(map(get_declared_speaker, family))) == len(family)
        for group in [family] if has_distinct_speakers else [[tier] for tier in family]:
            profiles.append(TierProfile(group, include_empty))
    if len(initials_tiers) > 1:
        _reinterpret_initials(
            [profile for profile in profiles if any(profile.tiers[0] is tier for tier in initials_tiers)]
        )
    return profiles


def _reinterpret_initials(profiles: list[TierProfile]) -> None:
    """`MB` or `ES` is a speaker, not morphemes or Spanish, if it alternates with the other tiers named by initials."""
    profiles = [profile for profile in profiles if profile.annotations]
    for profile in profiles:
        other_profiles = [other_profile for other_profile in profiles if other_profile is not profile]
        if (
            other_profiles
            and (profile.role < TierRole.UNKNOWN or profile.name.language)
            and not any(are_competing(profile, other_profile) for other_profile in other_profiles)
        ):
            profile.role, profile.name = TierRole.UNKNOWN, parse_tier_name(Tier("", []))


def rank_tiers(profiles: list[TierProfile]) -> TierRanking:
    """Select the transcription tiers among the `profiles` of a transcript. May change each profile's `role`."""
    candidates = [profile for profile in profiles if profile.may_be_speech]
    if not candidates:
        candidates = _find_mistyped_parents(profiles)
    if not any(
        profile.role > TierRole.UNKNOWN or (profile.has_sentences and not profile.is_repetitive)
        for profile in candidates
    ):
        if numerals := _find_spoken_numerals(profiles):
            return TierRanking(numerals)
        is_only_tier = sum(bool(profile.annotations) for profile in profiles) == 1
        if not any(
            profile.role >= TierRole.UNKNOWN
            or profile.has_sentences
            or (is_only_tier and not profile.contains_short_codes)
            for profile in candidates
        ):
            return TierRanking()
    ranking = _rank_candidates(candidates, profiles) if len(candidates) > 1 else TierRanking(candidates)
    # A type alone is too little evidence to prefer a possible translation, or a child, to the tier that it excludes.
    excluded_by_type = [
        profile for profile in profiles if profile.role == TierRole.ANNOTATION and profile.name.role == TierRole.UNKNOWN
    ]
    for excluded in excluded_by_type:
        for winner in (profile for profile in ranking.selected if profile.role <= TierRole.UNKNOWN):
            is_child = any(winner.tiers[0].parent == tier.name for tier in excluded.tiers)
            if (winner.language or is_child) and _may_be_source(excluded, winner):
                ranking.ambiguous += [winner, excluded]
    return ranking


def _find_mistyped_parents(profiles: list[TierProfile]) -> list[TierProfile]:
    """Return the tiers that only their type excludes, and that have a translation or gloss as a child."""
    children = [profile for profile in profiles if profile.name.role == TierRole.ANNOTATION]
    parents = []
    for profile in (profile for profile in profiles if profile.role < profile.name.role):
        names = {tier.name for tier in profile.tiers}
        if any(child.tiers[0].parent in names and _may_be_source(profile, child) for child in children):
            profile.role = TierRole.UNKNOWN
            parents.append(profile)
    return parents


def _find_spoken_numerals(profiles: list[TierProfile]) -> list[TierProfile]:
    """Return the tiers that look like identifiers, but are named as the text or are the file's only tier."""
    profiles = [profile for profile in profiles if profile.annotations]
    return [
        profile
        for profile in profiles
        if profile.contains_identifiers
        and (
            (profile.role == TierRole.SPEECH and not profile.name.family.startswith(("sentence", "utterance")))
            or (
                len(profiles) == 1
                and (profile.role > TierRole.UNKNOWN or (profile.role == TierRole.UNKNOWN and profile.has_sentences))
            )
        )
        and (
            len(profiles) == 1
            or not profile.is_counter
            or not any(other_profile.may_be_speech for other_profile in profiles)
        )
    ]


def _may_be_source(profile: TierProfile, translation: TierProfile) -> bool:
    if (
        not profile.annotations
        or profile.contains_identifiers
        or profile.contains_linguistic_analysis
        or profile.is_repetitive
    ):
        return False
    return not profile.language and not profile.has_joined_words and measure_overlap(translation, profile)[0] >= 0.5


def _rank_candidates(candidates: list[TierProfile], profiles: list[TierProfile]) -> TierRanking:
    hierarchy = TierHierarchy([tier for profile in profiles for tier in profile.tiers])
    pairs = [pair for pair in combinations(candidates, 2) if hierarchy.are_related(*pair) or are_competing(*pair)]
    ranking, losers, distinct_pairs = TierRanking(), set(), []
    for first, second in pairs:
        if not has_same_text(first, second, hierarchy.are_related(first, second)):
            distinct_pairs.append((first, second))
            continue
        is_first_better = _score_version(first, second, hierarchy) >= _score_version(second, first, hierarchy)
        winner, loser = (first, second) if is_first_better else (second, first)
        winner.role = max(winner.role, loser.role)
        winner.has_word_tier |= divides_into_words(loser, winner)
        losers.add(loser)
    duplicates = set(losers)
    for first, second in distinct_pairs:
        for winner, loser in ((first, second), (second, first)):
            # A duplicate can outrank only its dependent tiers, such as the glosses of a word tier.
            is_eligible = winner not in duplicates or hierarchy.is_ancestor(winner, loser)
            if is_eligible and loser not in duplicates and _outranks_tier(winner, loser, hierarchy):
                losers.add(loser)
                ranking.outranked.append((loser, winner))
                break
    remaining = [profile for profile in candidates if profile not in losers]
    if not remaining:
        return TierRanking(ambiguous=candidates)
    main_profile = max(remaining, key=_score_main_tier)
    ranking.selected = [
        profile for profile in remaining if profile is main_profile or is_other_speaker(profile, main_profile)
    ]
    ties = [
        pair
        for pair in distinct_pairs
        if losers.isdisjoint(pair) and any(profile in ranking.selected for profile in pair)
    ]
    ambiguous = {profile for pair in ties for profile in pair}
    ambiguous |= {
        profile
        for profile in remaining
        if profile not in ranking.selected and may_be_other_speaker(profile, main_profile)
    }
    ranking.ambiguous = [*ranking.selected, *ambiguous] if ambiguous else []
    return ranking


def _score_main_tier(profile: TierProfile) -> tuple[float, ...]:
    """Return a sort key for alternating tiers. The others are compared with the tier that has the highest key."""
    is_not_metadata = len(profile.annotations) > 1 or profile.has_speech_rate
    return is_not_metadata, profile.role, profile.has_speech_rate, not profile.name.language, profile.letter_count


class TierHierarchy:
    """The parent-child relations of a transcript's tiers."""

    def __init__(self, tiers: list[Tier]) -> None:
        self._parents_by_name = {tier.name: tier.parent for tier in tiers}

    def is_ancestor(self, profile: TierProfile, descendant: TierProfile) -> bool:
        names = {tier.name for tier in profile.tiers}
        for tier in descendant.tiers:
            ancestor, depth = tier.parent, 0
            while ancestor and depth < len(self._parents_by_name):
                if ancestor in names:
                    return True
                ancestor, depth = self._parents_by_name.get(ancestor, ""), depth + 1
        return False

    def are_related(self, first: TierProfile, second: TierProfile) -> bool:
        return self.is_ancestor(first, second) or self.is_ancestor(second, first)


def _score_version(profile: TierProfile, other_profile: TierProfile, hierarchy: TierHierarchy) -> tuple[float, ...]:
    """Return a sort key for versions of the same text; the version with the higher key is read."""
    return (
        measure_overlap(other_profile, profile)[0] >= (MAJORITY_SHARE if other_profile.has_sentences else 0.5)
        or _is_finer(profile, other_profile),
        (profile.median_seconds or 0) <= MAX_UTTERANCE_SECONDS or not other_profile.has_sentences,
        not divides_into_words(profile, other_profile),
        parse_tier_name(profile.tiers[0]).role,
        hierarchy.is_ancestor(profile, other_profile),
        -sum(text.count("-") + text.count("=") for text in profile.texts) / max(len(profile.texts), 1),
    )


def _is_finer(profile: TierProfile, other_profile: TierProfile) -> bool:
    """A tier with the same letters in shorter spans omits pauses, not speech."""
    return (
        len(profile.annotations) > len(other_profile.annotations)
        and profile.letter_count >= MAJORITY_SHARE * other_profile.letter_count
    )


def _outranks_tier(profile: TierProfile, other_profile: TierProfile, hierarchy: TierHierarchy) -> bool:
    """Return whether the evidence suffices to prefer `profile` to a competing tier with a different text."""
    if contains_labels(profile, other_profile):
        return False
    may_be_translation = profile.role <= TierRole.UNKNOWN and profile.translation_rank > other_profile.translation_rank
    if contains_labels(other_profile, profile):
        return not may_be_translation or (other_profile.is_repetitive and other_profile.distinct_count <= 3)
    if hierarchy.is_ancestor(profile, other_profile):
        return _outranks_descendant(profile, other_profile)
    if (
        other_profile.role == TierRole.IDENTIFIER
        and not other_profile.has_sentences
        and profile.role >= TierRole.UNKNOWN
    ):
        return not may_be_translation or not other_profile.texts or not hierarchy.is_ancestor(other_profile, profile)
    if hierarchy.is_ancestor(other_profile, profile):
        has_labels = (
            profile.has_sentences
            and not other_profile.has_sentences
            and bool(other_profile.texts)
            and not profile.has_joined_words
        )
        is_translation = bool(other_profile.name.language or (other_profile.language and profile.has_joined_words))
        is_parent_weak = (
            is_translation or other_profile.role < TierRole.UNKNOWN or (has_labels and not profile.language)
        )
        return profile.role > max(other_profile.role, TierRole.UNKNOWN) and is_parent_weak
    if profile.role != other_profile.role:
        has_stronger_role = profile.role > other_profile.role and (
            profile.role > TierRole.UNKNOWN or not may_be_translation
        )
        return has_stronger_role and not _is_contradicted(profile, other_profile)
    if may_be_translation:
        return False
    if _is_sparse(profile, other_profile) or _is_sparse(other_profile, profile):
        return _is_sparse(other_profile, profile)
    if profile.has_word_tier != other_profile.has_word_tier:
        return profile.has_word_tier
    if (
        profile.name.type_role != other_profile.name.type_role
        and max(profile.name.type_role, other_profile.name.type_role) > TierRole.UNKNOWN
    ):
        return profile.name.type_role > TierRole.UNKNOWN and not _is_contradicted(profile, other_profile)
    is_translated = measure_text_agreement(profile, other_profile) < MAX_UNRELATED_AGREEMENT
    return is_translated and not profile.language and compare_duration_fit(profile, other_profile) > MIN_T_FOR_SELECTION


def _outranks_descendant(parent: TierProfile, child: TierProfile) -> bool:
    if child.role > TierRole.UNKNOWN:
        return parent.role > child.role
    if parent.role > TierRole.UNKNOWN:
        return not _is_contradicted(parent, child)
    if parent.language and not child.name.is_phonetic:
        if parent.name.language and parent.translation_rank >= child.translation_rank:
            return parent.language == child.language or _is_sparse(child, parent, max_share=0.1)
        return not _is_contradicted(parent, child)
    if parent.name.role < TierRole.UNKNOWN or (parent.role < TierRole.UNKNOWN and not parent.has_sentences):
        return parent.has_sentences and (parent.has_word_tier or bool(child.language))
    if child.language or parent.has_joined_words or parent.has_word_tier or child.name.is_phonetic or not parent.texts:
        return True
    if parent.letter_count < 0.4 * child.letter_count:
        return False
    if child.has_sentences and not child.has_joined_words and not _is_sparse(child, parent):
        if not parent.has_sentences or 1.5 * len(parent.annotations) <= len(child.annotations):
            return False  # the parent may contain labels or headings
        if has_proper_name(parent.tiers[0]) and has_proper_name(child.tiers[0]) and not child.is_repetitive:
            return compare_duration_fit(parent, child) > MIN_T_FOR_AMBIGUITY  # both may be named for a language
    return not _is_contradicted(parent, child)


def _is_contradicted(profile: TierProfile, other_profile: TierProfile) -> bool:
    """Return whether the content indicates that `profile` translates `other_profile`, despite names and hierarchy."""
    if other_profile.name.is_phonetic or profile.has_word_tier or other_profile.language not in ("", profile.language):
        return False
    if (
        other_profile.is_repetitive
        or not other_profile.has_sentences
        or (len(other_profile.annotations) == 1 and _is_sparse(other_profile, profile))
    ):
        return False
    has_speech_name = profile.role > TierRole.UNKNOWN
    if (
        has_speech_name or profile.language == other_profile.language
    ) and other_profile.total_seconds < 0.5 * profile.total_seconds:
        return False
    if measure_text_agreement(profile, other_profile) >= MAX_UNRELATED_AGREEMENT:
        return False
    min_t = MIN_T_FOR_SELECTION if has_speech_name else MIN_T_FOR_AMBIGUITY
    return profile.language != other_profile.language or compare_duration_fit(other_profile, profile) > min_t


def _is_sparse(profile: TierProfile, other_profile: TierProfile, max_share: float = 0.5) -> bool:
    """Return whether `profile` contains occasional notes, as opposed to an unfinished transcription."""
    if len(profile.annotations) > max_share * len(other_profile.annotations):
        return False
    if profile.has_sentences and not other_profile.has_sentences and other_profile.is_repetitive:
        return False
    if profile.language or not profile.has_speech_rate:
        return True
    if len(other_profile.annotations) < 3 or len(profile.annotations) > max(len(other_profile.annotations) / 20, 1):
        return False
    length_ratios = [
        count_letters(text) / max(count_letters(annotation.text), 1)
        for annotation, text in pair_texts(other_profile, profile, size=8)
    ]
    return not (profile.has_sentences and is_majority(0.6 < ratio < 1.6 for ratio in length_ratios))
