"""Sequence packing: sequences are concatenated along one axis, so that no layer computes padding."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from storian.models.device import copy_to_device

# These compute attention for each sequence separately, without padding. A GPU is faster with one padded call.
UNPADDED_DEVICE_TYPES = {"cpu"}
AttentionFunction = Callable[[Tensor, Tensor, Tensor, int], Tensor]  # takes the query, key, value and head count


class Packing:
    """Converts between the packed layout, (sum of `lengths`, ...), and the padded one, (sequences, max length, ...)."""

    def __init__(self, lengths: list[int], device: torch.device) -> None:
        self.lengths = lengths
        self.device = device
        self.is_unpadded = device.type in UNPADDED_DEVICE_TYPES

    @cached_property
    def _is_valid(self) -> NDArray[np.bool_]:
        return np.arange(max(self.lengths)) < np.array(self.lengths)[:, None]

    @cached_property
    def _is_padding(self) -> Tensor:
        return copy_to_device(self.device, ~self._is_valid)

    @cached_property
    def _pad_indices(self) -> Tensor:
        return copy_to_device(self.device, self._is_valid.cumsum() - 1)

    @cached_property
    def _pack_indices(self) -> Tensor:
        return copy_to_device(self.device, np.flatnonzero(self._is_valid))

    @cached_property
    def positions(self) -> Tensor:
        """The position of each packed row within its sequence."""
        return self._pack_indices % max(self.lengths)

    def pad(self, packed: Tensor) -> Tensor:
        """Return the padded layout. Padding repeats each sequence's last row."""
        return packed.index_select(0, self._pad_indices).unflatten(0, (len(self.lengths), -1))

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._pack_indices)

    def pad_bias(self, bias: Tensor) -> Tensor:
        """Return the packed `bias` as an attention mask, (sequences, 1, 1, max length), with -inf at padding."""
        return self.pad(bias).masked_fill(self._is_padding, -torch.inf)[:, None, None, :]


def split_heads(states: Tensor, head_count: int) -> Tensor:
    """Reshape (sequences, positions, hidden size) to (sequences, heads, positions, head size)."""
    return states.unflatten(-1, (head_count, -1)).transpose(1, 2)


def compute_packed_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_count: int,
    query_packing: Packing,
    key_packing: Packing,
    bias: Tensor | None,
) -> Tensor:
    """Attend from each packed query sequence to the corresponding key sequence.

    `bias` has one value for each key, which is added to its attention scores. If it is None, attention is causal.
    """
    if not key_packing.is_unpadded:
        padded = query_packing.pad(query), key_packing.pad(key), key_packing.pad(value)
        query, key, value = (split_heads(states, head_count) for states in padded)
        mask = None if bias is None else key_packing.pad_bias(bias)
        return query_packing.pack(_merge_heads(_compute_fused_attention(query, key, value, mask)))
    # A CPU's fused kernel is slower in bf16 than in fp32, and matrix products beat both where lengths repeat.
    is_unfused = query_packing is key_packing and bias is not None and query.dtype == torch.bfloat16
    attention = compute_unfused_attention if is_unfused else _compute_fused_attention
    dtype = query.dtype if is_unfused else torch.float32

    def split_sequences(states: Tensor, packing: Packing) -> tuple[Tensor, ...]:
        return split_heads(states[None].to(dtype), head_count).split(packing.lengths, 2)

    key_lengths = key_packing.lengths
    masks = [None] * len(key_lengths) if bias is None else bias[None, None, None].split(key_lengths, -1)
    with torch.autocast(key_packing.device.type, enabled=False):
        queries = split_sequences(query, query_packing)
        keys, values = split_sequences(key, key_packing), split_sequences(value, key_packing)
        outputs = [_merge_heads(attention(*inputs)) for inputs in zip(queries, keys, values, masks, strict=True)]
        return torch.cat(outputs, 1).squeeze(0)


def compute_unfused_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    scores = (query * query.shape[-1] ** -0.5) @ key.transpose(-1, -2)
    return (scores if mask is None else scores.add_(mask.to(scores.dtype))).softmax(-1) @ value


def _compute_fused_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    mask = mask if mask is None else mask.to(query.dtype)
    return scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None)


def _merge_heads(states: Tensor) -> Tensor:
    return states.transpose(1, 2).flatten(2)
