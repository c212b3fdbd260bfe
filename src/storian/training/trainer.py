"""The training loop. It depends on the `Recognizer` and `Method` interfaces, not on any model family."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from storian.errors import StorianError
from storian.models.device import copy_to_host
from storian.models.memory import release_freed_memory
from storian.training.checkpoint import CheckpointManager
from storian.training.data_loader import TrainingDataLoader
from storian.training.lr_schedule import LearningRateSchedule
from storian.training.method import ValidationFunction
from storian.training.seeding import DROPOUT_SALT, MIX_SALT, create_rng, seed_torch
from storian.training.train_step import TrainStep
from storian.utils.logging import logger
from storian.utils.progress import track_progress
from storian.utils.signals import Interrupted, defer_signals

# A checkpoint holds the parameters, Adam's two moments and the best epoch's parameters.
CHECKPOINT_PARAMETER_COPIES = 4


@dataclass
class TrainerState:
    """Everything that the next step depends on, apart from the state of the `TrainStep`."""

    step_count: int = 0
    best_epoch: int = 0
    best_score: float = math.inf
    epochs_without_improvement: int = 0
    curves: list[dict[str, float]] = field(default_factory=list)  # the metrics of each completed epoch, for run.json
    epoch_losses: list[Tensor] = field(default_factory=list)  # one for each completed step of the current epoch
    best_parameters: dict[str, Tensor] = field(default_factory=dict)
    previous_elapsed_seconds: float = 0.0  # before the last interruption
    resumed_at_steps: list[int] = field(default_factory=list)

    def state_dict(self) -> dict[str, Any]:
        """Return the state to checkpoint. The keys are part of the checkpoint format."""
        return {
            "step_count": self.step_count,
            "best_epoch": self.best_epoch,
            "best_score": self.best_score,
            "epochs_without_improvement": self.epochs_without_improvement,
            "curves": self.curves,
            "epoch_losses": self.epoch_losses,
            "best_parameters": self.best_parameters,
            "elapsed_seconds": self.previous_elapsed_seconds,
            "resumed_at_steps": self.resumed_at_steps,
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        return cls(
            step_count=state["step_count"],
            best_epoch=state["best_epoch"],
            best_score=state["best_score"],
            epochs_without_improvement=state["epochs_without_improvement"],
            curves=state["curves"],
            epoch_losses=state["epoch_losses"],
            best_parameters=state["best_parameters"],
            previous_elapsed_seconds=state["elapsed_seconds"],
            resumed_at_steps=state["resumed_at_steps"],
        )


def train_model(
    run_name: str,
    train_step: TrainStep,
    data_loader: TrainingDataLoader,
    validate: ValidationFunction,
    checkpoint_manager: CheckpointManager | None = None,
) -> TrainerState:
    """Train until the last epoch or early stopping, then load the best epoch's parameters into the model."""
    return Trainer(run_name, train_step, data_loader, validate, checkpoint_manager).run_epochs()


def build_lr_schedule(data_loader: TrainingDataLoader) -> LearningRateSchedule:
    config = data_loader.config
    return LearningRateSchedule.from_warmup(config.warmup, config.epochs * len(data_loader))


