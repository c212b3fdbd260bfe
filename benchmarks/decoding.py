"""Time decoding a test set and transcribing whole recordings, against faster-whisper on an export of `full`."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from benchmark_data import BenchmarkLanguage
from faster_whisper_baseline import FasterWhisperDecoder, FasterWhisperOptions
from harness import (
    BENCHMARK_DIRECTORY,
    STORIAN_EXECUTABLE,
    BenchmarkRow,
    Measurement,
    run_in_subprocess,
    time_command,
    use_job_environment,
    write_wav,
)

from storian.audio.constants import SAMPLE_RATE, Waveform
from storian.audio.durations import estimate_duration
from storian.audio.reader import iter_audio_chunks
from storian.corpus.utterance import Utterance
from storian.decoding.batching import InMemoryClip, decode_clips
from storian.inference.trained_model import TrainedModel
from storian.inference.transcriber import load_trained_decoder
from storian.utils.atomic_files import read_json

BATCH_SIZES, TUNING_CLIP_COUNT = (1, 4, 16), 16
CHUNK_SECONDS, TUNING_SECONDS = (30, 15, 10, 7, 5), 300
# The aim is within one point of CER. A few minutes measure that roughly, so the baseline is allowed two.
MAX_CER_DIFFERENCE = 2.0


def tune_baseline(
    run: Path, language: BenchmarkLanguage, threads: int, temporary_directory: Path
) -> FasterWhisperOptions:
    """Export `run`, and return the options with the batch size that is fastest on validation clips."""
    time_command(
        STORIAN_EXECUTABLE,
        "export",
        run,
        model := temporary_directory / "exported",
        "--format",
        "ctranslate2",
        directory=temporary_directory,
    )
    candidates = [
        FasterWhisperOptions(str(model), TrainedModel.load(run).language_token, threads, size) for size in BATCH_SIZES
    ]
    clips = [clip for clip, _ in language.load_examples("validation", TUNING_CLIP_COUNT)]
    return min(candidates, key=lambda options: run_in_subprocess(_time_baseline_on_clips, options, clips)["seconds"])


def measure_test_set_rows(
    runs: dict[str, Path], language: BenchmarkLanguage, baseline: FasterWhisperOptions, max_clip_count: int
) -> Iterator[BenchmarkRow]:
    """Loading the model and the clips is not timed."""
    clips, references = map(list, zip(*language.load_examples("test", max_clip_count), strict=True))

    def add_cer(measurement: Measurement) -> Measurement:
        return {"seconds": measurement["seconds"], "cer": language.compute_cer(references, measurement["texts"])}

    baseline_result = add_cer(run_in_subprocess(_time_baseline_on_clips, baseline, clips)) | {
        "batch_size": baseline.batch_size
    }
    for method, run in runs.items():
        with use_job_environment():
            storian_result = add_cer(run_in_subprocess(_time_storian_on_clips, run, clips))
        yield BenchmarkRow(f"Decode {len(clips)} {language.name} clips, `{method}`", storian_result, baseline_result)


def measure_recording_rows(
    runs: dict[str, Path],
    language: BenchmarkLanguage,
    baseline: FasterWhisperOptions,
    max_seconds: float,
    temporary_directory: Path,
) -> Iterator[BenchmarkRow]:
    """Each side is a whole process, from its imports to the written text."""
    references, seconds = {}, 0.0
    for path, utterances in _group_by_recording(language, "test").items():
        if seconds < max_seconds:
            references[path], seconds = (
                " ".join(utterance.text for utterance in utterances),
                seconds + estimate_duration(path),
            )
    trials = _measure_chunk_lengths(runs["full"], language, baseline, temporary_directory)
    accurate_trials = [trial for trial in trials if trial["points_behind"] <= MAX_CER_DIFFERENCE]
    best = (
        min(accurate_trials, key=lambda trial: trial["seconds"])
        if accurate_trials
        else min(trials, key=lambda trial: trial["points_behind"])
    )
    baseline_result = _time_baseline_on_recordings(
        replace(baseline, chunk_seconds=best["chunk_seconds"]), references, language, temporary_directory
    )
    for method, run in runs.items():
        title = f"Transcribe {seconds / 60:.0f} minutes of {language.name}, `{method}`"
        yield BenchmarkRow(
            title,
            _time_storian_on_recordings(run, references, language, temporary_directory / method),
            baseline_result | {"trials": trials},
        )


def _measure_chunk_lengths(
    run: Path, language: BenchmarkLanguage, baseline: FasterWhisperOptions, temporary_directory: Path
) -> list[Measurement]:
    """Try each chunk length on the start of a validation recording. Longer chunks are faster and less accurate."""
    path, utterances = next(iter(_group_by_recording(language, "validation").items()))
    first_utterances = [utterance for utterance in utterances if utterance.end <= utterances[0].end + TUNING_SECONDS]
    start, end = (round(seconds * SAMPLE_RATE) for seconds in (first_utterances[0].start, first_utterances[-1].end))
    sample = write_wav(temporary_directory / "sample.wav", [np.concatenate(list(iter_audio_chunks(path)))[start:end]])
    references = {sample: " ".join(utterance.text for utterance in first_utterances)}
    storian_result = _time_storian_on_recordings(run, references, language, temporary_directory / "sample")["cer"]
    trials = [
        _time_baseline_on_recordings(
            replace(baseline, chunk_seconds=chunk_seconds), references, language, temporary_directory
        )
        for chunk_seconds in CHUNK_SECONDS
    ]
    return [trial | {"points_behind": trial["cer"] - storian_result} for trial in trials]


def _group_by_recording(language: BenchmarkLanguage, split: str) -> dict[Path, list[Utterance]]:
    recordings = defaultdict(list)
    for utterance in sorted(language.corpus.get_split(split), key=lambda utterance: (utterance.path, utterance.start)):
        recordings[Path(utterance.path)].append(utterance)
    return recordings


def _time_storian_on_recordings(
    run: Path, references: dict[Path, str], language: BenchmarkLanguage, output_directory: Path
) -> Measurement:
    measurement = time_command(
        STORIAN_EXECUTABLE,
        "transcribe",
        run,
        *references,
        "--format",
        "txt",
        "--out",
        output_directory,
        directory=output_directory.parent,
    )
    drafts = {
        draft.name.split(".")[0]: draft.read_text("utf-8").splitlines() for draft in output_directory.rglob("*.txt")
    }
    texts = [" ".join(line.split("\t")[2] for line in drafts[path.name.split(".")[0]]) for path in references]
    return measurement | {"cer": language.compute_cer(list(references.values()), texts)}


def _time_baseline_on_recordings(
    baseline: FasterWhisperOptions, references: dict[Path, str], language: BenchmarkLanguage, temporary_directory: Path
) -> Measurement:
    measurement = time_command(
        sys.executable,
        BENCHMARK_DIRECTORY / "faster_whisper_baseline.py",
        json.dumps(asdict(baseline)),
        "texts.json",
        *references,
        directory=temporary_directory,
    )
    cer = language.compute_cer(list(references.values()), read_json(temporary_directory / "texts.json"))
    return measurement | {"cer": cer, "batch_size": baseline.batch_size, "chunk_seconds": baseline.chunk_seconds}


def _time_storian_on_clips(run: Path, clips: list[Waveform]) -> Measurement:
    model, in_memory_clips = TrainedModel.load(run), list(map(InMemoryClip, clips))
    decoder = load_trained_decoder(model)
    return _time_decoding(
        lambda: [hypothesis.text for hypothesis in decode_clips(decoder, in_memory_clips, model.language_token)]
    )


def _time_baseline_on_clips(options: FasterWhisperOptions, clips: list[Waveform]) -> Measurement:
    baseline = FasterWhisperDecoder(options.model, options.threads)
    return _time_decoding(lambda: baseline.transcribe_clips(clips, options))


def _time_decoding(decode: Callable[[], Any]) -> Measurement:
    start_time, texts = time.perf_counter(), decode()
    return {"seconds": time.perf_counter() - start_time, "texts": texts}
