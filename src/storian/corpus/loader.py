"""Build a corpus's manifest from its files."""

import math
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from storian.config.sections import SourceConfig
from storian.corpus.access import get_publishable_conditions
from storian.corpus.candidates import UtteranceCandidate, describe_impossible_rate
from storian.corpus.duplicates import find_duplicate_recordings
from storian.corpus.manifest import Corpus, CorpusStats, Exclusion, ExclusionReason, Recording
from storian.corpus.overlaps import resolve_overlaps
from storian.corpus.recordings import get_id_prefixes, get_short_names
from storian.corpus.transcript_index import TranscriptIndex
from storian.corpus.utterance import Utterance
from storian.corpus.withdrawn_recordings import WithdrawnRecordings
from storian.errors import StorianError, format_truncated_list
from storian.formats.registry import READERS
from storian.text.character_stats import count_marks
from storian.utils.hashing import hash_sort_key

END_TOLERANCE_SECONDS = 0.1  # an annotation that is dragged to the end of a recording often ends just past it
MAX_UNTIMED_CLIP_SECONDS = 60.0  # an untimed text for a longer recording is notes, or an unaligned transcript
MAX_DURATION_ESTIMATE_RATIO = 10  # the ratio of an MP3's highest bit rate to its lowest
MAX_SAMPLE_CHARACTERS = 70
LIMIT_SALT = "limit"  # decides which utterances a `limit` selects


def read_corpus(source: SourceConfig, test_only: bool = False, include_drafts: bool = False) -> Corpus:
    """Read `source` without decoding its audio. Raise StorianError if it has no usable utterance.

    With `test_only`, a corpus that has a predefined test split gives only that split. With `include_drafts`,
    unchecked machine drafts become utterances whose `label_source` is the model.
    """
    corpus = _CorpusLoader(TranscriptIndex(source, test_only, include_drafts)).load_corpus()
    require_utterances(corpus, source)
    return corpus


def require_utterances(corpus: Corpus, source: SourceConfig) -> None:
    """Raise a StorianError that lists the exclusions if `corpus` has no utterance."""
    if corpus.utterances:
        return
    message_lines = [
        f"Nothing usable in {', '.join(source.path)}. It needs recordings, and transcripts of them "
        f"({', '.join(READERS)})."
    ]
    for reason, exclusions in corpus.group_exclusions().items():
        names = (exclusion.what + (f" ({exclusion.detail})" if exclusion.detail else "") for exclusion in exclusions)
        message_lines.append(f"  {reason}: {format_truncated_list(names)}")
    raise StorianError("\n".join(message_lines))


class _IdentifiedCandidate(NamedTuple):
    utterance_id: str
    recording: Path
    candidate: UtteranceCandidate


