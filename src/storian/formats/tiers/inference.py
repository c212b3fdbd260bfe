"""Tier inference for a corpus without the key `tier`: each file is ranked, then checked against the other files."""

from collections import Counter

from storian.errors import StorianError
from storian.formats.tiers.comparison import measure_language_similarity
from storian.formats.tiers.languages import get_translation_rank
from storian.formats.tiers.names import SPEAKER_CODE, TierRole, derive_speaker, parse_tier_name
from storian.formats.tiers.profile import TierProfile, contains_speaker_names
from storian.formats.tiers.ranking import TierRanking, build_profiles, rank_tiers
from storian.formats.transcript import Tier, Transcript

TIER_OPTION_HINT = "Specify the transcription tier with `tier:` in the config, or with --tier."
MIN_SAME_LANGUAGE_SIMILARITY = 0.55
MAX_REFERENCE_PROFILES = 5
MAX_LISTED_TIERS = 20
MAX_SAMPLE_TEXT_CHARACTERS = 70

OutrankedByFamily = dict[str, tuple[TierProfile, TierProfile]]  # (loser, winner) in some file


def infer_tiers(transcripts: dict[str, Transcript], include_empty: bool = False) -> dict[str, list[Tier]]:
    """Return the transcription tiers by file name. Raise StorianError if the choice is ambiguous in any file."""
    rankings = {
        file_name: _rank_transcript(transcript.tiers, include_empty) for file_name, transcript in transcripts.items()
    }
    outranked = {
        loser.name.family: (loser, winner)
        for ranking in rankings.values()
        for loser, winner in ranking.outranked
        if loser.name.family and winner in ranking.selected and not ranking.ambiguous
    }
    for file_name, ranking in rankings.items():
        if losers := _find_known_losers(ranking.ambiguous, outranked):
            tiers = [tier for tier in transcripts[file_name].tiers if parse_tier_name(tier).family not in losers]
            rankings[file_name] = _rank_transcript(tiers, include_empty)
        if rankings[file_name].ambiguous:
            raise build_ambiguity_error(file_name, _get_tiers(ranking.ambiguous, transcripts[file_name]))
    _reject_translation_fallbacks(transcripts, rankings, outranked, include_empty)
    translation_files = _find_translation_files(rankings)
    return {
        file_name: [] if file_name in translation_files else _get_tiers(ranking.selected, transcripts[file_name])
        for file_name, ranking in rankings.items()
    }


def _get_tiers(profiles: list[TierProfile], transcript: Transcript) -> list[Tier]:
    """Return the tiers of `profiles` in file order."""
    tier_ids = {id(tier) for profile in profiles for tier in profile.tiers}
    return [tier for tier in transcript.tiers if id(tier) in tier_ids]


def _rank_transcript(tiers: list[Tier], include_empty: bool) -> TierRanking:
    ranking = rank_tiers(profiles := build_profiles(tiers, include_empty))
    for profile in profiles:
        profile.clear_caches()
    return ranking


def _find_known_losers(ambiguous: list[TierProfile], outranked: OutrankedByFamily) -> set[str]:
    """Return the families in `ambiguous` that another of them outranked in a file with the same languages."""
    profiles_by_family = {profile.name.family: profile for profile in ambiguous}
    losers = set()
    for family in profiles_by_family.keys() & outranked.keys():
        loser, winner = outranked[family]
        if (competitor := profiles_by_family.get(winner.name.family)) and competitor.name.family not in outranked:
            similarity = measure_language_similarity(competitor, winner)
            is_winner_language = similarity > measure_language_similarity(competitor, loser)
            if is_winner_language and similarity > measure_language_similarity(profiles_by_family[family], winner):
                losers.add(family)
    return losers


def _reject_translation_fallbacks(
    transcripts: dict[str, Transcript],
    rankings: dict[str, TierRanking],
    outranked: OutrankedByFamily,
    include_empty: bool,
) -> None:
    """Raise StorianError if a translation would be selected because the file's transcription is empty or missing."""
    selected = {profile.name.family: profile for ranking in rankings.values() for profile in ranking.selected}
    speaker_families = {
        profile.name.family for ranking in rankings.values() if ranking.selected[1:] for profile in ranking.selected
    }
    for file_name, ranking in rankings.items():
        if not ranking.selected or any(profile.role > TierRole.UNKNOWN for profile in ranking.selected):
            continue
        families, expected_tiers = {profile.name.family for profile in ranking.selected}, []
        main_profile = max(ranking.selected, key=lambda profile: sum(len(tier.annotations) for tier in profile.tiers))
        for tier in transcripts[file_name].tiers:
            tier_name = parse_tier_name(tier)
            is_empty = (
                not tier.annotations
                if include_empty
                else not any(annotation.text.strip() for annotation in tier.annotations)
            )
            if {tier_name.family, main_profile.name.family} <= speaker_families:
                continue  # a speaker who is silent in this recording
            if is_empty and tier_name.family not in families and _is_expected_tier(tier, main_profile, selected):
                expected_tiers.append(selected[tier_name.family].tiers[0] if tier_name.family in selected else tier)
        if main_profile.name.family in outranked:
            loser, winner = outranked[main_profile.name.family]
            loser_similarity = measure_language_similarity(main_profile, loser)
            if winner.name.family not in families and not _is_same_language(main_profile, winner, loser_similarity):
                expected_tiers.append(winner.tiers[0])
        if expected_tiers:
            raise StorianError(
                f"{file_name}: tier '{expected_tiers[0].name}' is empty or missing, and "
                f"'{main_profile.tiers[0].name}' may be a translation. {TIER_OPTION_HINT}\n"
                f"{format_tier_samples([*main_profile.tiers, expected_tiers[0]])}"
            )


