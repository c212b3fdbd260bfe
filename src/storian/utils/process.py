"""Process-wide settings. Only entry points apply them, because a library must not impose them on its callers."""

import atexit
import gc
import os

# glibc's caches of small blocks prevent large free blocks from coalescing, which adds 25 % to training memory.
GLIBC_TUNABLES = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:glibc.malloc.hugetlb=1"
GC_THRESHOLD = 50_000  # allocations between collections
DEVICE_VARIABLE = "STORIAN_DEVICE"
GPU_SHARE_VARIABLE = "STORIAN_GPU_SHARE"  # the fraction of a GPU's memory that the workflow has reserved for a job


def get_requested_device() -> str:
    """Return the value of DEVICE_VARIABLE in lower case, or "auto" if it is not set."""
    return os.environ.get(DEVICE_VARIABLE, "").strip().lower() or "auto"


def configure_child_allocator() -> None:
    """Set GLIBC_TUNABLES for child processes. glibc reads it only when a process starts."""
    os.environ.setdefault("GLIBC_TUNABLES", GLIBC_TUNABLES)


def reduce_gc_frequency() -> None:
    """Collect rarely, and not at exit: traversing the million objects of torch takes a third of a short job."""
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