class _CorpusLoader:
    def __init__(self, index: TranscriptIndex) -> None:
        self._index, self._source, self._durations = index, index.source, index.recordings.durations
        # A partial read opens only the recordings of the utterances that it selects.
        self._is_partial = bool(index.source.limit or index.test_only)
        self._candidates = index.collect_candidates()  # by recording
        self._duplicates: dict[Path, list[Path]] = defaultdict(list)  # by original

    def load_corpus(self) -> Corpus:
        self._exclude_untimed_notes()
        untranscribed_paths = self._find_untranscribed_recordings()
        self._merge_duplicate_recordings()
        for candidates in self._candidates.values():
            resolve_overlaps(candidates)
        self._exclude_withdrawn_speech()
        names = get_short_names(list(self._candidates))
        candidate_by_utterance = self._build_utterances(names)
        self._exclude_unreadable_recordings()
        stats = self._compute_stats(candidate_by_utterance, untranscribed_paths)
        utterances = sorted(
            candidate_by_utterance, key=lambda utterance: (utterance.recording, utterance.start, utterance.id)
        )
        recordings = self._list_usable_recordings(names, untranscribed_paths, utterances)
        return Corpus(utterances, list(dict.fromkeys(self._index.exclusions)), stats, recordings=recordings)

    def _add_exclusion(self, name: str, reason: ExclusionReason, detail: str = "") -> None:
        self._index.exclusions.append(Exclusion(name, reason, detail))

    def _exclude_untimed_notes(self) -> None:
        """Remove an untimed text unless it is the only transcript of a short clip."""
        untimed_names = self._index.untimed_names
        for recording, candidates in list(self._candidates.items()):
            untimed = [candidate for candidate in candidates if candidate.transcript_name in untimed_names]
            if not untimed:
                continue
            if timed := [candidate for candidate in candidates if candidate.transcript_name not in untimed_names]:
                self._candidates[recording] = timed
                detail = "its recording has another transcript"
            elif self._is_too_long_for_untimed_text(recording):
                del self._candidates[recording]
                detail = f"its recording is over {MAX_UNTIMED_CLIP_SECONDS:g} s; align it in ELAN"
            else:
                continue
            for candidate in untimed:
                self._add_exclusion(candidate.transcript_name, ExclusionReason.UNTIMED_TEXT, detail)

    def _is_too_long_for_untimed_text(self, recording: Path) -> bool:
        seconds = self._durations.get_seconds(recording) or 0
        if MAX_UNTIMED_CLIP_SECONDS < seconds < MAX_DURATION_ESTIMATE_RATIO * MAX_UNTIMED_CLIP_SECONDS:
            seconds = self._durations.get_reliable_seconds(recording) or 0
        return seconds > MAX_UNTIMED_CLIP_SECONDS

    def _find_untranscribed_recordings(self) -> list[Path]:
        """Return the admitted recordings that have no candidates, and record an exclusion for each."""
        index = self._index
        paths = [
            path
            for path in index.recordings.list_distinct()
            if not any(map(self._candidates.get, index.recordings.get_copies(path))) and index.admit(path)
        ]
        for path in paths:
            index.exclude(path, ExclusionReason.RECORDING_UNTRANSCRIBED)
        return paths

    def _merge_duplicate_recordings(self) -> None:
        """Move each duplicate recording's candidates to its original."""
        for duplicate, original in find_duplicate_recordings(self._candidates, self._durations).items():
            self._duplicates[original].append(duplicate)
            self._index.exclude(duplicate, ExclusionReason.RECORDING_DUPLICATE, f"of {self._index.get_name(original)}")
            self._candidates[original] += self._candidates.pop(duplicate)

    def _get_all_paths(self, recording: Path) -> list[Path]:
        return [recording, *self._duplicates.get(recording, [])]

    def _exclude_withdrawn_speech(self) -> None:
        if withdrawal := self._index.withdrawal:
            transcript_paths = {self._index.get_name(path): path for path in self._index.listing.document_files}
            for recording, candidates in self._candidates.items():
                withdrawal.exclude_candidates(candidates, self._get_all_paths(recording), transcript_paths)

    def _build_utterances(self, names: dict[Path, str]) -> dict[Utterance, UtteranceCandidate]:
        """Convert the candidates that are not excluded and that fit their recordings, up to the source's `limit`."""
        identified = self._assign_ids(names)
        latest_times: dict[Path, float] = defaultdict(float)
        for _, recording, candidate in identified:
            latest_time = candidate.start if math.isinf(candidate.end) else candidate.end
            latest_times[recording] = max(latest_times[recording], latest_time)
        candidate_by_utterance: dict[Utterance, UtteranceCandidate] = {}
        for utterance_id, recording, candidate in self._order_for_limit(self._filter_test_split(identified)):
            if len(candidate_by_utterance) == self._source.limit:
                self._add_exclusion(candidate.location, ExclusionReason.BEYOND_LIMIT)
            elif end := self._fit_end_time(candidate, recording, names[recording], latest_times[recording]):
                utterance = Utterance(
                    id=utterance_id,
                    recording=names[recording],
                    start=candidate.start,
                    end=end,
                    speaker=candidate.speaker,
                    text=candidate.text,
                    path=str(recording),
                    predefined_split=candidate.predefined_split,
                    extends_to_end=math.isinf(candidate.end),
                    gap_seconds=candidate.gap_seconds,
                    label_source=candidate.label_source,
                )
                candidate_by_utterance[utterance] = candidate
        return candidate_by_utterance

    def _assign_ids(self, names: dict[Path, str]) -> list[_IdentifiedCandidate]:
        """Return the candidates that are not excluded, each with its id, and record the exclusions of the others."""
        id_prefixes, identified = get_id_prefixes(names), []
        for recording, candidates in self._candidates.items():
            for candidate in candidates:
                if candidate.exclusion_reason:
                    self._add_exclusion(candidate.location, candidate.exclusion_reason, candidate.exclusion_detail)
                    continue
                utterance_id = id_prefixes[recording]
                if not math.isinf(candidate.end):
                    utterance_id += f"_{round(candidate.start * 1000):08d}-{round(candidate.end * 1000)}"
                identified.append(_IdentifiedCandidate(utterance_id, recording, candidate))
        return identified

    def _filter_test_split(self, identified: list[_IdentifiedCandidate]) -> list[_IdentifiedCandidate]:
        if not self._index.test_only or all(candidate.predefined_split != "test" for _, _, candidate in identified):
            return identified
        test_candidates = []
        for utterance_id, recording, candidate in identified:
            if candidate.predefined_split == "test":
                test_candidates.append(_IdentifiedCandidate(utterance_id, recording, candidate))
            else:
                self._add_exclusion(candidate.location, ExclusionReason.NOT_IN_TEST_LIST)
        return test_candidates

    def _order_for_limit(self, identified: list[_IdentifiedCandidate]) -> list[_IdentifiedCandidate]:
        """Shuffle deterministically before any recording is opened, so that those beyond the `limit` never are."""
        if not self._source.limit:
            return identified
        return sorted(identified, key=lambda candidate: hash_sort_key(LIMIT_SALT, candidate.utterance_id))

    def _fit_end_time(
        self, candidate: UtteranceCandidate, recording: Path, recording_name: str, latest_time: float
    ) -> float | None:
        """Return the end of `candidate`, clamped to the duration of `recording`, or None if it does not fit.

        `latest_time` is the latest time that any candidate of `recording` refers to.
        """
        if (duration := self._durations.get_seconds_up_to(recording, latest_time)) is None:
            return None  # `_exclude_unreadable_recordings` reports it
        extends_to_end = math.isinf(candidate.end)
        if extends_to_end and describe_impossible_rate(candidate.text, duration - candidate.start):
            duration = self._durations.measure_seconds(recording) or duration  # the header's value may be too short
        if candidate.start >= duration or (not extends_to_end and candidate.end > duration + END_TOLERANCE_SECONDS):
            detail = f"{recording_name} lasts {duration:.2f} s"
            self._add_exclusion(candidate.location, ExclusionReason.PAST_END_OF_RECORDING, detail)
            return None
        if extends_to_end and (description := describe_impossible_rate(candidate.text, duration - candidate.start)):
            self._add_exclusion(candidate.location, ExclusionReason.IMPOSSIBLE_SPEECH_RATE, description)
            return None
        return min(candidate.end, duration)

    def _exclude_unreadable_recordings(self) -> None:
        errors = self._durations.errors
        for path in sorted(errors.keys() & self._candidates.keys()):
            detail = f"{errors[path]}; {len(self._candidates[path])} lines go with it"
            self._index.exclude(path, ExclusionReason.RECORDING_UNREADABLE, detail)

    def _list_usable_recordings(
        self, names: dict[Path, str], untranscribed_paths: list[Path], utterances: list[Utterance]
    ) -> list[Recording]:
        """Return the recordings that may be used whole. `names` are those of the transcribed recordings."""
        index = self._index
        paths = [*names, *(path for path in untranscribed_paths if not index.source_filter.is_language_unstated(path))]
        if len(paths) > len(names):
            names = get_short_names(paths) | names  # utterance ids must not depend on untranscribed recordings
        if index.withdrawal:
            withdrawn_recordings = WithdrawnRecordings(index, [])
            paths = [path for path in paths if not self._has_withdrawn_speech(path, withdrawn_recordings)]
        opened_paths = {utterance.path for utterance in utterances}
        recordings = []
        for path in paths:
            is_opened = not self._is_partial or str(path) in opened_paths
            duration = self._durations.get_seconds(path) if is_opened else None
            if path not in self._durations.errors:
                recordings.append(Recording(names[path], str(path), path in self._candidates, duration))
        return sorted(recordings, key=lambda recording: recording.name)

    def _has_withdrawn_speech(self, recording: Path, withdrawn_recordings: WithdrawnRecordings) -> bool:
        reasons = (candidate.exclusion_reason for candidate in self._candidates.get(recording, []))
        return ExclusionReason.SPEAKER_WITHDRAWN in reasons or any(
            path in withdrawn_recordings for path in self._get_all_paths(recording)
        )

    def _compute_stats(
        self, candidate_by_utterance: dict[Utterance, UtteranceCandidate], untranscribed_paths: list[Path]
    ) -> CorpusStats:
        index, utterances = self._index, list(candidate_by_utterance)
        media_files, withdrawal = index.listing.media_files, index.withdrawal
        speech = [candidate for group in self._candidates.values() for candidate in group if candidate.is_speech]
        paths_by_name = {utterance.recording: utterance.path for utterance in utterances}
        return CorpusStats(
            tier_samples=_collect_tier_samples(speech),
            annotation_counts=dict(
                Counter(candidate.predefined_split for candidate in speech if not candidate.is_duplicate)
            ),
            untranscribed_seconds=None if self._is_partial else self._sum_untranscribed_seconds(untranscribed_paths),
            punctuation_marks=count_marks(
                (candidate.raw_text for candidate in candidate_by_utterance.values()), self._source
            ),
            seconds_by_language=self._sum_seconds_by_language(utterances),
            access_conditions=get_publishable_conditions(
                {name: Path(path) for name, path in paths_by_name.items()},
                {utterance.speaker for utterance in utterances},
                index.metadata,
            ),
            excluded_recordings=[str(path) for path in media_files if index.source_filter.find_excluded_name(path)],
            withdrawn_names=withdrawal.get_names() if withdrawal else [],
            withdrawn_recordings=list(map(str, filter(withdrawal.is_audible_in, media_files))) if withdrawal else [],
        )

    def _sum_untranscribed_seconds(self, untranscribed_paths: list[Path]) -> tuple[float, float]:
        """Return the seconds in `untranscribed_paths`, and those outside the annotations of the other recordings."""
        gap_seconds = 0.0
        for recording, candidates in self._candidates.items():
            duration, covered_until = self._durations.get_seconds(recording) or 0.0, 0.0
            spans = sorted((candidate.start, candidate.end) for candidate in candidates if candidate.is_speech)
            for start, end in spans:
                gap_seconds += max(min(start, duration) - covered_until, 0)
                covered_until = max(covered_until, end)
            gap_seconds += max(duration - covered_until, 0)
        return sum(self._durations.get_seconds(path) or 0.0 for path in untranscribed_paths), gap_seconds

    def _sum_seconds_by_language(self, utterances: list[Utterance]) -> dict[str, float]:
        get_item = cache(lambda path: self._index.metadata.get_item(Path(path)))
        seconds_by_language: dict[str, float] = {}
        for utterance in utterances:
            codes = " ".join(sorted(item.languages)) if (item := get_item(utterance.path)) else ""
            seconds_by_language[codes] = seconds_by_language.get(codes, 0) + utterance.duration
        return seconds_by_language


def _collect_tier_samples(candidates: list[UtteranceCandidate]) -> dict[str, dict[str, str]]:
    """Return the first text of each tier of each transcript. The report quotes these, so none is withdrawn speech."""
    samples: dict[str, dict[str, str]] = defaultdict(dict)
    for candidate in candidates:
        if candidate.exclusion_reason is not ExclusionReason.SPEAKER_WITHDRAWN:
            samples_by_tier = samples[candidate.transcript_name]
            if candidate.tier_name not in samples_by_tier:
                samples_by_tier[candidate.tier_name] = " ".join(candidate.raw_text.split())[:MAX_SAMPLE_CHARACTERS]
    return dict(sorted(samples.items()))
