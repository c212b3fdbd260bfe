"""Decode each recording of a corpus once, and cache the utterances' audio in the store as an `AudioTable`."""

import hashlib
import threading
from collections import defaultdict
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from storian.audio.constants import SAMPLE_RATE
from storian.audio.reader import DecodedRecording, log_decoding_report, open_decoded_recording
from storian.audio.table import AudioTableWriter, create_audio_table
from storian.config.algorithm_versions import get_versions
from storian.corpus.manifest import Corpus, Exclusion, ExclusionReason
from storian.corpus.utterance import Utterance
from storian.errors import UnreadableFileError
from storian.store.cache import CacheType, get_or_create_entry, resolve_cache_key
from storian.store.paths import STORE_DIRECTORY
from storian.utils.atomic_files import read_json, write_json
from storian.utils.progress import track_progress
from storian.utils.zip_paths import get_disk_path, open_binary

MAX_PAUSE_SECONDS = 2.0  # a longer untranscribed gap is usually speech
END_TOLERANCE_SECONDS = 0.1  # by which an utterance may end after its recording
MAX_LOST_SECONDS = 0.2  # of one utterance, to damaged packets

# The keys and the reasons in these two files are a file format, of the algorithm version "audio_decoding".
# By utterance id: {"seconds": duration, "sound": digest of the samples}, or {"reason": ..., "detail": ...} if excluded.
OUTCOMES_FILE_NAME = "outcomes.json"
# {"damage": ..., "adjustments": ...}, by the id of each recording's first utterance: the entry's key has no paths.
REPORTS_FILE_NAME = "reports.json"


def decode_corpus_audio(corpus: Corpus, thread_count: int = 1) -> Corpus:
    """Return `corpus` with its audio key and digests set, and with the utterances that lack audio excluded.

    The cache key does not depend on the text, so correcting a transcript decodes nothing.
    """
    utterances_by_path = defaultdict(list)
    for utterance in corpus.utterances:
        utterances_by_path[Path(utterance.path)].append(utterance)
    spans = [
        (compute_content_digest(path), [(utterance.id, _get_sample_span(utterance)) for utterance in utterances])
        for path, utterances in utterances_by_path.items()
    ]
    key = resolve_cache_key(CacheType.AUDIO, (spans,), get_versions("audio_decoding"))
    directory = get_or_create_entry(key, lambda directory: _write_entry(utterances_by_path, directory, thread_count))
    outcomes, reports = read_json(directory / OUTCOMES_FILE_NAME), read_json(directory / REPORTS_FILE_NAME)

    utterances, exclusions = [], list(corpus.exclusions)
    for utterance in corpus.utterances:
        if report := reports.get(utterance.id):
            for reason, detail in report["damage"].items():
                exclusions.append(Exclusion(utterance.recording, ExclusionReason(reason), detail))
        outcome = outcomes[utterance.id]
        if "reason" in outcome:
            exclusions.append(Exclusion(utterance.id, ExclusionReason(outcome["reason"]), outcome["detail"]))
        else:
            end = round(utterance.start + outcome["seconds"], 3) if utterance.extends_to_end else utterance.end
            utterances.append(replace(utterance, end=end, audio_digest=outcome["sound"]))
    return replace(corpus, utterances=utterances, exclusions=exclusions, audio_key=key)


def log_decoding_reports(corpus: Corpus, audio_key: str, language: str) -> None:
    """Log each recording that was adjusted or is damaged. `corpus` is the argument of `decode_corpus_audio`."""
    reports = read_json(STORE_DIRECTORY / audio_key / REPORTS_FILE_NAME)
    for utterance in corpus.utterances:
        if report := reports.get(utterance.id):
            log_decoding_report(f"{language}: {utterance.recording}", report["adjustments"], report["damage"])


def compute_content_digest(path: Path) -> str:
    """Return the file's XXH3 digest. SHA-256 would take a third as long as decoding an archival master."""
    try:
        with open_binary(path) as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]
    except (UnreadableFileError, OSError) as error:
        return str(error)  # decoding raises the same error, and reports it


def _get_sample_span(utterance: Utterance) -> tuple[int, int | None]:
    """Return the offsets of the utterance with its following pause. An end of None is the end of the recording."""
    end = utterance.end + (utterance.gap_seconds if utterance.gap_seconds < MAX_PAUSE_SECONDS else 0)
    return round(utterance.start * SAMPLE_RATE), None if utterance.extends_to_end else round(end * SAMPLE_RATE)


