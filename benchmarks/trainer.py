"""Whole training runs on a random Whisper against the baseline recipe, with validation and checkpoints on both sides.

Random weights never end a text, so each side decodes as many tokens as the references have.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from baseline_recipe import BaselineRecipe, collate_batch
from harness import BenchmarkRow, Measurement, run_in_subprocess, use_job_environment
from training import CHARACTERS_PER_SECOND, METHODS, generate_random_examples
from training_benchmark import (
    LANGUAGE_TOKEN,
    LORA_DEFAULTS,
    TRAINING_DEFAULTS,
    LabeledWaveforms,
    StepTimer,
    TrainingBenchmark,
)
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments

from storian.decoding.batching import InMemoryClip, decode_clips
from storian.models.factory import load_recognizer
from storian.models.whisper import greedy_search
from storian.training.checkpoint import CheckpointManager
from storian.training.trainer import train_model

TRAIN_TO_VALIDATION_RATIO = 8  # that of the default split


def run_storian(benchmark: TrainingBenchmark, validation_pairs: LabeledWaveforms) -> Measurement:
    recognizer = load_recognizer(
        benchmark.model, window=benchmark.settings.window, precision=benchmark.settings.precision
    )
    train_step, data_loader = benchmark.prepare_training(
        recognizer, import_module(f"storian.methods.{benchmark.method}").METHOD(LORA_DEFAULTS)
    )
    recognizer.network.generation_config.suppress_tokens = [recognizer.tokenizer.end_token_id, *get_non_ascii_tokens()]
    greedy_search.MAX_CHARACTERS_PER_SECOND, greedy_search.LENGTH_MARGIN_CHARACTERS = CHARACTERS_PER_SECOND, 1
    clips = [InMemoryClip(waveform) for waveform, _ in validation_pairs]
    epoch_counter = count(1)

    def validate() -> dict[str, float]:
        decode_clips(recognizer, clips, LANGUAGE_TOKEN)
        return {"cer": 1 / next(epoch_counter)}  # every epoch is the best so far, on both sides

    with tempfile.TemporaryDirectory() as temporary_directory:
        timer = StepTimer(0)
        train_model(
            "benchmark",
            train_step,
            data_loader,
            validate,
            CheckpointManager(Path(temporary_directory, "state"), Path(temporary_directory)),
        )
        return timer.get_measurement()


def get_non_ascii_tokens() -> range:
    """The random model's tokens that are not a whole printable character."""
    return range(94, 256)


class ReferenceLengthTrainer(Seq2SeqTrainer):
    def prediction_step(self, model: Any, inputs: dict[str, Any], *arguments: Any, **options: Any) -> Any:
        token_count = inputs["labels"].shape[1] - 3  # the labels start with the rest of the prompt
        options |= {
            "max_new_tokens": token_count,
            "min_new_tokens": token_count,
            "language": LANGUAGE_TOKEN,
            "task": "transcribe",
        }
        return super().prediction_step(model, inputs, *arguments, **options)


def run_baseline(benchmark: TrainingBenchmark, validation_pairs: LabeledWaveforms) -> Measurement:
    recipe, epoch_counter = BaselineRecipe(benchmark), count(1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        per_epoch = {"eval_strategy": "epoch", "save_strategy": "epoch", "save_total_limit": 1}
        best_model = {"load_best_model_at_end": True, "metric_for_best_model": "cer", "greater_is_better": False}
        arguments = Seq2SeqTrainingArguments(
            temporary_directory,
            predict_with_generate=True,
            **benchmark.get_trainer_arguments() | per_epoch | best_model,
        )
        trainer = ReferenceLengthTrainer(
            recipe.model,
            arguments,
            data_collator=collate_batch,
            train_dataset=recipe.save_features(benchmark.pairs, Path(temporary_directory, "train")),
            eval_dataset=recipe.save_features(validation_pairs, Path(temporary_directory, "validation")),
            compute_metrics=lambda _: {"cer": 1 / next(epoch_counter)},
        )
        measurement = benchmark.time_trainer(trainer)
    validation_seconds = sum(entry.get("eval_runtime", 0) for entry in trainer.state.log_history)
    return measurement | {"validation_seconds": validation_seconds}


def measure_rows(
    title: str, model: Path, steps: int, epochs: int, batch_size: int, precision: str
) -> Iterator[BenchmarkRow]:
    """`steps` is the number in one epoch."""
    train_count = steps * batch_size
    pairs = generate_random_examples(train_count + -(-train_count // TRAIN_TO_VALIDATION_RATIO))
    settings = SimpleNamespace(
        **TRAINING_DEFAULTS, epochs=epochs, patience=epochs, stop_on="cer", batch_size=batch_size, precision=precision
    )
    benchmark = TrainingBenchmark(model, "", settings, pairs[:train_count])
    for method in METHODS:
        arguments = replace(benchmark, method=method), pairs[train_count:]
        with use_job_environment():
            storian = run_in_subprocess(run_storian, *arguments)
        job = f"Train and validate {title}, `{method}`, {epochs} epochs of {steps} steps of {batch_size}"
        yield BenchmarkRow(job, storian, run_in_subprocess(run_baseline, *arguments))
