"""Match a corpus's utterances to those of a saved split, after files were renamed and annotations were corrected."""

import hashlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import PurePosixPath
from typing import NamedTuple

from storian.corpus.recordings import strip_media_extension
from storian.corpus.utterance import Utterance

MIN_REPLACED_SHARE = 0.9  # of a saved utterance's duration


class SavedUtterance(NamedTuple):
    """An utterance as a history file stores it: a JSON array of these fields, in this order.

    `speaker` and `text` are digests, so a saved split keeps no name or words of a withdrawn speaker.
    """

    id: str  # the first id that the utterance had
    split: str
    start: float
    end: float
    speaker: str = ""
    text: str = ""
    audio_digest: str = ""

    @property
    def duration(self) -> float:
        return round(self.end - self.start, 3)


class SavedRecording(NamedTuple):
    """A recording as a history file stores it: a JSON array of these fields, in this order."""

    name: str  # without its extension
    path: str
    utterances: list[SavedUtterance]


@dataclass
class UtteranceMatching:
    current_recordings: list[SavedRecording]  # the corpus in the saved form, with empty splits
    saved_by_id: dict[str, SavedUtterance] = field(default_factory=dict)  # by the id of the matching current utterance
    merged_ids: set[str] = field(default_factory=set)  # current utterances that cover saved ones of several splits
    # Saved utterances that no current one replaces. Those of a matched recording have its current name and path.
    absent_recordings: list[SavedRecording] = field(default_factory=list)

    def build_recordings(self, splits: dict[str, str]) -> list[SavedRecording]:
        """Return the recordings to save. `splits` maps current ids to splits. No saved utterance loses its split."""
        utterances_by_recording = {(name, path): list(utterances) for name, path, utterances in self.absent_recordings}
        for name, path, current_utterances in self.current_recordings:
            utterances = utterances_by_recording.pop((name, path), [])
            for current in current_utterances:
                saved = self.saved_by_id.get(current.id)
                if current.id in splits:
                    utterances.append(current._replace(id=(saved or current).id, split=splits[current.id]))
                elif saved:
                    moved = saved._replace(start=current.start, end=current.end, audio_digest=current.audio_digest)
                    utterances.append(moved)
            utterances_by_recording[name, path] = sorted(set(utterances))
        return [SavedRecording(*key, utterances) for key, utterances in utterances_by_recording.items() if utterances]


GetMatchKey = Callable[[SavedUtterance], Hashable]
# The keys by which utterances of one recording are matched, the most reliable first.
MATCH_KEY_GETTERS: tuple[GetMatchKey, ...] = (
    attrgetter("start", "end", "text", "speaker"),
    attrgetter("audio_digest"),
    attrgetter("start", "end"),
    attrgetter("id"),
    attrgetter("text", "duration"),  # the recording was trimmed, or its annotations were shifted
)


def match_utterances(utterances: list[Utterance], saved_recordings: list[SavedRecording]) -> UtteranceMatching:
    """Match recordings first, then the utterances within each pair of recordings, then the remaining utterances."""
    matching = UtteranceMatching(_convert_utterances(utterances))
    saved_indices = _match_recordings(matching.current_recordings, saved_recordings)
    matched_indices = set(saved_indices.values())
    matching.absent_recordings = [
        recording for index, recording in enumerate(saved_recordings) if index not in matched_indices
    ]
    for current_index, saved_index in saved_indices.items():
        recording, saved_recording = matching.current_recordings[current_index], saved_recordings[saved_index]
        absent_utterances = _match_within_recording(recording.utterances, saved_recording.utterances, matching)
        matching.absent_recordings.append(recording._replace(utterances=absent_utterances))
        audio_digests = {saved.audio_digest for saved in saved_recording.utterances} - {""}
        is_same_audio = any(current.audio_digest in audio_digests for current in recording.utterances)
        if saved_recording.path not in ("", recording.path) and not is_same_audio:
            # It may be another file with the same name or transcript, and the saved one may be restored later.
            matching.absent_recordings.append(saved_recording)
    # A recording was cut into several files, or several were concatenated.
    unmatched = [
        current
        for recording in matching.current_recordings
        for current in recording.utterances
        if current.id not in matching.saved_by_id and current.id not in matching.merged_ids
    ]
    absent_utterances = [saved for recording in matching.absent_recordings for saved in recording.utterances]
    for current, saved in _pair_by_unique_key(unmatched, absent_utterances, attrgetter("text", "duration")):
        matching.saved_by_id[current.id] = saved
    return matching


