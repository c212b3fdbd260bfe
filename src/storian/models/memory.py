"""Memory budgets, memory-bounded batching, and allocator settings."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import torch

from storian.errors import StorianError
from storian.models.device import (
    get_device,
    get_gpu_memory,
)

BatchElement = TypeVar("BatchElement")
BatchResult = TypeVar("BatchResult")

# A constant, not the free memory: micro-batch boundaries, and therefore rounding, must not depend on other processes.
CPU_MEMORY_BUDGET_BYTES = 5 * 2**27
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # parameters of glibc's mallopt


def get_memory_budget(device: torch.device) -> int:
    """Return the bytes that the activations of one batch may use."""
    return get_gpu_memory(device) // 2 if device.type in ("cuda", "mps") else CPU_MEMORY_BUDGET_BYTES


def batch_by_memory(
    elements: Iterable[BatchElement],
    estimate_bytes: Callable[[BatchElement], int],
    budget_bytes: int,
    *,
    pad_to_first: bool = False,
) -> Iterator[list[BatchElement]]:
    """Split `elements`, in order, into batches of at most `budget_bytes`. A larger element forms its own batch.

    With `pad_to_first`, each element counts as the size of its batch's first, so sort the largest first.
    """
    batch: list[BatchElement] = []
    batch_bytes = first_bytes = 0
    for element in elements:
        element_bytes = estimate_bytes(element)
        batch_bytes += first_bytes if pad_to_first else element_bytes
        if batch and batch_bytes > budget_bytes:
            yield batch
            batch = []
        if not batch:
            batch_bytes = first_bytes = element_bytes
        batch.append(element)
    if batch:
        yield batch


def map_in_batches(
    function: Callable[[list[BatchElement]], list[BatchResult]],
    elements: Iterable[BatchElement],
    estimate_bytes: Callable[[BatchElement], int],
) -> Iterator[BatchResult]:
    """Yield one result for each element, in order, from calls of `function` on batches within the memory budget.

    A batch on which the GPU nevertheless runs out of memory is retried in two halves.
    """
    for batch in batch_by_memory(elements, estimate_bytes, get_memory_budget(get_device())):
        yield from _call_with_batch_halving(function, batch)


def _call_with_batch_halving(
    function: Callable[[list[BatchElement]], list[BatchResult]], batch: list[BatchElement]
) -> list[BatchResult]:
    with suppress(torch.OutOfMemoryError):  # the retry comes after the traceback, and its tensors, are freed
        return function(batch)
    if len(batch) == 1:
        raise StorianError(
            "The GPU has too little free memory to decode one utterance. Stop other programs that use it, "
            "or use a smaller model."
        )
    middle = len(batch) // 2
    return _call_with_batch_halving(function, batch[:middle]) + _call_with_batch_halving(function, batch[middle:])


def configure_allocator(cache_kernels: bool) -> None:
    """Make glibc retain freed memory, and limit oneDNN's kernel cache (to nothing, unless `cache_kernels`).

    By default glibc returns each large tensor to the operating system, which must zero it again on the next step.
    """
    if platform.libc_ver()[0] == "glibc":
        # oneDNN caches a kernel for each shape. Batch shapes rarely repeat, and stale entries pin gigabytes of heap.
        # Only matrix multiplications, which are slow to compile, need a few entries for reuse between layers.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256" if cache_kernels else "0")
        os.environ.setdefault("LRU_CACHE_CAPACITY", "1")
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def release_freed_memory() -> None:
    """Return free heap pages to the operating system. Call it periodically, or fragmentation grows in a long run."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def get_peak_memory(device: torch.device) -> int | None:
    """Return the peak bytes allocated on a CUDA GPU, else the peak resident set size, which is None on Windows."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if platform.system() == "Windows":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if platform.system() == "Darwin" else 1024)
