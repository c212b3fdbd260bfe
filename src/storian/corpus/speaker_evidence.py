"""Collect the speaker labels on all tiers of a transcript, selected or not, so that `without_speakers` misses none."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from storian.corpus.speaker_labels import attribute_speakers
from storian.corpus.speaker_names import SpeakerAliases, SpeakerName, parse_aliases, parse_name, split_speaker_label
from storian.formats.tiers.names import SPEAKER_COLUMN, derive_speaker, strip_duplicate_suffix
from storian.formats.tiers.profile import AnnotationSpan
from storian.formats.tiers.selection import get_annotations_with_speakers, may_be_speech
from storian.formats.transcript import Annotation, Tier, Transcript

INLINE_LABEL = re.compile(r"\(([A-Z]{1,4}\d?)\)|(?<!\S)([A-Z]{1,4}\d?):|^([^\W\d_]+(?: [^\W\d_]+){0,2}):\s")
# A participant's tiers whose annotations do not indicate when that participant speaks.
COMMENTARY_TIER = re.compile(
    r"(?<![a-z])(notes?|comments?|remarks?|title|topics?|gestures?|gaze|paragraph)(?![a-z])", re.I
)
TIER_WORD = re.compile(
    r"(?<![a-z])(?:tx|txt|texts?|trans[a-z]*|free|literal|gloss(?:es)?|gls|ref|ft|words?|phrases?|sentences?"
    r"|utterances?|speech|orth[a-z]*|ipa|phon[a-z]*|morph[a-z]*|notes?|comments?|tier|english|default)(?![a-z])",
    re.I,
)
MAX_NAME_WORDS = 4


@dataclass
class SpeakerLabels:
    """A label is `stated` in a speaker field of the format, or `implied` by a tier's name or an annotation's text."""

    groups: set[SpeakerAliases] = field(default_factory=set)  # names that this file gives to one person
    roster: frozenset[SpeakerName] = frozenset()  # names that this file gives to different people
    stated: dict[SpeakerName, set[AnnotationSpan]] = field(default_factory=lambda: defaultdict(set))
    implied: dict[SpeakerName, set[AnnotationSpan]] = field(default_factory=lambda: defaultdict(set))
    tier_codes: set[tuple[SpeakerName, SpeakerName]] = field(default_factory=set)  # (Ann Lee, AL) for her tier tx-AL

    def get_people(self, name: SpeakerName) -> list[SpeakerAliases]:
        return [group for group in self.groups if name in group] or [frozenset([name])]

    def get_all_people(self) -> set[SpeakerAliases]:
        return self.groups | {frozenset([name]) for name in self.stated.keys() - frozenset().union(*self.groups)}


def collect_speaker_labels(path: Path, transcript: Transcript) -> SpeakerLabels:
    labels = SpeakerLabels()
    groups = list(transcript.speaker_aliases)
    codes = [group[0] for group in groups if group]
    tiers_by_name = {tier.name: tier for tier in transcript.tiers}
    for tier in transcript.tiers:
        suffix, parent = _get_participant_suffix(tier), tiers_by_name.get(tier.parent)
        # A child inherits its parent's participant, so its own suffix may be a translator or a language.
        is_inherited = (
            parent and parent.speaker == tier.speaker and (_get_participant_suffix(parent) or suffix.islower())
        )
        if not is_inherited and len(split_speaker_label(tier.speaker)) == len(split_speaker_label(suffix)) == 1:
            groups.append((tier.speaker, suffix))
            codes += [suffix] if may_be_speech(tier) else []
        _add_tier(labels, tier, transcript, has_segments=path.suffix.lower() == ".eaf")
    labels.groups = {aliases for aliases in map(parse_aliases, groups) if len(aliases) > 1}
    labels.roster = frozenset(name for name in parse_aliases(codes) if not name.is_generic)
    return labels


def _add_tier(labels: SpeakerLabels, tier: Tier, transcript: Transcript, has_segments: bool) -> None:
    """With `has_segments`, an empty annotation marks speech that is not transcribed yet, and not an empty cell."""
    participants = _parse_labels(tier.speaker, _get_participant_suffix(tier))
    implied_names = (
        set[SpeakerName]()
        if parse_aliases(participant.text for participant in participants)
        else _find_names_in_tier_name(tier.name) | _parse_labels(derive_speaker(tier))
    )
    if len(speakers := _parse_labels(tier.speaker)) == 1 and "@" not in tier.name:
        codes = [tier.name, *filter(str.isupper, re.findall(r"[^\W_]+", tier.name))]
        labels.tier_codes |= {(speaker, code) for speaker in speakers for code in parse_aliases(codes)}
    is_commentary = bool(COMMENTARY_TIER.search(tier.name)) and not may_be_speech(tier)
    annotations = [] if is_commentary else get_annotations_with_speakers(tier, transcript)
    annotations = sorted(annotations, key=attrgetter("media_path", "start"))
    is_one_recording = not any(annotation.media_path for annotation in annotations)
    attributed_texts, tier_spans = attribute_speakers(annotations, "", "", is_one_recording), set[AnnotationSpan]()
    for annotation, attributed in zip(annotations, attributed_texts, strict=True):
        if not (
            has_segments or annotation.text.strip() or _parse_labels(annotation.speaker) - participants - implied_names
        ):
            continue
        tier_spans.add(span := get_label_span(annotation))
        for name in _parse_labels(annotation.speaker, *attributed.possible_speakers):
            labels.stated[name].add(span)
        # A label that occurs too rarely to be a convention may still be a withdrawn speaker's.
        inline_labels = [label for match in INLINE_LABEL.findall(annotation.text) for label in match if label]
        if SPEAKER_COLUMN.fullmatch(tier.name.lower()) and len(annotation.text.split()) <= MAX_NAME_WORDS:
            inline_labels.append(annotation.text)
        for name in _parse_labels(*inline_labels):
            labels.implied[name].add(span)
    for name in participants:
        labels.stated[name] |= tier_spans
    for name in implied_names:
        labels.implied[name] |= tier_spans


def _get_participant_suffix(tier: Tier) -> str:
    return strip_duplicate_suffix(tier.name).partition("@")[2]


def _parse_labels(*labels: str) -> set[SpeakerName]:
    return {name for label in labels if label for name in map(parse_name, split_speaker_label(label)) if name.key}


def _find_names_in_tier_name(tier_name: str) -> set[SpeakerName]:
    """Return what may be a name in a tier's name: AL in AL_phrase-txt-erk, Ann Lee in "Ann Lee (translation)"."""
    candidates = [tier_name] if not TIER_WORD.search(tier_name) else []
    for segment in TIER_WORD.split(tier_name):
        words = re.findall(r"[^\s_()\[\]:.+&/-]+", segment)
        runs = groupby(words, lambda word: (word.isupper(), word.islower()))
        candidates += [" ".join(words), *filter(str.isupper, words), *(" ".join(run) for _, run in runs)]
    return set(parse_aliases(candidates))


def get_label_span(annotation: Annotation) -> AnnotationSpan:
    """Without valid times the span is empty: the speaker is in the recording at an unknown time."""
    if annotation.error_message:
        return annotation.media_path, 0.0, 0.0
    return annotation.media_path, annotation.start, math.inf if annotation.end is None else annotation.end
