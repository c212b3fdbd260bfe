"""Selection of the tiers that contain the transcription.

Training on a translation would corrupt results without any error, so an ambiguous choice raises StorianError.
"""

from bisect import bisect_right
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import combinations

from storian.errors import StorianError
from storian.formats.tiers.comparison import are_competing, contains_labels, has_same_text, measure_overlap
from storian.formats.tiers.inference import TIER_OPTION_HINT, build_ambiguity_error, format_tier_samples, infer_tiers
from storian.formats.tiers.names import (
    TierRole,
    derive_speaker,
    get_declared_speaker,
    parse_tier_name,
    strip_duplicate_suffix,
)
from storian.formats.tiers.profile import MAJORITY_SHARE, TierProfile, contains_speaker_names, get_span
from storian.formats.tiers.ranking import rank_tiers
from storian.formats.tiers.speakers import is_other_speaker
from storian.formats.transcript import Annotation, Tier, Transcript


def select_tiers(transcripts: dict[str, Transcript], tier_patterns: list[str]) -> dict[str, list[Tier]]:
    """Return the tiers to read, by file name: those that match `tier_patterns`, or else those inferred from content.

    A tier that is named for its speaker is returned as a copy with `speaker` set.
    """
    selected = _select_by_patterns(transcripts, tier_patterns) if tier_patterns else infer_tiers(transcripts)
    speakers = {
        derive_speaker(tier)
        for file_name, tiers in selected.items()
        for tier in tiers
        if not get_declared_speaker(tier) and _is_speaker_tier(tier, tiers, transcripts[file_name], bool(tier_patterns))
    } - {""}
    if not speakers:
        return selected
    # A name that denotes a speaker in a dialogue also does in that speaker's monologue.
    return {
        file_name: [
            replace(tier, speaker=speaker)
            if not get_declared_speaker(tier) and (speaker := derive_speaker(tier)) in speakers
            else tier
            for tier in tiers
        ]
        for file_name, tiers in selected.items()
    }


def find_unread_tiers(transcript: Transcript, selected: list[Tier]) -> dict[str, str]:
    """Return a description, by tier name, of each tier with speech-like content that is not in `selected`.

    Labels, word tiers and copies of the selected speech are omitted, unless they cover speech that it lacks.
    """
    selected_names, descriptions = {tier.name for tier in selected}, {}
    selected_profile = TierProfile(selected)
    for tier in transcript.tiers:
        profile = TierProfile([tier])
        if tier.name in selected_names or not _has_speech_like_content(profile, selected_profile):
            continue
        is_covered = measure_overlap(profile, selected_profile)[0] >= MAJORITY_SHARE
        if is_covered and _is_derived(profile, selected_profile, transcript):
            continue
        count_text = f"{len(profile.annotations)} annotation{'s' * (len(profile.annotations) > 1)}"
        hint = "outside the tiers that were read; if it is speech, list it with them under `tier`"
        descriptions[tier.name] = f"{count_text}, {'parallel to the tiers that were read' if is_covered else hint}"
    return descriptions


def select_tiers_to_fill(file_name: str, transcript: Transcript, tier_patterns: list[str]) -> list[Tier]:
    """Return the tiers whose empty annotations should receive a draft.

    Empty annotations are counted as if they had text, so that the gaps in a translation are never filled.
    """
    speech_tiers = [
        tier for tier in transcript.tiers if tier.annotations and parse_tier_name(tier).role == TierRole.SPEECH
    ]
    if tier_patterns:
        selected = _select_by_patterns({file_name: transcript}, tier_patterns)[file_name]
    elif len({parse_tier_name(tier).family for tier in speech_tiers}) == 1:
        selected = speech_tiers
    else:
        selected = infer_tiers({file_name: transcript}, include_empty=True)[file_name]
    return [tier for tier in selected if not tier.has_joined_words]


def get_annotations_with_speakers(tier: Tier, transcript: Transcript) -> list[Annotation]:
    """Return the annotations of `tier`. A missing speaker is taken from a tier of speaker names, or from `tier`."""
    turns = sorted(
        (get_span(annotation), annotation.text.strip())
        for other_tier in transcript.tiers
        if other_tier.name != tier.name and contains_speaker_names(other_tier)
        for annotation in other_tier.annotations
        if annotation.text.strip() and not annotation.error_message
    )
    tier_speaker, speaker_by_span = get_declared_speaker(tier), dict(turns)

    def find_speaker(annotation: Annotation) -> str:
        media_path, start, end = span = get_span(annotation)
        midpoint = (start + end) / 2
        index = bisect_right(turns, (media_path, midpoint, float("inf")), key=lambda turn: turn[0])
        (turn_media_path, _, turn_end), turn_speaker = turns[index - 1]
        is_within_turn = index > 0 and turn_media_path == media_path and midpoint < turn_end
        return speaker_by_span.get(span) or (turn_speaker if is_within_turn else tier_speaker)

    if not tier_speaker and not turns:
        return tier.annotations
    return [
        annotation
        if annotation.speaker
        else annotation.copy_with(annotation.text, find_speaker(annotation) if turns else tier_speaker)
        for annotation in tier.annotations
    ]


