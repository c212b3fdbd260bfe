"""Classification of a tier that does not overlap the transcription: another speaker's turns, or notes and labels."""

from storian.formats.tiers.comparison import measure_language_similarity
from storian.formats.tiers.names import TierRole, has_proper_name
from storian.formats.tiers.profile import TierProfile, get_span

MIN_SIMILARITY = 0.35
MIN_SIMILARITY_WORD_COUNT = 60
MAX_HEADER_START_SECONDS = 0.05


def is_other_speaker(profile: TierProfile, main_profile: TierProfile) -> bool:
    """Return whether `profile`, which does not compete with `main_profile`, contains the turns of another speaker."""
    if (
        profile.name.language != main_profile.name.language
        or profile.role < TierRole.UNKNOWN
        or not (profile.spans and main_profile.spans)
    ):
        return False
    if _is_session_metadata(profile, main_profile):
        return False
    if profile.role > TierRole.UNKNOWN:
        return True
    is_other_language = profile.language not in ("", main_profile.language)
    if is_other_language and any(tier.parent for tier in profile.tiers):
        return False  # a translation of turns that have no transcription yet
    if profile.speakers - main_profile.speakers:
        return profile.has_speech_rate or not main_profile.has_speech_rate
    if main_profile.role > TierRole.UNKNOWN and _shares_segments(profile, main_profile):
        return False
    if not profile.texts:
        return True
    if not _is_continuous_speech(profile) or is_other_language:
        return False
    if main_profile.has_sentences and not (profile.has_sentences or profile.is_punctuated):
        return False
    is_measurable = min(profile.word_counts.total(), main_profile.word_counts.total()) >= MIN_SIMILARITY_WORD_COUNT
    return (
        not is_measurable
        or bool(main_profile.language)
        or measure_language_similarity(profile, main_profile) >= MIN_SIMILARITY
    )


def may_be_other_speaker(profile: TierProfile, main_profile: TierProfile) -> bool:
    """Return whether `profile`, which `is_other_speaker` rejects, resembles speech enough to be ambiguous."""
    if len(profile.annotations) < 2 or not _is_continuous_speech(profile):
        return False
    if main_profile.role <= TierRole.UNKNOWN:
        return True
    is_named_for_person = has_proper_name(profile.tiers[0]) and not profile.name.language
    return is_named_for_person and profile.has_sentences and not _shares_segments(profile, main_profile)


def _is_continuous_speech(profile: TierProfile) -> bool:
    return profile.has_speech_rate and not profile.is_repetitive and profile.role >= TierRole.UNKNOWN


def _is_session_metadata(profile: TierProfile, main_profile: TierProfile) -> bool:
    """Return whether `profile` is a single annotation that has an implausible speech rate or is a header."""
    if len(profile.annotations) > 1 or not profile.texts:
        return False
    if not profile.has_speech_rate:
        return True
    if (
        profile.spans[0] > main_profile.spans[0]
        or len(main_profile.annotations) == 1
        or profile.role > TierRole.UNKNOWN
    ):
        return False
    speech_indicators = [
        profile.spans[0][1] > MAX_HEADER_START_SECONDS,
        profile.is_punctuated,
        bool(profile.speakers) or has_proper_name(profile.tiers[0]),
    ]
    return sum(speech_indicators) < 2


def _shares_segments(profile: TierProfile, main_profile: TierProfile) -> bool:
    """Return whether `profile` annotates segments that `main_profile` has left empty."""
    if {tier.parent for tier in profile.tiers} & {tier.parent for tier in main_profile.tiers} - {""}:
        return True
    main_spans = {get_span(annotation) for tier in main_profile.tiers for annotation in tier.annotations}
    return not main_spans.isdisjoint(profile.spans)
