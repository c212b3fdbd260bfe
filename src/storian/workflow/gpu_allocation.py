"""A workstation's GPUs, divided among jobs by the memory that each needs."""

import getpass
import math
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from storian.errors import StorianError
from storian.utils.hashing import compute_digest
from storian.utils.process import DEVICE_VARIABLE, GPU_SHARE_VARIABLE, get_requested_device

VISIBLE_DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"
SLOTS_VARIABLE, MAX_SLOTS = "STORIAN_JOBS_PER_GPU", 16
# A job's host memory request covers its weights and optimizer. On a GPU, activations may double that.
GPU_TO_HOST_MEMORY_RATIO = 2
POLL_INTERVAL_SECONDS = 0.1


@cache
def list_gpus() -> list[str]:
    """Return the GPUs that jobs may use, as values for CUDA_VISIBLE_DEVICES."""
    if get_requested_device() in ("cpu", "mps"):
        return []
    if VISIBLE_DEVICES_VARIABLE in os.environ:
        return [
            gpu_id
            for gpu_id in map(str.strip, os.environ[VISIBLE_DEVICES_VARIABLE].split(","))
            if gpu_id not in ("", "-1")
        ]
    return _query_gpus("uuid")


def _query_gpus(field: str) -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    result = subprocess.run(command, capture_output=True, text=True)
    return [] if result.returncode else result.stdout.split()


def get_slots_per_gpu() -> int:
    """Return the maximum number of jobs on one GPU. A job takes as many of these equal slots as its memory needs."""
    value = os.environ.get(SLOTS_VARIABLE, "").strip() or "1"
    if not (value.isdecimal() and 1 <= int(value) <= MAX_SLOTS):
        raise StorianError(f"{SLOTS_VARIABLE} is '{value}'. Set it to a whole number from 1 to {MAX_SLOTS}.")
    return int(value)


def _count_required_slots(host_memory_mb: int) -> int:
    """Return how many slots of the smallest GPU a job needs: all of them if that GPU's memory is unknown."""
    sizes_mb = [int(size) for size in _query_gpus("memory.total") if size.isdigit()]
    slots_per_gpu = get_slots_per_gpu()
    if not sizes_mb or any(gpu_id.startswith("MIG-") for gpu_id in list_gpus()):
        return slots_per_gpu
    return min(math.ceil(slots_per_gpu * GPU_TO_HOST_MEMORY_RATIO * host_memory_mb / min(sizes_mb)), slots_per_gpu)


@contextmanager
def reserve_gpu(host_memory_mb: int, is_allocated: bool) -> Iterator[None]:
    """Wait for enough free slots on one GPU, and hide the other GPUs. Must precede torch's first use of CUDA.

    `is_allocated` means that a cluster has allocated a whole GPU to the job. A job fails if it cannot use its GPU.
    """
    if (is_allocated or list_gpus()) and get_requested_device() == "auto":
        os.environ[DEVICE_VARIABLE] = "cuda"
    if is_allocated or len(list_gpus()) * get_slots_per_gpu() < 2:
        yield
        return
    slot_count = _count_required_slots(host_memory_mb)
    gpu_id, locks = _wait_for_slots(slot_count)
    with locks:
        os.environ[VISIBLE_DEVICES_VARIABLE] = gpu_id
        os.environ[GPU_SHARE_VARIABLE] = str(slot_count / get_slots_per_gpu())
        yield


def _wait_for_slots(slot_count: int) -> tuple[str, ExitStack]:
    """Return the least occupied GPU that has `slot_count` free slots, and the locks that hold them."""
    while True:
        # One process counts at a time, so that two cannot deadlock while each holds some of the slots.
        with _create_lock("all"):
            free_slots = {gpu_id: _find_free_slots(gpu_id) for gpu_id in list_gpus()}
            gpu_id = max(free_slots, key=lambda gpu_id: len(free_slots[gpu_id]))
            if len(free_slots[gpu_id]) >= slot_count:
                locks = ExitStack()
                for lock in free_slots[gpu_id][:slot_count]:
                    locks.enter_context(lock)
                return gpu_id, locks
        time.sleep(POLL_INTERVAL_SECONDS)


def _find_free_slots(gpu_id: str) -> list[FileLock]:
    free_slots = []
    for lock in (_create_lock(gpu_id, slot) for slot in range(get_slots_per_gpu())):
        with suppress(Timeout), lock.acquire(blocking=False):
            free_slots.append(lock)
    return free_slots


def _create_lock(*name_parts: str | int) -> FileLock:
    return FileLock(Path(tempfile.gettempdir(), f"storian-gpu-{compute_digest(getpass.getuser(), *name_parts)}.lock"))
