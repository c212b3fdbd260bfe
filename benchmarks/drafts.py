"""Measure a trained run on whole held-out recordings, against the same speech in its annotated segments.

python benchmarks/drafts.py RUN CORPUS... [--tier T] [--noise 20]
python benchmarks/drafts.py RUN CORPUS... --memory
python benchmarks/drafts.py RUN --exports
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from harness import STORIAN_EXECUTABLE, time_command, write_wav
from model_card_runner import run_model_card_code

from storian import Transcriber
from storian.audio.constants import SAMPLE_RATE, PcmSamples
from storian.audio.reader import iter_audio_chunks
from storian.audio.table import AudioTable
from storian.config.sections import SourceConfig
from storian.corpus.loader import read_corpus
from storian.corpus.manifest import Corpus
from storian.corpus.utterance import Utterance
from storian.export.convert import EXPORT_FORMATS, export_model
from storian.inference.trained_model import TrainedModel
from storian.metrics.error_rates import compute_error_rate, count_errors
from storian.metrics.evaluation import EvaluationResult
from storian.store.paths import StudyPaths
from storian.text.normalization import normalize_text


def add_noise(samples: PcmSamples, utterances: list[Utterance], snr_db: float) -> PcmSamples:
    """Add white noise at `snr_db` below the level of the utterances."""
    speech = np.concatenate(
        [samples[int(utterance.start * SAMPLE_RATE) : int(utterance.end * SAMPLE_RATE)] for utterance in utterances]
    )
    level = np.sqrt(np.mean(np.square(speech, dtype=np.float64))) * 10 ** (-snr_db / 20)
    return np.clip(samples + np.random.default_rng(0).normal(0, level, len(samples)), -32768, 32767).astype(np.int16)


def measure_accuracy(
    run: Path, recordings: dict[str, list[Utterance]], noise: float | None, temporary_directory: Path
) -> dict[str, Any]:
    transcriber, recording_errors, joined_errors, segment_errors, durations, seconds = (
        Transcriber(run),
        [],
        [],
        [],
        [],
        0.0,
    )
    for path, utterances in recordings.items():
        audio = Path(path)
        if noise is not None:
            audio = write_wav(
                temporary_directory / "a.wav",
                [add_noise(np.concatenate(list(iter_audio_chunks(audio))), utterances, noise)],
            )
        start_time = time.perf_counter()
        draft = transcriber.transcribe(audio)
        seconds += time.perf_counter() - start_time
        with tempfile.TemporaryFile() as spool:
            (annotated,) = transcriber.decode_segments(
                [
                    transcriber.segment_recording(
                        audio, spool, [(utterance.start, utterance.end) for utterance in utterances]
                    )
                ]
            )
        reference = " ".join(utterance.text for utterance in utterances)
        recording_errors.append(count_errors(reference, " ".join(segment.text for segment in draft)))
        joined_errors.append(count_errors(reference, " ".join(segment.text for segment in annotated if segment.text)))
        segment_errors += [
            (segment.confidence, count_errors(utterance.text, segment.text))
            for utterance, segment in zip(utterances, annotated, strict=True)
        ]
        durations += [segment.end - segment.start for segment in draft]
    by_confidence = [errors for _, errors in sorted(segment_errors)]
    return {
        "cer_whole_recordings": compute_error_rate(recording_errors, "cer"),
        "cer_given_segments_joined": compute_error_rate(joined_errors, "cer"),
        "cer_given_segments": compute_error_rate(by_confidence, "cer"),
        "cer_least_confident_tenth": compute_error_rate(by_confidence[: len(segment_errors) // 10], "cer"),
        "segments": {
            "given": len(segment_errors),
            "found": len(durations),
            "median_seconds": float(np.median(durations)),
        },
        "seconds": seconds,
    }


def measure_memory(run: Path, recordings: dict[str, list[Utterance]], temporary_directory: Path) -> dict[str, Any]:
    """Transcribe the corpus's recordings, repeated to 10 and to 180 minutes."""
    results = {}
    for minutes in (10, 180):
        stream = (chunk for path in cycle(recordings) for chunk in iter_audio_chunks(Path(path)))
        audio = write_wav(temporary_directory / f"{minutes}.wav", (next(stream) for _ in range(minutes * 15)))
        results[f"{minutes} minutes"] = time_command(
            STORIAN_EXECUTABLE, "transcribe", run.absolute(), audio, "--out", "out", directory=temporary_directory
        )
    return results


def measure_exports(run: Path, temporary_directory: Path) -> dict[str, Any]:
    """Return the CER of the run and of each export on the run's test split."""
    model, paths = TrainedModel.load(run), StudyPaths(run.parent.parent.name, run.parent.parent.parent)
    language = model.run_record.language
    test_utterances, table = (
        Corpus.load(paths.get_split_path(language)).get_split("test"),
        AudioTable(paths.get_audio_directory(language)),
    )
    waveforms = [table.read_waveform(utterance.id) for utterance in test_utterances]
    results = {"run": EvaluationResult.load(paths.get_score_path(run.name, language)).compute_error_rate("cer")}
    for format_ in EXPORT_FORMATS:
        export_model(run, directory := temporary_directory / format_, format_)
        texts = run_model_card_code(directory, waveforms)
        errors = [
            count_errors(utterance.text, normalize_text(text, model.normalization))
            for utterance, text in zip(test_utterances, texts, strict=True)
        ]
        results[format_] = compute_error_rate(errors, "cer")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("corpus", nargs="*")
    parser.add_argument("--tier")
    parser.add_argument("--noise", type=float, help="decibels below the speech")
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--exports", action="store_true")
    options, recordings = parser.parse_args(), defaultdict(list)
    for utterance in (
        read_corpus(SourceConfig(path=options.corpus, tier=options.tier)).utterances if options.corpus else []
    ):
        recordings[utterance.path].append(utterance)
    with tempfile.TemporaryDirectory() as temporary_directory:
        if options.exports:
            results = measure_exports(options.run, Path(temporary_directory))
        elif options.memory:
            results = measure_memory(options.run, recordings, Path(temporary_directory))
        else:
            results = measure_accuracy(options.run, recordings, options.noise, Path(temporary_directory))
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
