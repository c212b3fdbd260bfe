"""Training checkpoints. The file is named for the run key, so only the same run can resume from it."""

import time
from pathlib import Path
from typing import Any

import torch

from storian.utils.atomic_files import write_file_atomic
from storian.utils.logging import logger

# A run key survives upgrades, so another release may read a checkpoint. Raise this when the stored keys change.
CHECKPOINT_FORMAT = 1
CHECKPOINT_INTERVAL_SECONDS = 300.0
# A periodic checkpoint is postponed while saving would take more than this fraction of the training time.
MAX_CHECKPOINT_TIME_FRACTION = 0.02
ASSUMED_WRITE_BYTES_PER_SECOND = 1e9  # until a save has been timed


class CheckpointManager:
    """Loads and atomically saves the checkpoint at `path`. `temporary_directory` must be on the same file system."""

    def __init__(self, path: Path, temporary_directory: Path) -> None:
        self.path = path
        self._temporary_directory = temporary_directory
        self._last_save_time = time.monotonic()
        self._last_save_seconds = 0.0

    def load(self) -> dict[str, Any] | None:
        """Return the saved state, or None if the file is missing, damaged or in another format."""
        if not self.path.is_file():
            return None
        try:
            state = dict(torch.load(self.path, map_location="cpu", weights_only=True))
        except Exception as error:  # zip, pickle and torch errors have no common base class
            logger.warning("%s is damaged (%s), so training restarts at step 0", self.path, type(error).__name__)
            return None
        if state.pop("format", None) != CHECKPOINT_FORMAT:
            logger.warning("%s has the checkpoint format of another release, so training restarts at step 0", self.path)
            return None
        return state

    def is_save_due(self, after_epoch: bool, checkpoint_bytes: int) -> bool:
        """Return True after an epoch or `CHECKPOINT_INTERVAL_SECONDS`, unless saving would be too slow."""
        elapsed_seconds = time.monotonic() - self._last_save_time
        save_seconds = self._last_save_seconds or checkpoint_bytes / ASSUMED_WRITE_BYTES_PER_SECOND
        is_within_time_budget = elapsed_seconds * MAX_CHECKPOINT_TIME_FRACTION >= save_seconds
        return is_within_time_budget and (after_epoch or elapsed_seconds >= CHECKPOINT_INTERVAL_SECONDS)

    def save(self, state: dict[str, Any]) -> bool:
        """Return whether `state` was saved. A failure keeps the previous checkpoint and does not stop training."""
        start_time = time.monotonic()
        try:
            with (
                write_file_atomic(self.path, durable=True, temporary_directory=self._temporary_directory) as path,
                path.open("wb") as file,  # torch rejects a path whose name starts with a dot
            ):
                torch.save({"format": CHECKPOINT_FORMAT} | state, file)
        except (OSError, RuntimeError):
            logger.warning("%s could not be saved; any previous checkpoint is kept. Is the disk full?", self.path)
            return False
        finally:
            self._last_save_time = time.monotonic()
            self._last_save_seconds = self._last_save_time - start_time
        return True
