"""Parsing of a tier's name and type. They are weak evidence, which `ranking` combines with the tier's content."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from storian.formats.tiers.languages import LANGUAGE_BY_ALIAS
from storian.formats.transcript import Tier


class TierRole(IntEnum):
    """The content that a tier's name or type indicates, in ascending order of evidence for speech."""

    ANNOTATION = -2  # a translation, gloss, note or metadata field
    IDENTIFIER = -1
    UNKNOWN = 0
    LIKELY_SPEECH = 1
    SPEECH = 2


SPEECH_NAME = re.compile(r"tx|txt|text|transcript|transcription|sentences?|utterances?|orth|orthography|orthographic")
SPEECH_WORD = re.compile(
    rf"{SPEECH_NAME.pattern}|trans[ck]ri(?!ber|ptor|pteur)\w+|texto|texte|teks|ort|orth?o|orth?ogra\w+|ortht|utts?|trs"
    r"|speech|spch|spoken|vern|vernacular|baseline|текст|转写"
)
PHONETIC_WORD = re.compile(
    r"ipa|fonipa|[fp]h?on[eé][tm]\w*|phono\w*|x?sampa|translit\w*|roma[jn]i\w*|pinyin|jyutping|pronunciation|reading"
)
ANNOTATION_WORD = re.compile(
    r"ft[a-z]?|fg|gls|glos\w*|transl(?!it)\w*|trad|tradu\w*|terjemah\w*|übersetzung|перевод|翻译|meanings?|definitions?"
    r"|not[ae]s?|notet|comments?|com+enta\w+|kommentar|remarks?|morph\w*|gestures?|gaze|title|confidence|graid|refind"
    r"|phones|syllables?|punct|topics?|genre|events?|noises?|summary|description|activity|metadata|metainformation"
)
# These also occur as initials and inside other names, so they count only without a speech word.
ANNOTATION_ABBREVIATION = re.compile(
    r"f[ne]|tf|free|lit|g[lner]|n[tq]|u?pos|ps|m[brg]|ph|lemma|cmt?|com|kan|mor|gra|date|dt|gender|age|sex|locale"
)
METADATA_NAME = re.compile(
    r"language|lang|place|location|annotator|transcriber|translator|recorder|checked|status|info|header|session"
    r"|phone|mau|mas|tones?|%.*"
)
IDENTIFIER_WORD = re.compile(r"reft?|reference|segnum|ids?|number|num|nr|prompts?|stimul(?:us|i)")
TRANSCRIPTION_TYPE = re.compile(r"tx|trans[ck]ri\w+|orth\w*|vernacular")
SPEAKER_COLUMN = re.compile(r"speakers?|spkr?|participants?|who|turns?|locuteurs?|hablantes?|sprecher|falantes?", re.I)
SPEAKER_CODE = re.compile(
    r"[A-Z]{1,3}\d{0,2}|(?i:(?:speaker|spkr?|sp|participant|interviewe[re]|consultant|informant|researcher|narrator"
    r"|linguist|child|mother|father)(?:[ _-]?(?:\d+|[a-z]))?)"
)
GENERIC_WORD = re.compile(r"default|main|words?|phrases?|paragraphs?|segments?|units?|tier|column")
FLEX_PREFIX = re.compile(r"(.+?)_[A-Za-z]+-txt-")
PLACEHOLDER_SPEAKERS = {"", "unknown", "none", "unspecified", "***", "?", "-"}
DUPLICATE_SUFFIX = re.compile(r"#\d+$")
WORD = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class TierName:
    """The information in a tier's name and type."""

    family: str  # the name without the speaker: the tx of `tx@AA` and `tx@BB`
    suffix_speaker: str  # the AA of `tx@AA`
    role: TierRole  # indicated by the name
    type_role: TierRole  # indicated by the type
    language: str  # the language of wider communication that the name mentions, or ""
    is_phonetic: bool


def parse_tier_name(tier: Tier) -> TierName:
    return _parse_tier_name(tier.name, tier.type, tier.speaker)


