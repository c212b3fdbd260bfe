"""Time training steps against the baseline recipe. Needs only torch, transformers, peft and accelerate."""

import string
import tempfile
from collections.abc import Iterator
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from baseline_recipe import BaselineRecipe
from harness import BenchmarkRow, Measurement, run_in_subprocess, use_job_environment
from torch.utils.flop_counter import FlopCounterMode
from training_benchmark import (
    LORA_DEFAULTS,
    TRAINING_DEFAULTS,
    LabeledWaveforms,
    TrainingBenchmark,
    get_synchronized_time,
)

from storian.audio.constants import SAMPLE_RATE
from storian.models.device import get_device
from storian.models.factory import load_recognizer

METHODS = ("full", "lora")
WARMUP_STEPS = {"cpu": 1, "cuda": 5}
CHARACTERS_PER_SECOND = 7  # each is one token of the random model
MATMUL_SIZES = {"cpu": 2048, "cuda": 8192}


def run_storian(benchmark: TrainingBenchmark) -> Measurement:
    recognizer = load_recognizer(
        benchmark.model, window=benchmark.settings.window, precision=benchmark.settings.precision
    )
    method = import_module(f"storian.methods.{benchmark.method}").METHOD(LORA_DEFAULTS)
    train_step, data_loader = benchmark.prepare_training(recognizer, method)
    measurement = benchmark.time_storian(train_step, data_loader)
    # FLOPs are counted in an untimed pass over the same batches, eagerly, since a graph bypasses the counter.
    train_step.use_graphs = False
    with FlopCounterMode(display=False) as counter:
        for batch in data_loader.iter_batches(1, start_batch=benchmark.warmup_step_count):
            train_step.compute_gradients(batch)
    flops = counter.get_total_flops() / measurement["seconds"]
    return measurement | {"flops": flops, "share_of_peak": flops / measure_matmul_peak(benchmark.settings.precision)}


def run_baseline(benchmark: TrainingBenchmark) -> Measurement:
    with tempfile.TemporaryDirectory() as temporary_directory:
        return benchmark.time_trainer(BaselineRecipe(benchmark).build_trainer(Path(temporary_directory)))


def measure_matmul_peak(precision: str) -> float:
    """Return the FLOP/s of the fastest of several large matrix products."""
    size, seconds = MATMUL_SIZES[get_device().type], []
    matrix = torch.randn(size, size, device=get_device(), dtype=torch.bfloat16 if precision == "bf16" else None)
    for _ in range(20):
        start_time = get_synchronized_time()
        torch.mm(matrix, matrix)
        seconds.append(get_synchronized_time() - start_time)
    return 2 * size**3 / min(seconds)


def measure_rows(
    title: str, model: Path, pairs: LabeledWaveforms, steps: int, batch_size: int, precision: str
) -> Iterator[BenchmarkRow]:
    warmup_step_count = WARMUP_STEPS[get_device().type]
    pairs = list(islice(cycle(pairs), (warmup_step_count + steps) * batch_size))
    settings = SimpleNamespace(**TRAINING_DEFAULTS, epochs=1, batch_size=batch_size, precision=precision)
    seconds = np.mean([len(clip) for clip, _ in pairs]) / SAMPLE_RATE
    for method in METHODS:
        benchmark = TrainingBenchmark(model, method, settings, pairs, warmup_step_count)
        with use_job_environment():
            storian = run_in_subprocess(run_storian, benchmark)
        job = f"Train {title} ({seconds:.1f} s a clip), `{method}`, {steps} steps of {batch_size}"
        yield BenchmarkRow(job, storian, run_in_subprocess(run_baseline, benchmark))


def generate_random_examples(count: int) -> LabeledWaveforms:
    """Return fading noise and random text, with the durations and token counts of Kichwa's sentences."""
    rng, pairs = np.random.default_rng(0), []
    for seconds in rng.gamma(3, 1.15, count).clip(0.5, 20):
        clip = rng.normal(0, 0.1, int(seconds * SAMPLE_RATE)) * np.linspace(1, 0, int(seconds * SAMPLE_RATE))
        pairs.append(
            (
                clip.astype(np.float32),
                "".join(rng.choice(list(string.ascii_lowercase), int(CHARACTERS_PER_SECOND * seconds))),
            )
        )
    return pairs
