"""`storian transcribe`: run the planned jobs, and write each draft atomically as soon as it is decoded."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

from storian.audio.durations import estimate_duration
from storian.config.sections import SourceConfig
from storian.corpus.summary import format_sections, summarize_by_reason
from storian.errors import StorianError, UnreadableFileError, format_truncated_list, suggest_match
from storian.formats.draft_markers import format_review_instructions
from storian.formats.elan_writer import ElanDocumentEditor
from storian.formats.segment import DEFAULT_TIER_NAME, Draft, Segment
from storian.formats.writers import WRITERS, DraftWriter
from storian.inference.draft_planner import DraftJob, DraftPlan, SkippedFile, SkipReason, plan_drafts
from storian.inference.trained_model import TrainedModel
from storian.store.paths import find_study_corpora
from storian.utils.atomic_files import write_text_atomic
from storian.utils.logging import logger
from storian.utils.progress import track_progress

if TYPE_CHECKING:
    from storian.audio.segmenter import SegmentedRecording

# Short recordings are decoded together, to fill the batches. An interruption loses at most this plus one recording.
RECORDING_GROUP_SECONDS = 120
FORMAT_ALIASES = {"elan": "eaf", "praat": "textgrid", "text": "txt", "webvtt": "vtt"}
GLOB_CHARACTERS = set("*?[")


def transcribe_files(
    model_directory: Path, source: SourceConfig, output_directory: Path, format_name: str, include_transcribed: bool
) -> bool:
    """Write the drafts and print their paths. Return False if any file failed."""
    writer = _get_writer(format_name)
    study_corpus_paths = find_study_corpora(TrainedModel.load(model_directory).directory)
    plan = plan_drafts(source, output_directory, writer.suffix, include_transcribed, study_corpus_paths)
    if not plan.jobs and not plan.skipped:
        raise StorianError(f"There is no recording in {', '.join(source.path)}. Name audio, video or ELAN files.")
    draft_count = 0
    try:
        if plan.jobs:
            output_directory.mkdir(parents=True, exist_ok=True)
            for output_path in _DraftRunner(model_directory, plan, source.tier, writer).write_drafts():
                print(output_path, flush=True)
                draft_count += 1
    except OSError as error:
        raise StorianError(
            f"A draft cannot be written in '{output_directory}' ({error.strerror}). Finished drafts are kept."
        ) from None
    finally:
        for line in format_sections(summarize_by_reason(plan.skipped, "Skipped"), None):
            logger.warning("%s", line)
    if draft_count:
        instructions = format_review_instructions(plan.jobs[0].output_path)
        logger.info("Drafts written: %d. Storian does not train on drafts: %s.", draft_count, instructions)
    return not any(skipped.reason is SkipReason.FAILED for skipped in plan.skipped)


def _get_writer(format_name: str) -> DraftWriter:
    format_name = format_name.lower().lstrip(".")
    format_name = FORMAT_ALIASES.get(format_name, format_name)
    if format_name not in WRITERS:
        raise StorianError(f"--format: there is no format '{format_name}'. {suggest_match(format_name, WRITERS)}")
    return WRITERS[format_name]


@dataclass(frozen=True)
class _PreparedJob:
    job: DraftJob
    editor: ElanDocumentEditor | None  # if the job fills an ELAN file
    recording: "SegmentedRecording"


class _DraftRunner:
    """Adds the jobs that it cannot complete to `plan.skipped`."""

    def __init__(self, model_directory: Path, plan: DraftPlan, tier_patterns: list[str], writer: DraftWriter) -> None:
        from storian.inference.transcriber import Transcriber  # torch takes seconds to import

        self._transcriber = Transcriber(model_directory)
        self._plan, self._tier_patterns, self._writer = plan, tier_patterns, writer
        # A pattern such as tx@* can select tiers, but cannot name a new one.
        literal_names = (pattern for pattern in tier_patterns if GLOB_CHARACTERS.isdisjoint(pattern))
        self._new_tier_name = next(literal_names, DEFAULT_TIER_NAME)

    def write_drafts(self) -> Iterator[Path]:
        """Yield each draft's path once it is written."""
        total_seconds = round(sum(map(_estimate_job_seconds, self._plan.jobs)))
        with track_progress("Seconds of recording", total_seconds) as advance:
            for group in self._prepare_groups():
                results = self._transcriber.decode_segments([prepared.recording for prepared in group], advance)
                for prepared, segments in zip(group, results, strict=True):
                    job = prepared.job
                    if job.output_path.exists():  # created since planning
                        self._plan.skipped.append(SkippedFile(job.name, SkipReason.DRAFT_EXISTS))
                    else:
                        write_text_atomic(job.output_path, self._format_draft(prepared, segments))
                        yield job.output_path

    def _prepare_groups(self) -> Iterator[list[_PreparedJob]]:
        """Yield groups of about RECORDING_GROUP_SECONDS. A group's audio is readable until the next is requested."""
        pending_jobs = iter(self._plan.jobs)
        while True:
            with tempfile.TemporaryFile() as buffer_file:
                group: list[_PreparedJob] = []
                for job in pending_jobs:
                    try:
                        group.append(self._prepare_job(job, buffer_file))
                    except UnreadableFileError as error:
                        self._plan.skipped.append(SkippedFile(job.name, SkipReason.FAILED, str(error)))
                    if sum(prepared.recording.audio.duration for prepared in group) >= RECORDING_GROUP_SECONDS:
                        break
                if not group:
                    return
                yield group

    def _prepare_job(self, job: DraftJob, buffer_file: IO[bytes]) -> _PreparedJob:
        editor = time_spans = None
        if job.elan_path:
            editor = ElanDocumentEditor.read(job.elan_path, self._tier_patterns)
            time_spans = [
                (annotation.start + job.time_origin, annotation.end + job.time_origin)
                for annotation in editor.empty_annotations
            ]
        return _PreparedJob(job, editor, self._transcriber.segment_recording(job.recording, buffer_file, time_spans))

    def _format_draft(self, prepared: _PreparedJob, segments: list[Segment]) -> str:
        job, empty_segments = prepared.job, [segment for segment in segments if not segment.text]
        if prepared.editor:
            if empty_segments:
                starts = format_truncated_list(f"{segment.start - job.time_origin:.2f} s" for segment in empty_segments)
                logger.warning(
                    "%s: no speech was recognised in %d annotations, left empty: %s",
                    job.name,
                    len(empty_segments),
                    starts,
                )
            prepared.editor.fill_annotations(segments)
            return prepared.editor.serialize(job.recording, job.output_path, job.time_origin)
        if len(empty_segments) == len(segments):
            logger.warning("%s: no speech was recognised, so its draft is empty", job.name)
        elif empty_segments:
            logger.warning("%s: the model produced no text for %d speech segments", job.name, len(empty_segments))
        text_segments = [segment for segment in segments if segment.text]
        duration = round(prepared.recording.audio.duration, 3)
        return self._writer.format_draft(
            Draft(text_segments, job.recording, duration, self._new_tier_name, job.output_path)
        )


def _estimate_job_seconds(job: DraftJob) -> float:
    with suppress(UnreadableFileError):  # reported when the job runs
        return estimate_duration(job.recording)
    return 0.0
