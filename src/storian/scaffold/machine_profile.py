"""Measure this machine, to select a Whisper size and estimate its training time."""

import time
from dataclasses import dataclass
from typing import Self

import psutil

# Training `full` on the short window took 0.03 s for a second of speech with whisper-tiny, on a CPU that multiplied
# matrices at 200 GFLOPS. The larger models are scaled by their operation counts.
GIGAFLOPS_PER_AUDIO_SECOND = {"small": 50.0, "base": 14.0, "tiny": 6.0}
TRAINING_MEMORY_GB = {"small": 7.0, "base": 4.0, "tiny": 3.0}
VALIDATION_OVERHEAD = 1.15  # factor for decoding the validation split after each epoch
MIN_REAL_TIME_FACTOR = 0.002  # on a large GPU, the host is the bottleneck
MAX_TRAINING_SECONDS = 10 * 3600


@dataclass(frozen=True)
class MachineProfile:
    name: str
    gigaflops: float
    memory_gb: float

    @classmethod
    def measure(cls) -> Self:
        import torch

        from storian.models.device import get_device

        has_gpu = get_device().type == "cuda"
        matrix = torch.ones(4096, 4096, device="cuda", dtype=torch.bfloat16) if has_gpu else torch.ones(1024, 1024)
        durations = []
        for _ in range(8):
            start_time = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            durations.append(time.perf_counter() - start_time)
        memory_bytes = torch.cuda.get_device_properties(0).total_memory if has_gpu else psutil.virtual_memory().total
        name = torch.cuda.get_device_name(0) if has_gpu else f"{torch.get_num_threads()} CPU cores"
        return cls(name, 2 * len(matrix) ** 3 / min(durations) / 1e9, memory_bytes / 1e9)

    def estimate_training_seconds(self, size: str, hours: float, epochs: int) -> float:
        return (
            max(GIGAFLOPS_PER_AUDIO_SECOND[size] / self.gigaflops, MIN_REAL_TIME_FACTOR)
            * hours
            * 3600
            * epochs
            * VALIDATION_OVERHEAD
        )

    def select_model_size(self, hours: float, epochs: int) -> str:
        """Return the largest size that needs at most two thirds of the memory and MAX_TRAINING_SECONDS."""
        candidate_sizes = (
            size for size, required_gb in TRAINING_MEMORY_GB.items() if 1.5 * required_gb <= self.memory_gb
        )
        return next(
            (
                size
                for size in candidate_sizes
                if self.estimate_training_seconds(size, hours, epochs) <= MAX_TRAINING_SECONDS
            ),
            "tiny",
        )
