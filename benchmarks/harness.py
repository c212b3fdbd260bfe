"""Shared by all benchmarks: timing each side in its own process, and the result table."""

import multiprocessing
import os
import subprocess
import sys
import time
import wave
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from storian.audio.constants import SAMPLE_RATE
from storian.utils.process import configure_child_allocator

STORIAN_EXECUTABLE, SNAKEMAKE_EXECUTABLE = (Path(sys.executable).with_name(name) for name in ("storian", "snakemake"))
BENCHMARK_DIRECTORY = Path(__file__).absolute().parent
Measurement = dict[str, Any]  # `seconds`, and any other measured values


@dataclass(frozen=True)
class BenchmarkRow:
    job: str
    storian: Measurement
    baseline: Measurement

    @property
    def speedup(self) -> float:
        return self.baseline["seconds"] / self.storian["seconds"]

    def format_cells(self) -> list[str]:
        def format_pair(key: str) -> str:
            return f"{self.storian[key]:.1f} / {self.baseline[key]:.1f}" if key in self.storian else ""

        peak_share = f"{self.storian['share_of_peak']:.0%}" if "share_of_peak" in self.storian else ""
        return [
            self.job,
            format_pair("seconds"),
            f"{self.speedup:.1f}",
            format_pair("peak_gb"),
            format_pair("cer"),
            peak_share,
        ]


def format_table(rows: list[BenchmarkRow]) -> str:
    headings = ["job (Storian / baseline)", "seconds", "speedup", "peak GB", "CER", "of matmul peak"]
    lines = [headings, ["---", *["---:"] * 5], *(row.format_cells() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a new process, so that neither side inherits the other's memory, kernels or allocator."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


@contextmanager
def use_job_environment() -> Iterator[None]:
    """Give child processes the environment variables that the workflow gives its jobs."""
    original_variables = set(os.environ)
    configure_child_allocator()
    try:
        yield
    finally:
        for name in set(os.environ) - original_variables:
            del os.environ[name]


def time_command(*command: Any, directory: Path) -> Measurement:
    """Return the wall time of `command`, and the peak memory of the largest among it and its children."""
    return run_in_subprocess(_time_command, command, directory)  # a child's peak starts at its parent's


def _time_command(command: tuple[Any, ...], directory: Path) -> Measurement:
    with (log_path := directory / "timed.log").open("w") as output:
        start_time = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=directory, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{log_path.read_text(errors='replace')[-3000:]}\n{command[0]} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": round(time.perf_counter() - start_time, 2), "peak_gb": round(peak_bytes / 1e9, 2)}


def write_wav(path: Path, chunks: Iterable[Any]) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for chunk in chunks:
            file.writeframes(chunk.tobytes())
    return path
