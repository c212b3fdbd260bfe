"""Device selection, numerical precision, and copies between host and device."""

import os
import platform
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from storian.errors import StorianError
from storian.utils.process import DEVICE_VARIABLE, GPU_SHARE_VARIABLE, get_requested_device

DEVICE_TYPES = ("auto", "cpu", "cuda", "mps")
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def get_device() -> torch.device:
    """Return the device that STORIAN_DEVICE names; by default a CUDA GPU if torch finds one, else the CPU."""
    return _initialize_device(get_requested_device())


def get_device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return f"{platform.machine()} GPU (MPS)"
    return f"{platform.machine()} CPU, {torch.get_num_threads()} threads"


def get_gpu_memory(device: torch.device) -> int:
    """Return the bytes of the GPU's memory that this process may use."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    return int(torch.cuda.get_device_properties(device).total_memory * _get_gpu_share())


def resolve_precision(precision: str, device: torch.device) -> str:
    """Replace "auto" with "bf16" if `device` supports it in hardware, else with "fp32"."""
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if device.type == "cpu" and is_cpu_bf16_supported() else "fp32"


def is_cpu_bf16_supported() -> bool:
    """Return whether the CPU has the AVX512-BF16 instructions. torch has no public function for this."""
    return torch.cpu._is_avx512_bf16_supported()


def create_autocast_context(precision: str, device: torch.device) -> AbstractContextManager[Any]:
    dtype = DTYPES[resolve_precision(precision, device)]
    return torch.autocast(device.type, enabled=False) if dtype == torch.float32 else torch.autocast(device.type, dtype)


def cast_to_autocast_dtype(states: Tensor) -> Tensor:
    """Cast `states` once. Under autocast, each layer that reads them would create and retain its own copy."""
    device_type = states.device.type
    return states.to(torch.get_autocast_dtype(device_type)) if torch.is_autocast_enabled(device_type) else states


def copy_to_device(device: torch.device, values: Any) -> Tensor:
    """Return `values` as a tensor on `device`. Unlike a plain copy, this does not wait for queued CUDA kernels."""
    tensor = torch.as_tensor(values)
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def copy_to_host(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return detached CPU copies. From a CUDA GPU they go to pinned memory, which is many times faster."""
    copies = {
        name: tensor.detach().to("cpu", non_blocking=tensor.is_cuda, copy=True) for name, tensor in tensors.items()
    }
    if any(tensor.is_cuda for tensor in tensors.values()):
        torch.cuda.synchronize()
    return copies


def _get_gpu_share() -> float:
    return float(os.environ.get(GPU_SHARE_VARIABLE, 1))


@cache
def _initialize_device(device_type: str) -> torch.device:
    if device_type not in DEVICE_TYPES:
        raise StorianError(f"{DEVICE_VARIABLE} is '{device_type}'. Set it to one of {', '.join(DEVICE_TYPES)}.")
    if device_type == "auto":
        device_type = "cuda" if torch.cuda.is_available() else "cpu"
    if device_type != "cpu" and (reason := _find_device_error(device_type)):
        raise StorianError(
            f"The GPU ({device_type}) cannot be used: {reason}. Install a build of torch that matches the GPU and its "
            f"driver, or set {DEVICE_VARIABLE}=cpu to run on the CPU, which is much slower."
        )
    if device_type == "cuda" and _get_gpu_share() < 1:
        torch.cuda.set_per_process_memory_fraction(_get_gpu_share())
    return torch.device(device_type)


def _find_device_error(device_type: str) -> str | None:
    """Run one kernel, which also detects a GPU that this build of torch has no kernels for."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device_type).item()
    except (AssertionError, RuntimeError) as error:  # a CPU build of torch raises AssertionError
        return f"torch {torch.__version__} reports '{str(error).strip().splitlines()[0][:300]}'"
    return None