def find_matching_tiers(tiers: list[Tier], pattern: str) -> list[Tier]:
    """Return the `tiers` whose name or type matches the case-insensitive glob `pattern`."""
    return [tier for tier in tiers if _has_name(tier, pattern) or _matches_pattern(tier.type, pattern)]


def may_be_speech(tier: Tier) -> bool:
    """Return whether `tier` would be selected if it were the only tier of its file."""
    return bool(rank_tiers([TierProfile([tier])]).selected)


def _matches_pattern(name: str, pattern: str) -> bool:
    name, pattern = name.strip().lower(), pattern.strip().lower()
    return name == pattern or fnmatchcase(name, pattern)


def _has_name(tier: Tier, pattern: str) -> bool:
    return any(
        _matches_pattern(name, pattern)
        for name in {tier.name, tier.name.partition("@")[0], strip_duplicate_suffix(tier.name)}
    )


def _select_by_patterns(transcripts: dict[str, Transcript], patterns: list[str]) -> dict[str, list[Tier]]:
    all_tiers = [tier for transcript in transcripts.values() for tier in transcript.tiers]
    for pattern in patterns:
        if all_tiers and not find_matching_tiers(all_tiers, pattern):
            raise StorianError(
                f"No transcript has a tier '{pattern}'. {TIER_OPTION_HINT} "
                f"Available tiers:\n{format_tier_samples(all_tiers)}"
            )
    # A pattern is matched against types only if it matches no name: a translation can share its transcription's type.
    names = {tier.name for pattern in patterns for tier in all_tiers if _has_name(tier, pattern)}
    type_patterns = [pattern for pattern in patterns if not any(_has_name(tier, pattern) for tier in all_tiers)]
    selected = {}
    for file_name, transcript in transcripts.items():
        tiers = [
            tier
            for tier in transcript.tiers
            if tier.name in names or any(_matches_pattern(tier.type, pattern) for pattern in type_patterns)
        ]
        for pair in combinations(tiers, 2):
            if _are_conflicting_duplicates(*pair):
                raise build_ambiguity_error(file_name, list(pair))
        selected[file_name] = tiers
    return selected


def _are_conflicting_duplicates(first_tier: Tier, second_tier: Tier) -> bool:
    """Return whether two tiers have the same name, and different texts for the same speech."""
    if strip_duplicate_suffix(first_tier.name) != strip_duplicate_suffix(second_tier.name):
        return False
    first, second = TierProfile([first_tier]), TierProfile([second_tier])
    if not first.annotations or not second.annotations:
        return False
    return are_competing(first, second) and not has_same_text(first, second, are_related=False)


def _is_speaker_tier(tier: Tier, selected: list[Tier], transcript: Transcript, is_requested: bool) -> bool:
    """Return whether `tier` is one of several tiers in `transcript` that each contain one speaker's turns."""
    if len(transcript.tiers) < 2 or not derive_speaker(tier):
        return False
    if not is_requested:
        return len(selected) > 1
    profile = TierProfile([tier])
    for other_tier in transcript.tiers if profile.annotations else []:
        other_profile = TierProfile([other_tier])
        is_selected = any(other_tier is selected_tier for selected_tier in selected)
        is_candidate = other_tier is not tier and (
            bool(other_profile.annotations) if is_selected else other_profile.may_be_speech
        )
        if (
            is_candidate
            and not are_competing(profile, other_profile)
            and (is_selected or is_other_speaker(other_profile, profile))
        ):
            return True
    return False


def _has_speech_like_content(profile: TierProfile, selected_profile: TierProfile) -> bool:
    tier = profile.tiers[0]
    if profile.role == TierRole.ANNOTATION:
        # Its name may be a speaker name that coincides with an abbreviation, such as MB or Mas.
        if (
            tier.parent
            or not tier.annotations
            or tier.annotations[0].row_number
            or not profile.has_sentences
            or profile.language
        ):
            return False
        return (
            measure_overlap(profile, selected_profile)[0] < 0.5
            and not profile.contains_identifiers
            and profile.has_speech_rate
        )
    if not profile.may_be_speech or (profile.role < TierRole.UNKNOWN and not profile.has_sentences):
        return False
    return len(profile.annotations) > 1 or profile.has_speech_rate


def _is_derived(profile: TierProfile, selected_profile: TierProfile, transcript: Transcript) -> bool:
    """Return whether `profile` labels, copies, divides or glosses the selected text."""
    if contains_labels(profile, selected_profile):
        return True
    parent = next((tier for tier in transcript.tiers if tier.name == profile.tiers[0].parent), None)
    return bool(parent and parent.has_joined_words) or has_same_text(profile, selected_profile, are_related=False)