@lru_cache(maxsize=4096)
def _parse_tier_name(name: str, tier_type: str, speaker: str) -> TierName:
    base_name, _, suffix = strip_duplicate_suffix(name).partition("@")
    if _is_role_word(suffix) and not _get_role(base_name):
        base_name, suffix = suffix, base_name  # AA@tx
    if speaker and not _is_role_word(
        base_name
    ):  # some projects repeat a tier's name, such as Notes, as its participant
        base_name = re.sub(rf"(?<![^\W_]){re.escape(speaker)}(?![^\W_])", "", base_name, flags=re.I)
    base_name = base_name.strip(" _-()")
    words = WORD.findall(base_name.lower())
    # In FLEx's `txt-tpi` the code is the writing system of the speech itself.
    languages = [] if "txt" in words else [LANGUAGE_BY_ALIAS[word] for word in words if word in LANGUAGE_BY_ALIAS]
    is_phonetic = any(map(PHONETIC_WORD.fullmatch, words))
    role = _get_role(base_name)
    if role == TierRole.LIKELY_SPEECH and (languages or (is_phonetic and "txt" not in words)):
        role = TierRole.UNKNOWN
    suffix = "" if suffix == "unknown" else suffix
    return TierName(base_name.lower(), suffix, role, _get_type_role(tier_type), next(iter(languages), ""), is_phonetic)


def _is_role_word(word: str) -> bool:
    """Initials such as FT are not role words."""
    lowercase_word = word.lower()
    return not (word.isupper() and len(word) <= 3) and any(
        pattern.fullmatch(lowercase_word) for pattern in (SPEECH_WORD, ANNOTATION_WORD)
    )


def _get_role(name: str) -> TierRole:
    lowercase_name = name.lower()
    words = WORD.findall(lowercase_name)
    if SPEECH_NAME.fullmatch(lowercase_name):
        return TierRole.SPEECH
    if METADATA_NAME.fullmatch(lowercase_name) or any(map(ANNOTATION_WORD.fullmatch, words)):
        return TierRole.ANNOTATION
    if "txt" not in words and any(map(IDENTIFIER_WORD.fullmatch, words)):
        return TierRole.IDENTIFIER
    if "free" not in words and any(map(SPEECH_WORD.fullmatch, words)):
        return TierRole.LIKELY_SPEECH
    # In `MB - words`, MB is a speaker.
    abbreviations = words if len(words) == 1 else [word.lower() for word in WORD.findall(name) if not word.isupper()]
    return TierRole.ANNOTATION if any(map(ANNOTATION_ABBREVIATION.fullmatch, abbreviations)) else TierRole.UNKNOWN


def _get_type_role(tier_type: str) -> TierRole:
    words = WORD.findall(tier_type.lower())
    if any(map(ANNOTATION_WORD.fullmatch, words)):
        return TierRole.ANNOTATION
    if {"ref", "reft", "segnum"}.intersection(words):
        return TierRole.IDENTIFIER
    return TierRole.LIKELY_SPEECH if any(map(TRANSCRIPTION_TYPE.fullmatch, words)) else TierRole.UNKNOWN


def strip_duplicate_suffix(name: str) -> str:
    return DUPLICATE_SUFFIX.sub("", name)


def get_declared_speaker(tier: Tier) -> str:
    """Return the tier's participant, or else the name after its `@`."""
    return tier.speaker or parse_tier_name(tier).suffix_speaker


def has_proper_name(tier: Tier) -> bool:
    """Return whether the tier is named like a person or a language: `Zelan`, but not `default` or `Q`."""
    name = tier.name.partition("@")[0]
    return name.istitle() and len(name) > 1 and name.replace(" ", "").isalpha() and derive_speaker(tier) == name


def derive_speaker(tier: Tier) -> str:
    """Return the speaker in the name of a per-speaker tier: "Ana" for `Ana - words`."""
    if match := FLEX_PREFIX.match(tier.name):
        return match[1]

    def remove_role_word(match: re.Match[str]) -> str:
        word = match[0].lower()
        return "" if SPEECH_WORD.fullmatch(word) or GENERIC_WORD.fullmatch(word) else match[0]

    remainder = " ".join(WORD.sub(remove_role_word, tier.name).split()).strip(" _-()[]:.")
    return tier.name if remainder and not WORD.search(remainder) else remainder
