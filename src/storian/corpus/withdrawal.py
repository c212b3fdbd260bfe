"""Locate the speech of the people under `without_speakers`, so that no label, noise, replay or draft uses it."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from pathlib import Path

from storian.corpus.archive.item import ArchiveItem
from storian.corpus.archive.metadata_index import MetadataIndex
from storian.corpus.candidates import UtteranceCandidate
from storian.corpus.discovery import is_video
from storian.corpus.filters import raise_unknown_name
from storian.corpus.manifest import ExclusionReason
from storian.corpus.pairing import PairedRecording, RecordingMatcher
from storian.corpus.recordings import RecordingIndex
from storian.corpus.speaker_evidence import SpeakerLabels, collect_speaker_labels, get_label_span
from storian.corpus.speaker_names import (
    SpeakerAliases,
    SpeakerName,
    find_matching_aliases,
    parse_aliases,
    parse_name,
    split_speaker_label,
)
from storian.errors import UnreadableFileError
from storian.formats.tiers.profile import AnnotationSpan
from storian.formats.transcript import Annotation, Transcript
from storian.utils.text_files import read_bytes

UNLOCATED_SPAN: AnnotationSpan = ("", 0.0, 0.0)  # the speaker is in the transcript's recordings, at an unknown time


@dataclass(frozen=True)
class SpeakerEvidence:
    """Every source that identifies the speakers of some recordings, including transcripts whose text is not used."""

    transcripts: dict[Path, Transcript]
    unreadable_paths: list[Path]
    recordings: RecordingIndex
    matcher: RecordingMatcher
    metadata: MetadataIndex


@dataclass(eq=False)
class _WithdrawnSpeaker:
    requested_names: SpeakerAliases
    is_inherited: bool  # from a study, so a requested name may be another person's in this corpus
    alias_groups: set[SpeakerAliases] = field(default_factory=set)  # the groups that denote or may denote the speaker
    names: set[SpeakerName] = field(default_factory=set)  # the union of `requested_names` and `alias_groups`
    # By real path. Each recording that the speaker is in has a key, with an empty list if the times are unknown.
    spans: dict[Path, list[tuple[float, float]]] = field(default_factory=dict)
    listed_recordings: set[Path] = field(default_factory=set)  # whose transcript is in an item that lists the speaker

    def has_label(self, name: SpeakerName, labels: SpeakerLabels) -> bool:
        """Return whether `name` may denote this speaker in the transcript that `labels` describes."""
        if name not in self.names:
            return False
        return any(len(aliases) == 1 or aliases in self.alias_groups for aliases in labels.get_people(name))

    def is_unambiguous(self, name: SpeakerName) -> bool:
        return name in (self.requested_names if name.is_generic else self.names)


class Withdrawal:
    def __init__(self, requested_names: list[str], inherited_names: list[list[str]], evidence: SpeakerEvidence) -> None:
        """`requested_names` is `without_speakers`. `inherited_names` has all names of each person a study withdrew."""
        self._evidence, self._metadata = evidence, evidence.metadata
        self._labels_by_transcript = {
            path: collect_speaker_labels(path, transcript) for path, transcript in evidence.transcripts.items()
        }
        self._speakers = [
            *(_WithdrawnSpeaker(frozenset([parse_name(name)]), is_inherited=False) for name in requested_names),
            *(_WithdrawnSpeaker(parse_aliases(names), is_inherited=True) for names in inherited_names),
        ]
        self._labelled_recordings: set[Path] = set()  # real paths of those whose transcripts name a speaker
        self._get_spans = cache(
            lambda speaker, path: set(_iter_speaker_spans(speaker, self._labels_by_transcript[path]))
        )
        self._resolve_names()
        self._locate_speech()
        self._search_unreadable_transcripts()

    def get_names(self) -> list[list[str]]:
        """Return the names of each withdrawn person. A label such as SP1 is included only if it was requested."""
        return [
            sorted(name.text for name in speaker.names if speaker.is_unambiguous(name)) for speaker in self._speakers
        ]

    def is_audible_in(self, recording: Path) -> bool:
        """Return whether a transcript or the metadata places a withdrawn person in `recording`."""
        return any(self._is_audible(speaker, recording) for speaker in self._speakers)

    def has_known_speakers(self, recording: Path) -> bool:
        item = self._metadata.get_item(recording)
        return self._get_real_path(recording) in self._labelled_recordings or bool(item and item.participants)

    def exclude_candidates(
        self, candidates: list[UtteranceCandidate], copies: list[Path], transcript_paths: dict[str, Path]
    ) -> None:
        """Exclude the `candidates` of one recording that contain or may contain a withdrawn person's speech.

        `copies` are the recording's files, and `transcript_paths` maps each transcript's name to its path.
        """
        withdrawn_candidates = {
            candidate
            for candidate in candidates
            if self._has_withdrawn_label(candidate.speakers, transcript_paths[candidate.transcript_name])
        }
        if not withdrawn_candidates and not any(map(self.is_audible_in, copies)):
            return
        spans = [(candidate.start, candidate.end) for candidate in withdrawn_candidates]
        has_unlocated_speaker = False
        for speaker in self._speakers:
            speaker_spans = [span for copy in copies for span in speaker.spans.get(self._get_real_path(copy), [])]
            has_unlocated_speaker |= not speaker_spans and any(self._is_listed(speaker, copy) for copy in copies)
            spans += speaker_spans
        spans.sort()
        latest_ends = list(accumulate((end for _, end in spans), max))
        for candidate in candidates:
            candidate.gap_seconds = 0.0  # a gap is used as noise, and may contain withdrawn speech
            earlier_span_count = bisect_left(spans, (candidate.end,))
            if candidate in withdrawn_candidates:
                candidate.exclude(ExclusionReason.SPEAKER_WITHDRAWN)
            elif has_unlocated_speaker or not parse_aliases([candidate.speaker]):
                detail = "they speak in this recording, and this line may be theirs"
                candidate.exclude(ExclusionReason.SPEAKER_WITHDRAWN, detail)
            elif earlier_span_count and latest_ends[earlier_span_count - 1] > candidate.start:
                candidate.exclude(ExclusionReason.SPEAKER_WITHDRAWN, "they speak over this line")

    def may_have_spoken(
        self, transcript_path: Path, annotation: Annotation, speaker_labels: tuple[str, ...], recording: Path | None
    ) -> bool:
        """Return whether the text of `annotation` may be a withdrawn person's. `recording` is None if it has none."""
        for speaker in self._speakers:
            if spans := self._get_spans(speaker, transcript_path):
                is_own_span = not annotation.error_message and get_label_span(annotation) in spans
                if is_own_span or not parse_aliases(speaker_labels):
                    return True
            elif self._is_listed(speaker, transcript_path) or (recording and self._is_audible(speaker, recording)):
                return True
        return self._has_withdrawn_label(speaker_labels, transcript_path)

    def _is_audible(self, speaker: _WithdrawnSpeaker, recording: Path) -> bool:
        return self._get_real_path(recording) in speaker.spans or self._is_listed(speaker, recording)

    def _has_withdrawn_label(self, speaker_labels: tuple[str, ...], transcript_path: Path) -> bool:
        labels = self._labels_by_transcript[transcript_path]
        names = (parse_name(name) for label in speaker_labels for name in split_speaker_label(label))
        return any(speaker.has_label(name, labels) for name in names for speaker in self._speakers)

    def _is_listed(self, speaker: _WithdrawnSpeaker, path: Path) -> bool:
        """Return whether the metadata lists `speaker` as a participant in the recording or transcript `path`."""
        if path in speaker.listed_recordings:
            return True
        items = self._metadata.get_ownership(path).owners
        return any(parse_aliases(names) in speaker.alias_groups for item in items for names in item.participants)

    def _get_real_path(self, recording: Path) -> Path:
        return [recording, *self._metadata.symlinks.get_targets(recording)][-1]

    def _resolve_names(self) -> None:
        """Find each speaker's aliases. Raise StorianError for a requested name that matches nothing."""
        all_labels = self._labels_by_transcript.values()
        participants = {parse_aliases(names) for item in self._metadata.items.values() for names in item.participants}
        known_names = set().union(*(labels.stated for labels in all_labels), *participants)
        requested_names = set().union(*(speaker.requested_names for speaker in self._speakers))
        implied_names = set().union(*(labels.implied for labels in all_labels))
        self._link_tier_codes(known_names | requested_names, implied_names)
        self._link_sole_participants()
        alias_groups = participants.union(*(labels.get_all_people() for labels in all_labels))
        rosters = {labels.roster for labels in all_labels if len(labels.roster) > 1}
        # A tier called "Ann Lee" is hers too if she is withdrawn as AL. Lower-case words must match exactly.
        alias_groups |= {frozenset([name]) for name in implied_names if name.text.istitle() or name.text.isupper()}
        for speaker in self._speakers:
            if not speaker.is_inherited:
                speaker.alias_groups = {aliases for aliases in alias_groups if aliases & speaker.requested_names}
            initial_names = speaker.requested_names.union(*speaker.alias_groups)
            speaker.alias_groups |= find_matching_aliases(initial_names, alias_groups, rosters)
            speaker.names = set(speaker.requested_names.union(*speaker.alias_groups))
        inherited_names = (speaker.requested_names for speaker in self._speakers if speaker.is_inherited)
        known_names = known_names.union(*alias_groups, *inherited_names)
        for name in requested_names - known_names - implied_names:
            if not any(speaker.alias_groups for speaker in self._speakers if name in speaker.requested_names):
                known_texts = {known_name.text for known_name in known_names}
                raise_unknown_name("without_speakers", name.text, known_texts, "speaker names")

    def _link_tier_codes(self, speaker_names: set[SpeakerName], implied_names: set[SpeakerName]) -> None:
        """Link a tier's participant to a speaker's name in the tier's name, or to initials that nobody else has."""
        tier_codes = set().union(*(labels.tier_codes for labels in self._labels_by_transcript.values()))
        participant_counts = Counter(code for _, code in tier_codes)
        for labels in self._labels_by_transcript.values():
            for participant, code in labels.tier_codes:
                is_unique = code in implied_names and participant_counts[code] == 1
                is_initials = is_unique and re.fullmatch("[A-Z]{2,3}", code.text)
                if code not in labels.stated and (code in speaker_names or is_initials):
                    labels.groups.add(frozenset([participant, code]))

    def _link_sole_participants(self) -> None:
        """Link an item's only participant to the only speaker of its transcripts, unless that label is a full name."""
        labels_by_item: dict[ArchiveItem, list[SpeakerLabels]] = defaultdict(list)
        for path, labels in self._labels_by_transcript.items():
            if (item := self._metadata.get_item(path)) and len(item.participants) == 1:
                labels_by_item[item].append(labels)
        for item, item_labels in labels_by_item.items():
            alias_groups = set().union(*(labels.get_all_people() for labels in item_labels))
            if len(alias_groups) == 1 and not any(name.is_full for aliases in alias_groups for name in aliases):
                for labels in item_labels:
                    if names := parse_aliases(name.text for aliases in labels.get_all_people() for name in aliases):
                        labels.groups = {names | parse_aliases(*item.participants)}

    def _locate_speech(self) -> None:
        """Fill `_labelled_recordings`, and each speaker's `spans` and `listed_recordings`."""
        pairs = self._evidence.matcher.pair_transcripts(self._evidence.transcripts)
        for path, labels in self._labels_by_transcript.items():
            pairs_by_media_path = self._resolve_media_paths(path, pairs.get(path))
            named_spans = (spans for name, spans in labels.stated.items() if parse_aliases([name.text]))
            for media_path in {media_path for spans in named_spans for media_path, _, _ in spans}:
                for recording, _ in pairs_by_media_path.get(media_path, []):
                    self._labelled_recordings.add(self._get_real_path(recording))
            for speaker in self._speakers:
                if self._is_listed(speaker, path):
                    for recording, _ in (pair for group in pairs_by_media_path.values() for pair in group):
                        speaker.listed_recordings.update(self._evidence.recordings.get_copies(recording))
                for media_path, start, end in _iter_speaker_spans(speaker, labels):
                    for recording, offset in pairs_by_media_path.get(media_path, []):
                        self._add_span(speaker, recording, round(start + offset, 3), round(end + offset, 3))

    def _search_unreadable_transcripts(self) -> None:
        """A damaged transcript gives no times, but its bytes can still show that a speaker is in its recording."""
        empty_transcripts = {path: Transcript([]) for path in self._evidence.unreadable_paths}
        for path, pair in self._evidence.matcher.pair_transcripts(empty_transcripts).items():
            for speaker in self._speakers:
                if pair and _contains_name(path, speaker.names):
                    self._add_span(speaker, pair[0], 0.0, 0.0)

    def _resolve_media_paths(
        self, transcript_path: Path, pair: PairedRecording | None
    ) -> dict[str, list[PairedRecording]]:
        """Return the recordings for each `media_path` of a transcript. The key "" has all the media of the file."""
        matcher, transcript = self._evidence.matcher, self._evidence.transcripts[transcript_path]
        media_paths = {annotation.media_path for tier in transcript.tiers for annotation in tier.annotations} - {""}
        row_recordings = matcher.pair_rows(transcript_path, media_paths)
        linked_recordings = matcher.find_linked_recordings(transcript_path, transcript.media_links)
        offsets = {recording: link.offset for recording, link in linked_recordings} | dict([pair] if pair else [])
        row_pairs = {media_path: [(recording, 0.0)] for media_path, recording in row_recordings.items()}
        return row_pairs | {"": list(offsets.items())}

    def _add_span(self, speaker: _WithdrawnSpeaker, recording: Path, start: float, end: float) -> None:
        """Add a span to `recording` and its copies. An empty span records only that `speaker` is in the recording.

        The speaker is also recorded, without times, in a video that has the stem of an audio file, and the reverse.
        """
        recordings = self._evidence.recordings
        copies = recordings.get_copies(recording)
        for path in recordings.get_same_stem_files(recording):
            if path in copies or is_video(path) != is_video(recording):
                spans = speaker.spans.setdefault(self._get_real_path(path), [])
                if start < end and path in copies:
                    spans.append((start, end))


def _iter_speaker_spans(speaker: _WithdrawnSpeaker, labels: SpeakerLabels) -> Iterator[AnnotationSpan]:
    for name in speaker.names:
        if name in labels.stated and speaker.has_label(name, labels):
            yield from labels.stated[name] or [UNLOCATED_SPAN]
        if name in labels.implied and speaker.is_unambiguous(name) and speaker.has_label(name, labels):
            yield from labels.implied[name] or [UNLOCATED_SPAN]
    if labels.groups & speaker.alias_groups:
        yield UNLOCATED_SPAN


def _contains_name(path: Path, names: Iterable[SpeakerName]) -> bool:
    """Return whether the bytes of the file `path` contain one of `names` as a whole word."""
    try:
        content = read_bytes(path).replace(b"\0", b"")  # so that ASCII in UTF-16 matches too
    except (UnreadableFileError, OSError):
        return False
    patterns = (re.escape(name.text.encode()) for name in names if not name.is_generic)
    return any(re.search(rb"(?<![^\W_])%b(?![^\W_])" % pattern, content) for pattern in patterns)
