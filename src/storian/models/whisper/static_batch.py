"""Training batches in a few fixed shapes, as CUDA graphs need.

Utterances are bin-packed into rows of equal length, each with its frames and its tokens in the same row, and a mask
confines attention to each utterance. A batch then has little padding, and its shape is three small numbers.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from storian.models.device import cast_to_autocast_dtype, copy_to_device
from storian.models.whisper.decoder import TextDecoder
from storian.models.whisper.encoder import EncoderInputs, run_encoder
from storian.models.whisper.packing import split_heads

ROW_FRAME_STEP, ROW_TOKEN_STEP = 512, 32
MAX_SHAPE_OVERHEAD = 1.2  # an existing shape is reused if it has at most this many times the positions needed
PADDING_INDEX = -1
MASKED_SCORE = -1e4  # finite, so that no kernel computes inf - inf, and within the range of fp16


class BatchShape(NamedTuple):
    row_count: int
    row_frames: int
    row_tokens: int

    @property
    def position_count(self) -> int:
        return self.row_count * (self.row_frames + self.row_tokens)

    def can_hold(self, other: "BatchShape") -> bool:
        return all(size >= other_size for size, other_size in zip(self, other, strict=True))


class StaticInputs(NamedTuple):
    """The arguments of `run_static_batch`. Each has a size that depends on the `BatchShape` alone."""

    features: Tensor  # (2 * frames, mel bins)
    is_continuation: Tensor  # (2 * frames,): False for each utterance's first column, and for padding
    frame_positions: Tensor  # (frames,)
    frame_bias: Tensor  # (rows, row_frames)
    frame_utterances: Tensor  # (rows, row_frames): the index of the utterance, or PADDING_INDEX
    tokens: Tensor  # (tokens,)
    token_positions: Tensor  # (tokens,)
    token_utterances: Tensor  # (rows, row_tokens)


class StaticBatch(NamedTuple):
    shape: BatchShape
    inputs: StaticInputs
    frame_indices: Tensor  # where each frame of the packed batch is in the rows
    token_indices: Tensor


def assign_rows(frame_counts: Sequence[int], token_counts: Sequence[int]) -> tuple[list[list[int]], BatchShape]:
    """Return the utterance indices of each row, by first-fit decreasing, and the smallest shape that holds them."""
    row_frames = _round_up(max(frame_counts), ROW_FRAME_STEP)
    rows: list[list[int]] = []
    free_frames: list[int] = []
    for index in sorted(range(len(frame_counts)), key=lambda index: -frame_counts[index]):
        row = next((row for row, free in enumerate(free_frames) if free >= frame_counts[index]), len(rows))
        if row == len(rows):
            rows.append([])
            free_frames.append(row_frames)
        rows[row].append(index)
        free_frames[row] -= frame_counts[index]
    row_tokens = _round_up(max(sum(token_counts[index] for index in row) for row in rows), ROW_TOKEN_STEP)
    return rows, BatchShape(len(rows), row_frames, row_tokens)


def select_shape(required: BatchShape, existing: Iterable[BatchShape]) -> BatchShape:
    """Prefer an existing shape, since capturing a new one takes as long as many steps."""
    max_positions = MAX_SHAPE_OVERHEAD * required.position_count
    usable = (shape for shape in existing if shape.can_hold(required) and shape.position_count <= max_positions)
    return min(usable, key=lambda shape: shape.position_count, default=required)


def collate_static_batch(
    encoder_inputs: EncoderInputs, token_lists: list[list[int]], existing_shapes: Iterable[BatchShape]
) -> StaticBatch:
    frame_counts, token_counts = encoder_inputs.packing.lengths, list(map(len, token_lists))
    rows, required_shape = assign_rows(frame_counts, token_counts)
    shape = select_shape(required_shape, existing_shapes)
    to_device = partial(copy_to_device, encoder_inputs.packing.device)
    frame_indices, frame_utterances = _lay_out_rows(rows, frame_counts, shape.row_count, shape.row_frames)
    token_indices, token_utterances = _lay_out_rows(rows, token_counts, shape.row_count, shape.row_tokens)
    device_frame_indices = to_device(frame_indices)

    def scatter_frames(packed: Tensor) -> Tensor:
        """`packed` has one or two entries for each frame."""
        by_frame = packed.unflatten(0, (len(frame_indices), -1))
        scattered = by_frame.new_zeros(frame_utterances.size, *by_frame.shape[1:])
        return scattered.index_copy_(0, device_frame_indices, by_frame).flatten(0, 1)

    # Padding takes many different embeddings, because the gradients of a repeated index are summed serially.
    tokens = np.arange(token_utterances.size) % min(token_counts)
    token_positions = np.arange(token_utterances.size) % max(token_counts)
    tokens[token_indices] = np.concatenate(token_lists)
    token_positions[token_indices] = np.concatenate([np.arange(count) for count in token_counts])
    inputs = StaticInputs(
        scatter_frames(encoder_inputs.features),
        scatter_frames(encoder_inputs.is_continuation),
        scatter_frames(encoder_inputs.positions),
        scatter_frames(encoder_inputs.bias).view(frame_utterances.shape),
        *map(to_device, (frame_utterances, tokens, token_positions, token_utterances)),
    )
    return StaticBatch(shape, inputs, device_frame_indices, to_device(token_indices))


def run_static_batch(encoder: Any, decoder: TextDecoder, *tensors: Tensor) -> tuple[Tensor, Tensor]:
    """Return the encoder's output and the last decoder block's for the `StaticInputs` in `tensors`, row after row."""
    inputs = StaticInputs(*tensors)
    frames, tokens = inputs.frame_utterances, inputs.token_utterances
    frame_bias = inputs.frame_bias.clamp(min=MASKED_SCORE)[:, None, :]
    causal_bias = frame_bias.new_full((tokens.shape[1], tokens.shape[1]), MASKED_SCORE).triu(1)

    def build_attention(queries: Tensor, keys: Tensor, bias: Tensor) -> partial[Tensor]:
        # A row may have padding tokens and no padding frame, so a padding query attends to every key.
        is_visible = (queries[:, :, None] == keys[:, None, :]) | (queries[:, :, None] == PADDING_INDEX)
        return partial(
            _attend_in_rows, mask=cast_to_autocast_dtype(torch.where(is_visible, bias, MASKED_SCORE))[:, None]
        )

    encoder_states = run_encoder(
        encoder,
        inputs.features,
        inputs.is_continuation,
        inputs.frame_positions,
        build_attention(frames, frames, frame_bias),
    )
    decoder_states = decoder.run_layers(
        decoder.embed_tokens(inputs.tokens, inputs.token_positions),
        encoder_states,
        build_attention(tokens, tokens, causal_bias),
        build_attention(tokens, frames, frame_bias),
    )
    return encoder_states, decoder_states


def _attend_in_rows(query: Tensor, key: Tensor, value: Tensor, head_count: int, mask: Tensor) -> Tensor:
    query, key, value = (
        split_heads(states.unflatten(0, (len(mask), -1)), head_count) for states in (query, key, value)
    )
    return scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2).flatten(0, 1)


def _lay_out_rows(
    rows: list[list[int]], lengths: Sequence[int], row_count: int, row_length: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the flat index of each packed position, and the utterance index at each (row, column)."""
    starts, utterances = [0] * len(lengths), np.full(row_count * row_length, PADDING_INDEX, np.int64)
    for row, indices in enumerate(rows):
        start = row * row_length
        for index in indices:
            starts[index] = start
            utterances[start : start + lengths[index]] = index
            start += lengths[index]
    flat_indices = np.concatenate([start + np.arange(length) for start, length in zip(starts, lengths, strict=True)])
    return flat_indices, utterances.reshape(row_count, row_length)


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