def _is_expected_tier(empty_tier: Tier, main_profile: TierProfile, selected: dict[str, TierProfile]) -> bool:
    """Return whether `empty_tier`, not `main_profile`, is the intended tier for the file's transcription."""
    name = parse_tier_name(empty_tier)
    if reference := selected.get(name.family):
        is_silent_speaker = SPEAKER_CODE.fullmatch(derive_speaker(empty_tier)) or not name.family
        if not main_profile.name.language and is_silent_speaker and not empty_tier.annotations:
            return False
        return bool(main_profile.name.language) or not _is_same_language(main_profile, reference)
    if name.role > TierRole.UNKNOWN:
        return name.role == TierRole.SPEECH or bool(main_profile.language)
    # The remaining case: untranscribed segments that already have a translation.
    if (
        name.role < TierRole.UNKNOWN
        or name.type_role < TierRole.UNKNOWN
        or name.language
        or main_profile.has_joined_words
        or contains_speaker_names(empty_tier)
    ):
        return False
    if main_profile.name.language:
        return bool(empty_tier.annotations or empty_tier.parent)
    return bool(
        empty_tier.annotations and derive_speaker(empty_tier) and main_profile.tiers[0].parent and main_profile.language
    )


def _is_same_language(profile: TierProfile, reference: TierProfile, min_similarity: float = 0.0) -> bool:
    return measure_language_similarity(profile, reference) > max(min_similarity, MIN_SAME_LANGUAGE_SIMILARITY)


def _find_translation_files(rankings: dict[str, TierRanking]) -> set[str]:
    """Return the files whose only text is in a language of translation, where the corpus transcribes another."""
    profiles = {file_name: ranking.selected[0] for file_name, ranking in rankings.items() if ranking.selected}
    family_counts = Counter(profile.name.family for ranking in rankings.values() for profile in ranking.selected)
    if len(family_counts) < 2:
        return set()
    references = [profile for ranking in rankings.values() for profile in ranking.selected]
    references.sort(
        key=lambda profile: (get_translation_rank(profile.name.language), -family_counts[profile.name.family])
    )
    references = references[:MAX_REFERENCE_PROFILES]
    translation_files = set()
    for file_name, profile in profiles.items():
        # Words alone are weaker evidence than a name: they count only against the corpus's most common tier.
        is_minority_family = 2 * family_counts[profile.name.family] <= len(rankings) and not profile.speakers
        if profile.role > TierRole.UNKNOWN or not (profile.name.language or (is_minority_family and profile.language)):
            continue
        source_profiles = [
            other_profile
            for other_profile in references
            if other_profile.name.family != profile.name.family
            and get_translation_rank(other_profile.name.language) < get_translation_rank(profile.language)
        ]
        if source_profiles and not any(
            other_profile.language == profile.language or _is_same_language(profile, other_profile)
            for other_profile in source_profiles
        ):
            translation_files.add(file_name)
    return translation_files


def build_ambiguity_error(file_name: str, tiers: list[Tier]) -> StorianError:
    return StorianError(
        f"{file_name}: more than one tier could be the transcription. {TIER_OPTION_HINT}\n{format_tier_samples(tiers)}"
    )


def format_tier_samples(tiers: list[Tier]) -> str:
    """Return one row per tier name, with the beginning of its first annotation."""
    samples: dict[str, str] = {}
    for tier in tiers:
        if not samples.get(tier.name):
            annotations = TierProfile([tier]).annotations or tier.annotations
            samples[tier.name] = (
                " ".join(annotations[0].text.split())[:MAX_SAMPLE_TEXT_CHARACTERS] if annotations else ""
            )
    return "\n".join(f"  {name}: {text or '(empty)'}" for name, text in list(samples.items())[:MAX_LISTED_TIERS])
