"""The learning rate schedule: linear warm-up, then cosine decay."""

import math
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class LearningRateSchedule:
    warmup_steps: int
    total_steps: int

    @classmethod
    def from_warmup(cls, warmup: float, total_steps: int) -> Self:
        """Resolve `warmup`, which is a step count, or a fraction of `total_steps` if it is below 1."""
        return cls(math.ceil(round(warmup * total_steps, 6)) if warmup < 1 else int(warmup), total_steps)

    def get_multiplier(self, step_index: int) -> float:
        """Return the fraction of the peak learning rate for the zero-based `step_index`."""
        if step_index < self.warmup_steps:
            return (step_index + 1) / self.warmup_steps
        decay_steps = self.total_steps - self.warmup_steps
        return (1 + math.cos(math.pi * (step_index - self.warmup_steps) / decay_steps)) / 2