def _convert_utterances(utterances: list[Utterance]) -> list[SavedRecording]:
    utterances_by_recording = defaultdict(list)
    for utterance in utterances:
        speaker, text = _hash_text(utterance.speaker), _hash_text(utterance.text)
        utterances_by_recording[utterance.recording, utterance.path].append(
            SavedUtterance(utterance.id, "", utterance.start, utterance.end, speaker, text, utterance.audio_digest)
        )
    return [
        SavedRecording(strip_media_extension(name), path, converted)
        for (name, path), converted in utterances_by_recording.items()
    ]


def _hash_text(text: str) -> str:
    return text and hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _match_recordings(current: list[SavedRecording], saved: list[SavedRecording]) -> dict[int, int]:
    """Map indices of `current` to indices of `saved`, one to one. Contents outrank names, which recorders reuse."""
    matches: dict[int, int] = {}
    unmatched_current, unmatched_saved = dict(enumerate(current)), dict(enumerate(saved))

    def add_match(current_index: int, saved_index: int) -> None:
        matches[current_index] = saved_index
        del unmatched_current[current_index], unmatched_saved[saved_index]

    def match_by_key(get_key: Callable[[SavedRecording], str], require_shared_utterance: bool = False) -> None:
        indices = {get_key(recording): index for index, recording in unmatched_saved.items()}  # the last is the newest
        for current_index, recording in list(unmatched_current.items()):
            saved_index = indices.get(key := get_key(recording), -1)
            if not key or saved_index not in unmatched_saved:
                continue
            if not require_shared_utterance or _get_fingerprints(recording) & _get_fingerprints(saved[saved_index]):
                add_match(current_index, saved_index)

    match_by_key(attrgetter("path"), require_shared_utterance=True)
    match_by_key(attrgetter("name"), require_shared_utterance=True)
    for current_index, saved_index in _rank_by_shared_utterances(unmatched_current, unmatched_saved):
        if current_index in unmatched_current and saved_index in unmatched_saved:
            add_match(current_index, saved_index)
    match_by_key(lambda recording: strip_media_extension(recording.path))
    match_by_key(attrgetter("name"))
    return matches


def _get_fingerprints(recording: SavedRecording) -> set[Hashable]:
    file_name = PurePosixPath(recording.name).name
    fingerprints: set[Hashable] = set()
    for utterance in recording.utterances:
        fingerprints.update((utterance.audio_digest, (utterance.start, utterance.end, utterance.text)))
        # A pin has no text, so it is compared with the unassigned utterances by file name and span.
        if utterance.start and not (utterance.text and utterance.split):
            fingerprints.add((file_name, utterance.start, utterance.end))
    return fingerprints - {""}


def _rank_by_shared_utterances(
    current: dict[int, SavedRecording], saved: dict[int, SavedRecording]
) -> list[tuple[int, int]]:
    """Return the pairs of indices whose recordings share many fingerprints, the most similar pair first."""
    if not current or not saved:
        return []
    indices_by_fingerprint = defaultdict(list)
    for saved_index, recording in saved.items():
        for fingerprint in _get_fingerprints(recording):
            indices_by_fingerprint[fingerprint].append(saved_index)
    candidates = []
    for current_index, recording in current.items():
        # A fingerprint in several saved recordings is ambiguous, unless they are entries for the same name.
        votes = Counter(
            indices[-1]
            for fingerprint in _get_fingerprints(recording)
            if (indices := indices_by_fingerprint.get(fingerprint))
            and saved[indices[0]].name == saved[indices[-1]].name
        )
        for saved_index, count in votes.items():
            if 2 * count >= min(len(recording.utterances), len(saved[saved_index].utterances)):
                candidates.append((count, saved_index, current_index))
    return [(current_index, saved_index) for _, saved_index, current_index in sorted(candidates, reverse=True)]


