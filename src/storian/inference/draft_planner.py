"""Decide which files get a draft, where each draft goes, and which files are skipped. This module imports no torch."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from storian.audio.durations import estimate_duration
from storian.config.sections import SourceConfig
from storian.corpus.discovery import get_common_directory, is_media, list_directory, require_path
from storian.corpus.loader import MAX_UNTIMED_CLIP_SECONDS
from storian.corpus.manifest import CorpusStats, ExclusionReason
from storian.corpus.pairing import PairedRecording
from storian.corpus.recordings import RecordingIndex
from storian.corpus.transcript_index import TranscriptIndex
from storian.corpus.withdrawn_recordings import WithdrawnRecordings
from storian.errors import StorianError, UnreadableFileError
from storian.formats.draft_markers import build_draft_predicate, is_draft_tier
from storian.formats.elan_writer import ELAN_SUFFIX, has_empty_annotations
from storian.formats.tiers.selection import find_matching_tiers, may_be_speech
from storian.formats.transcript import Transcript
from storian.utils.zip_paths import is_zip

# The corpus reader's exclusions that matter to drafting.
READ_FAILURE_REASONS = (ExclusionReason.TRANSCRIPT_UNREADABLE, ExclusionReason.ZIP_UNREADABLE)
ACCESS_REASONS = (ExclusionReason.ITEM_NOT_OPEN, ExclusionReason.EXCLUDED_BY_CONFIG)


class SkipReason(StrEnum):
    """Why a file gets no draft, in addition to the reasons in `ExclusionReason`. Only FAILED is an error."""

    FAILED = "failed"
    HAS_TRANSCRIPT = "already has a transcript"
    NO_EMPTY_ANNOTATIONS = "has no empty annotation to fill"
    DUPLICATE_NAME = "has the same name as another file"
    DRAFT_EXISTS = "its draft already exists"


@dataclass(frozen=True)
class SkippedFile:
    """Has the fields of an `Exclusion`, so that both are summarised alike."""

    what: str
    reason: SkipReason | ExclusionReason
    detail: str = ""


@dataclass(frozen=True)
class DraftJob:
    name: str  # the input's path, relative to the directory that contains all inputs
    recording: Path
    output_path: Path
    elan_path: Path | None = None  # the file whose empty annotations are to be filled
    time_origin: float = 0.0  # the time in the recording, in seconds, at which that file's timeline starts


@dataclass
class DraftPlan:
    jobs: list[DraftJob] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)


def plan_drafts(
    source: SourceConfig,
    output_directory: Path,
    output_suffix: str,
    include_transcribed: bool,
    study_corpus_paths: Sequence[Path] = (),
) -> DraftPlan:
    """Plan a job for each file that `source.path` names, and for each recording in its directories.

    In a directory, a recording that has a transcript is skipped unless `include_transcribed` is set.
    `study_corpus_paths` are the ingested corpora of the model's study, whose `without_speakers` applies to drafts too.
    """
    planner = _DraftPlanner(source, output_directory, output_suffix, include_transcribed)
    return planner.build_plan(map(CorpusStats.load, study_corpus_paths))


class _DraftPlanner:
    def __init__(
        self, source: SourceConfig, output_directory: Path, output_suffix: str, include_transcribed: bool
    ) -> None:
        self._tier_patterns, self._include_transcribed = source.tier, include_transcribed
        self._output_directory, self._output_suffix = output_directory, output_suffix
        input_paths = list(map(require_path, source.path))
        self._input_directories = [path for path in input_paths if path.is_dir() or is_zip(path)]
        self._input_files = {path for path in input_paths if path not in self._input_directories}
        for path in self._input_files:
            if not is_media(path) and not _is_elan_file(path):
                raise StorianError(
                    f"'{path}' is neither a recording nor an ELAN file. Name one of those, or a directory."
                )
        # `get_common_directory` takes files, so each directory is represented by a child.
        self._root_directory = get_common_directory(
            [path / "child" if path in self._input_directories else path for path in input_paths]
        )
        self._index, self._plan = TranscriptIndex(source), DraftPlan()
        # Recordings of the ELAN files to fill. They get no draft of their own, even if filling fails.
        self._segmented_recordings: set[Path] = set()

    def build_plan(self, study_stats: Iterable[CorpusStats]) -> DraftPlan:
        transcripts = self._index.read_transcripts()
        pairs = self._index.pair_transcripts(transcripts)
        self._plan.skipped += [
            SkippedFile(exclusion.what, SkipReason.FAILED, exclusion.detail)
            for exclusion in self._index.exclusions
            if exclusion.reason in READ_FAILURE_REASONS and exclusion.what.lower().endswith((ELAN_SUFFIX, ".zip"))
        ]
        jobs = list(self._plan_fill_jobs(transcripts, pairs))
        jobs += self._plan_recording_jobs(dict(self._find_transcribed_recordings(transcripts, pairs)))
        self._admit_jobs(jobs, WithdrawnRecordings(self._index, study_stats, transcripts))
        self._plan.skipped += dict.fromkeys(
            SkippedFile(exclusion.what, exclusion.reason, exclusion.detail)
            for exclusion in self._index.exclusions
            if exclusion.reason in ACCESS_REASONS
        )
        return self._plan

    def _plan_fill_jobs(
        self, transcripts: dict[Path, Transcript], pairs: dict[Path, PairedRecording | None]
    ) -> Iterator[DraftJob]:
        for path, transcript in transcripts.items():
            is_input_file = path in self._input_files
            if not _is_elan_file(path) or not (is_input_file or self._should_fill(transcript)):
                continue
            if self._output_suffix != ELAN_SUFFIX:
                if is_input_file:
                    raise StorianError(f"'{path.name}' is filled in a copy, which is an ELAN file too. Omit --format.")
                continue
            pair, error_message = pairs.get(path), ""
            try:
                if not has_empty_annotations(path.name, transcript, self._tier_patterns):
                    if is_input_file:
                        self._skip_file(path, SkipReason.NO_EMPTY_ANNOTATIONS)
                    continue
            except StorianError as error:
                error_message = str(error).removeprefix(f"{path.name}: ")
            if not pair:
                missing_message = "its recording was not found; name the directory that contains it with --audio"
                self._skip_file(path, SkipReason.FAILED, error_message or missing_message)
                continue
            recording, time_origin = pair
            self._segmented_recordings.add(recording)
            if error_message:
                self._skip_file(path, SkipReason.FAILED, error_message)
            else:
                output_path = self._get_output_path(path, ELAN_SUFFIX)
                yield DraftJob(self._get_name(path), recording, output_path, path, time_origin)

    def _should_fill(self, transcript: Transcript) -> bool:
        """Return whether an ELAN file in a directory has a requested tier or, if none is requested, no text yet."""
        if any(map(is_draft_tier, transcript.tiers)):
            return False
        if self._tier_patterns:
            return any(find_matching_tiers(transcript.tiers, pattern) for pattern in self._tier_patterns)
        return not any(map(may_be_speech, transcript.tiers))

    def _plan_recording_jobs(self, transcript_by_recording: dict[Path, Path]) -> Iterator[DraftJob]:
        recordings = self._index.recordings
        candidates = set(filter(is_media, self._input_files)) | {
            path
            for path in recordings.list_distinct()
            if any(directory in path.parents for directory in self._input_directories)
        }
        candidates -= {copy for recording in self._segmented_recordings for copy in recordings.get_copies(recording)}
        for recording in filter(self._index.admit, sorted(candidates)):
            transcript_path = next(
                filter(None, map(transcript_by_recording.get, recordings.get_copies(recording))), None
            )
            if transcript_path and not self._include_transcribed and recording not in self._input_files:
                self._skip_file(recording, SkipReason.HAS_TRANSCRIPT, self._get_name(transcript_path))
            else:
                yield DraftJob(self._get_name(recording), recording, self._get_draft_path(recording))

    def _find_transcribed_recordings(
        self, transcripts: dict[Path, Transcript], pairs: dict[Path, PairedRecording | None]
    ) -> Iterator[tuple[Path, Path]]:
        """Yield each recording that has text other than a draft, with the path of that transcript."""
        for path, transcript in transcripts.items():
            annotations = []
            for tier in filter(may_be_speech, transcript.tiers):
                is_draft = build_draft_predicate(path, tier, transcript)
                annotations += [
                    annotation
                    for annotation in tier.annotations
                    if annotation.text.strip() and not is_draft(annotation)
                ]
            if annotations and (pair := pairs.get(path)):
                recording, _ = pair
                if not transcript.is_untimed or _is_short_clip(recording):
                    yield recording, path
            media_paths = {annotation.media_path for annotation in annotations if annotation.media_path}
            for recording in self._index.matcher.pair_rows(path, media_paths).values():
                yield recording, path

    def _admit_jobs(self, jobs: list[DraftJob], withdrawn_recordings: WithdrawnRecordings) -> None:
        first_job_by_output: dict[str, DraftJob] = {}  # in lower case, since some file systems ignore case
        for job in jobs:
            first_job = first_job_by_output.setdefault(str(job.output_path).lower(), job)
            if not self._index.admit(job.recording):
                continue
            if job.recording in withdrawn_recordings:
                skipped = SkippedFile(job.name, ExclusionReason.SPEAKER_WITHDRAWN, "they speak in this recording")
            elif job.elan_path and job.output_path.resolve() == job.elan_path.resolve():
                skipped = SkippedFile(job.name, SkipReason.FAILED, "its copy would replace it; choose another --out")
            elif first_job is not job:
                skipped = SkippedFile(job.name, SkipReason.DUPLICATE_NAME, first_job.name)
            elif job.output_path.exists():
                skipped = SkippedFile(job.name, SkipReason.DRAFT_EXISTS, str(job.output_path))
            else:
                self._plan.jobs.append(job)
                continue
            self._plan.skipped.append(skipped)

    def _get_name(self, path: Path) -> str:
        base = self._root_directory if self._root_directory in path.parents else path.anchor
        return path.relative_to(base).as_posix()

    def _get_draft_path(self, recording: Path) -> Path:
        """If b.wav and b.mp3 are different recordings, the first has the draft b.eaf and the second b.mp3.eaf."""
        recordings = self._input_file_recordings if recording in self._input_files else self._index.recordings
        is_first = recordings.get_same_stem_files(recording)[0] in recordings.get_copies(recording)
        return self._get_output_path(recording, ("" if is_first else recording.suffix) + self._output_suffix)

    @cached_property
    def _input_file_recordings(self) -> RecordingIndex:
        """The input files and their siblings, so that a draft's name does not depend on which files are inputs."""
        paths = self._input_files.union(*map(list_directory, {path.parent for path in self._input_files}))
        return RecordingIndex(sorted(filter(is_media, paths)), self._index.recordings.durations)

    def _get_output_path(self, path: Path, suffix: str) -> Path:
        # A file manager would not open a directory that is named like a zip file.
        directory_names = (re.sub(r"(?i)\.zip$", "", name) for name in Path(self._get_name(path)).parts[:-1])
        return self._output_directory.joinpath(*directory_names, path.stem + suffix)

    def _skip_file(self, path: Path, reason: SkipReason, detail: str = "") -> None:
        self._plan.skipped.append(SkippedFile(self._get_name(path), reason, detail))


def _is_elan_file(path: Path) -> bool:
    return path.suffix.lower() == ELAN_SUFFIX


def _is_short_clip(recording: Path) -> bool:
    """Return whether the recording is short enough for a text without times to be its transcript."""
    try:
        return estimate_duration(recording) <= MAX_UNTIMED_CLIP_SECONDS
    except UnreadableFileError:
        return False