class Trainer:
    """Runs the epochs of one training, resuming from the checkpoint of `checkpoint_manager` if there is one."""

    def __init__(
        self,
        run_name: str,
        train_step: TrainStep,
        data_loader: TrainingDataLoader,
        validate: ValidationFunction,
        checkpoint_manager: CheckpointManager | None,
    ) -> None:
        self.run_name = run_name
        self.train_step = train_step
        self.data_loader = data_loader
        self.validate = validate
        self.checkpoint_manager = checkpoint_manager
        self.config = train_step.config
        self.lr_schedule = build_lr_schedule(data_loader)
        self.state = TrainerState()
        self._start_time = time.monotonic()
        parameter_bytes = sum(parameter.nbytes for parameter in train_step.parameters.values())
        self._checkpoint_bytes = CHECKPOINT_PARAMETER_COPIES * parameter_bytes
        if checkpoint_manager and (checkpoint := checkpoint_manager.load()):
            self._restore_checkpoint(checkpoint)

    def run_epochs(self) -> TrainerState:
        state, config = self.state, self.config
        try:
            with track_progress(self.run_name, self.lr_schedule.total_steps - state.step_count) as advance_progress:
                while len(state.curves) < config.epochs and state.epochs_without_improvement < config.patience:
                    epoch = len(state.curves) + 1
                    self._train_epoch(epoch, advance_progress)
                    self._validate_epoch(epoch)
                    self._save_checkpoint_if_due(after_epoch=True)
        except Interrupted:
            if self.checkpoint_manager and self.checkpoint_manager.save(self._build_checkpoint()):
                logger.info(
                    "%s: checkpoint saved at step %d. Rerun the same command to resume.",
                    self.run_name,
                    state.step_count,
                )
            raise
        self.train_step.recognizer.release_graphs()
        self.train_step.load_parameters(state.best_parameters)
        return state

    def _train_epoch(self, epoch: int, advance_progress: Callable[[int], None]) -> None:
        state, seed = self.state, self.data_loader.seed
        for batch in self.data_loader.iter_batches(epoch, start_batch=len(state.epoch_losses)):
            seed_torch(seed, state.step_count, DROPOUT_SALT)
            mixed_batch = self.train_step.method.mix(batch, create_rng(seed, state.step_count, MIX_SALT))
            loss = self.train_step.compute_gradients(mixed_batch)
            with defer_signals():
                self.train_step.apply_gradients(self.lr_schedule.get_multiplier(state.step_count))
                state.epoch_losses.append(loss)
                state.step_count += 1
            advance_progress(1)
            self._save_checkpoint_if_due(after_epoch=False)

    def _validate_epoch(self, epoch: int) -> None:
        """Record the metrics of `epoch` and update the early-stopping state."""
        state, config = self.state, self.config
        mean_loss = torch.stack([loss.cpu() for loss in state.epoch_losses]).mean().item()
        if not math.isfinite(mean_loss):
            raise StorianError(f"{self.run_name}: the loss became {mean_loss} in epoch {epoch}. Lower `learning_rate`.")
        metrics = self.validate()
        release_freed_memory()
        learning_rate = self.lr_schedule.get_multiplier(state.step_count - 1) * config.learning_rate
        curve_point = {"epoch": epoch, "steps": state.step_count, "loss": mean_loss, "rate": learning_rate}
        is_epoch_after_warmup = state.step_count - len(self.data_loader) >= self.lr_schedule.warmup_steps
        with defer_signals():
            state.curves.append(curve_point | {f"validation_{name}": value for name, value in metrics.items()})
            state.epoch_losses.clear()
            if metrics[config.stop_on] < state.best_score:
                state.best_score = metrics[config.stop_on]
                state.best_epoch = epoch
                state.best_parameters = copy_to_host(self.train_step.parameters)
                state.epochs_without_improvement = 0
            elif is_epoch_after_warmup:
                state.epochs_without_improvement += 1
        logger.info("%s: epoch %d, loss %.3f, validation CER %.2f", self.run_name, epoch, mean_loss, metrics["cer"])

    def _save_checkpoint_if_due(self, after_epoch: bool) -> None:
        if self.checkpoint_manager and self.checkpoint_manager.is_save_due(after_epoch, self._checkpoint_bytes):
            self.checkpoint_manager.save(self._build_checkpoint())

    def _build_checkpoint(self) -> dict[str, Any]:
        elapsed_seconds = self.state.previous_elapsed_seconds + time.monotonic() - self._start_time
        state = replace(self.state, previous_elapsed_seconds=elapsed_seconds)
        return {"train_step": self.train_step.state_dict(), "trainer": state.state_dict()}

    def _restore_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.train_step.load_state_dict(checkpoint["train_step"])
        self.state = TrainerState.from_state_dict(checkpoint["trainer"])
        self.state.resumed_at_steps.append(self.state.step_count)
        logger.info("%s: resuming at step %d of %d", self.run_name, self.state.step_count, self.lr_schedule.total_steps)
