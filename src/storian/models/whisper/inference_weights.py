"""Copies of linear layers for inference: adapters merged, weights cast once and prepacked for the CPU's kernels."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from storian.models.patching import patch_forward


def patch_linear_layers(module: nn.Module, dtype: torch.dtype) -> AbstractContextManager[None]:
    """Make the linear layers of `module` use inference copies. Parameters are unchanged, so training can continue."""

    def build_forward(layer: Any) -> Callable[[Tensor], Tensor]:
        merged = layer if isinstance(layer, nn.Linear) else merge_adapter(layer)
        return build_prepacked_linear(merged.weight, merged.bias, dtype)

    return patch_forward(list(_iter_linear_layers(module)), build_forward)


@torch.no_grad()
def build_prepacked_linear(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """Return a function equivalent to `linear` with `weight` and `bias`, computed in `dtype`."""
    weight, bias = weight.detach().to(dtype), bias if bias is None else bias.detach().to(dtype)
    if weight.is_cpu and _supports_prepacking(dtype):
        return build_onednn_linear(weight, bias)
    return lambda states: linear(states.to(dtype), weight, bias)


def build_onednn_linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """Reorder `weight` for oneDNN once, with private torch operators.

    `linear` reorders it at each call, which for a few rows takes longer than the matrix product.
    """
    dtype, prepacked_weight = weight.dtype, torch.ops.mkldnn._reorder_linear_weight(weight)
    return lambda states: torch.ops.mkldnn._linear_pointwise(states.to(dtype), prepacked_weight, bias, "none", [], "")


@torch.no_grad()
def merge_adapter(layer: Any) -> nn.Linear:
    """Return a new linear layer equivalent to the peft `layer`. peft documents merging only for a whole model."""
    merged = copy.deepcopy(layer)
    with torch.autocast(layer.weight.device.type, enabled=False):
        merged.merge()
    base_layer: nn.Linear = merged.base_layer
    return base_layer


def _supports_prepacking(dtype: torch.dtype) -> bool:
    if dtype == torch.float16:
        return False
    capabilities = ("AVX512",) if dtype == torch.bfloat16 else ("AVX2", "AVX512")
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in capabilities


def _iter_linear_layers(module: nn.Module) -> Iterator[Any]:
    """Yield the plain linear layers and the peft layers, but not the linear layers inside the latter."""
    for child in module.children():
        if isinstance(child, nn.Linear) or hasattr(child, "base_layer"):
            yield child
        else:
            yield from _iter_linear_layers(child)
