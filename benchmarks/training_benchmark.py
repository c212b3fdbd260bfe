"""The examples and settings of one training run, prepared for Storian and for transformers' Trainer."""

import contextlib
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from harness import Measurement
from transformers import PrinterCallback, TrainerCallback

from storian.audio.constants import SAMPLE_RATE, Waveform
from storian.corpus.utterance import Utterance
from storian.models.device import get_device
from storian.models.memory import get_peak_memory
from storian.models.recognizer import Recognizer
from storian.training.data_loader import TrainingDataLoader
from storian.training.lr_schedule import LearningRateSchedule
from storian.training.method import Method
from storian.training.train_step import TrainStep

LANGUAGE_TOKEN = "mi"
# The config's defaults, which cannot be read without pydantic. A test keeps them equal.
TRAINING_DEFAULTS = {
    "learning_rate": 1e-4,
    "warmup": 0.1,
    "optimizer": "adamw",
    "weight_decay": 0.0,
    "max_gradient_norm": 1.0,
}
TRAINING_DEFAULTS |= {"window": "short", "time_shift": 0.2, "noise": 0.5}
LORA_DEFAULTS = {"rank": 64, "alpha": 64.0, "part": "both"}
LabeledWaveforms = list[tuple[Waveform, str]]


class StepTimer(TrainerCallback):
    """Measures the time from the end of the warm-up steps."""

    def __init__(self, warmup_step_count: int) -> None:
        self.warmup_step_count, self.start_time = warmup_step_count, time.perf_counter()

    def start_after_warmup(self, step: int) -> None:
        if step == self.warmup_step_count:
            self.start_time = get_synchronized_time()

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.start_after_warmup(state.global_step)

    def get_measurement(self) -> Measurement:
        return {
            "seconds": get_synchronized_time() - self.start_time,
            "peak_gb": (get_peak_memory(get_device()) or 0) / 1e9,
        }


def get_synchronized_time() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


@dataclass(frozen=True)
class TrainingBenchmark:
    model: Path
    method: str
    settings: SimpleNamespace
    pairs: LabeledWaveforms
    warmup_step_count: int = 0

    def build_schedule(self) -> LearningRateSchedule:
        return LearningRateSchedule.from_warmup(
            self.settings.warmup, self.settings.epochs * -(-len(self.pairs) // self.settings.batch_size)
        )

    def prepare_training(self, recognizer: Recognizer, method: Method) -> tuple[TrainStep, TrainingDataLoader]:
        utterances = [
            Utterance(str(index), "", 0, len(clip) / SAMPLE_RATE, "", text)
            for index, (clip, text) in enumerate(self.pairs)
        ]
        recognizer.initialize_output_vocabulary(
            [utterance.text for utterance in utterances],
            LANGUAGE_TOKEN,
            sum(utterance.duration for utterance in utterances),
        )
        method.prepare(recognizer, None)
        table = SimpleNamespace(
            read_waveform=lambda id_: self.pairs[int(id_)][0], read_following_pause=lambda id_: np.zeros(0)
        )
        return TrainStep(recognizer, method, self.settings), TrainingDataLoader(
            utterances, table, LANGUAGE_TOKEN, self.settings, 0
        )

    def time_storian(self, train_step: TrainStep, data_loader: TrainingDataLoader) -> Measurement:
        """Time the training steps, including feature extraction and augmentation."""
        timer, step_count = StepTimer(self.warmup_step_count), 0
        for epoch in range(1, self.settings.epochs + 1):
            for batch in data_loader.iter_batches(epoch):
                train_step.run_step(batch, self.build_schedule().get_multiplier(step_count))
                timer.start_after_warmup(step_count := step_count + 1)
        return timer.get_measurement()

    def time_trainer(self, trainer: Any) -> Measurement:
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(timer := StepTimer(self.warmup_step_count))
        with contextlib.redirect_stdout(sys.stderr):
            trainer.train()
        return timer.get_measurement()

    def get_trainer_arguments(self) -> dict[str, Any]:
        return {
            "per_device_train_batch_size": self.settings.batch_size,
            "num_train_epochs": self.settings.epochs,
            "learning_rate": self.settings.learning_rate,
            "warmup_steps": self.build_schedule().warmup_steps,
            "lr_scheduler_type": "cosine",
            "bf16": self.settings.precision == "bf16",
            "fp16": self.settings.precision == "fp16",
            "use_cpu": not torch.cuda.is_available(),
            "save_strategy": "no",
            "report_to": "none",
            "disable_tqdm": True,
            "remove_unused_columns": False,
            "label_names": ["labels"],
        }