def _write_entry(utterances_by_path: dict[Path, list[Utterance]], directory: Path, thread_count: int) -> None:
    outcomes: dict[str, dict[str, Any]] = {}
    reports: dict[str, dict[str, Any]] = {}
    write_lock, cancellation = threading.Lock(), threading.Event()
    if any(get_disk_path(path) != path for path in utterances_by_path):
        thread_count = 1  # in some Python versions, interleaved reads of two members of a zip corrupt the file position

    def check_cancelled() -> None:
        if cancellation.is_set():
            raise CancelledError

    def write_recording(path: Path, utterances: list[Utterance]) -> None:
        check_cancelled()
        try:
            with open_decoded_recording(path, directory, check_cancelled) as decoded:
                if (damage := decoded.describe_damage()) or decoded.adjustments:
                    reports[utterances[0].id] = {"damage": damage, "adjustments": decoded.adjustments}
                for utterance in utterances:
                    check_cancelled()
                    with write_lock:
                        outcomes[utterance.id] = _write_utterance(table, utterance, decoded)
                        advance(1)
        except UnreadableFileError as error:
            for utterance in utterances:
                outcomes[utterance.id] = _build_excluded_outcome(ExclusionReason.RECORDING_DAMAGED, str(error))

    with (
        create_audio_table(directory) as table,
        track_progress("Decoding audio", sum(map(len, utterances_by_path.values()))) as advance,
        ThreadPoolExecutor(thread_count) as executor,
    ):
        try:
            list(executor.map(write_recording, utterances_by_path, utterances_by_path.values()))
        finally:
            cancellation.set()  # otherwise Ctrl-C would wait for the end of each recording
    write_json(directory / OUTCOMES_FILE_NAME, outcomes)
    write_json(directory / REPORTS_FILE_NAME, reports)


def _write_utterance(table: AudioTableWriter, utterance: Utterance, decoded: DecodedRecording) -> dict[str, Any]:
    """Write the utterance's row unless it is excluded, and return its outcome."""
    if missing_audio := _find_missing_audio(utterance, decoded):
        return _build_excluded_outcome(*missing_audio)
    samples = decoded.samples.read_samples(*_get_sample_span(utterance))
    sample_count = len(samples) if utterance.extends_to_end else round(utterance.duration * SAMPLE_RATE)
    utterance_samples, pause_samples = samples[:sample_count], samples[sample_count:]
    if not utterance_samples.any():
        return _build_excluded_outcome(ExclusionReason.SILENT_SPAN, "")
    table.write_row(utterance.id, utterance_samples, pause_samples)
    audio_digest = hashlib.sha256(samples.tobytes()).hexdigest()[:20]
    return {"seconds": len(utterance_samples) / SAMPLE_RATE, "sound": audio_digest}


def _find_missing_audio(utterance: Utterance, decoded: DecodedRecording) -> tuple[ExclusionReason, str] | None:
    """Return the reason and detail if the recording lacks audio that the utterance's text covers."""
    end = decoded.duration if utterance.extends_to_end else utterance.end
    is_past_end = utterance.start >= decoded.duration or end > decoded.duration + END_TOLERANCE_SECONDS
    if decoded.is_truncated and (is_past_end or utterance.extends_to_end):
        return ExclusionReason.RECORDING_DAMAGED, f"it is cut short after {decoded.duration:.2f} s"
    if is_past_end:
        return ExclusionReason.PAST_END_OF_RECORDING, f"it lasts {decoded.duration:.2f} s"
    lost_seconds = sum(max(min(end, gap_end) - max(utterance.start, start), 0) for start, gap_end in decoded.gaps)
    if lost_seconds > MAX_LOST_SECONDS:
        return ExclusionReason.RECORDING_DAMAGED, f"{lost_seconds:.2f} s of this line cannot be decoded"
    if not utterance.extends_to_end and end > decoded.reliable_until:
        return ExclusionReason.RECORDING_DAMAGED, f"an unknown duration is lost at {decoded.reliable_until:.2f} s"
    return None


def _build_excluded_outcome(reason: ExclusionReason, detail: str) -> dict[str, str]:
    return {"reason": reason.value, "detail": detail}