def _match_within_recording(
    current_utterances: list[SavedUtterance], saved_utterances: list[SavedUtterance], matching: UtteranceMatching
) -> list[SavedUtterance]:
    """Add the matches to `matching`, and return the saved utterances that no current one replaces."""
    unmatched_current, unmatched_saved, offsets = current_utterances, set(saved_utterances), {}
    for get_key in MATCH_KEY_GETTERS:
        for current, saved in _pair_by_unique_key(unmatched_current, unmatched_saved, get_key):
            matching.saved_by_id[current.id] = saved
            offsets[saved.start] = current.start - saved.start
            unmatched_saved.remove(saved)
        unmatched_current = [current for current in unmatched_current if current.id not in matching.saved_by_id]
        if not unmatched_saved:
            return []
    return _match_by_overlap(unmatched_current, _shift_utterances(unmatched_saved, offsets), matching)


def _match_by_overlap(
    current_utterances: list[SavedUtterance], saved_utterances: Iterable[SavedUtterance], matching: UtteranceMatching
) -> list[SavedUtterance]:
    """Match utterances that were split, merged or given new boundaries. Return the saved ones that are not replaced."""
    candidates = sorted(saved_utterances, key=lambda saved: (saved.start, saved))
    starts, max_duration = [saved.start for saved in candidates], max(saved.duration for saved in candidates)
    unreplaced = set(candidates)
    for current in current_utterances:
        start, end = current.start, current.end
        nearby = candidates[bisect_left(starts, start - max_duration) : bisect_left(starts, end)]
        overlaps = {saved: min(end, saved.end) - max(start, saved.start) for saved in nearby if saved.end > start}
        same_text = [saved for saved in overlaps if saved.text == current.text]
        covered = [saved for saved, seconds in overlaps.items() if 2 * seconds > saved.duration]
        if not same_text and len({saved.split for saved in covered}) > 1:
            matching.merged_ids.add(current.id)
        elif overlaps:
            best_match = max(same_text or covered or overlaps, key=overlaps.__getitem__)
            matching.saved_by_id[current.id] = best_match
            # A partly covered utterance stays saved, since the rest of its speech may be transcribed later.
            if overlaps[best_match] > MIN_REPLACED_SHARE * best_match.duration:
                unreplaced.discard(best_match)
    return sorted(unreplaced)


def _shift_utterances(utterances: Iterable[SavedUtterance], offsets: dict[float, float]) -> Iterator[SavedUtterance]:
    """Shift each utterance by the offset of the matched one before it. `offsets` is keyed by that one's saved start."""
    starts = sorted(offsets)
    for utterance in utterances:
        offset = offsets[starts[max(bisect_left(starts, utterance.start) - 1, 0)]] if starts else 0.0
        yield utterance._replace(start=round(utterance.start + offset, 3), end=round(utterance.end + offset, 3))


def _pair_by_unique_key(
    current_utterances: Iterable[SavedUtterance], saved_utterances: Iterable[SavedUtterance], get_key: GetMatchKey
) -> list[tuple[SavedUtterance, SavedUtterance]]:
    """Pair the utterances whose key is not empty and occurs exactly once on each side."""
    groups: dict[Hashable, tuple[list[SavedUtterance], list[SavedUtterance]]] = defaultdict(lambda: ([], []))
    for side, utterances in enumerate((current_utterances, saved_utterances)):
        for utterance in utterances:
            groups[get_key(utterance)][side].append(utterance)
    return [(left[0], right[0]) for key, (left, right) in groups.items() if key and len(left) == len(right) == 1]
