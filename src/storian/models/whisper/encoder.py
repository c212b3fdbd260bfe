"""Whisper's log-mel features and encoder on transformers' modules, for packed windows of any length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear, pad

from storian.audio.constants import Waveform
from storian.models.device import cast_to_autocast_dtype, copy_to_device
from storian.models.mel_filters import FFT_SAMPLES, HOP_SAMPLES, get_window_and_mel_filters
from storian.models.whisper.packing import AttentionFunction, Packing, compute_packed_attention
from storian.models.whisper.window import SAMPLES_PER_FRAME, build_window, count_speech_frames

COLUMN_COUNT_MULTIPLE = 500  # cuFFT builds a plan for each shape, so a padded batch's length is rounded up to this
FeatureAugmentation = Callable[[Tensor], None]  # modifies one clip's features, (columns, mel bins), in place


@dataclass(frozen=True)
class EncoderOutput:
    states: Tensor  # (frames, hidden size), packed
    packing: Packing
    bias: Tensor  # (frames,): the attention bias, which is the log of each frame's `EncoderWindow.counts`


@dataclass(frozen=True)
class EncoderInputs:
    """A batch's features, packed. Each frame has two feature columns."""

    features: Tensor  # (columns, mel bins)
    is_continuation: Tensor  # (columns,): False for each clip's first column
    positions: Tensor  # (frames,): each frame's position in the 30 s window
    bias: Tensor  # (frames,): as in `EncoderOutput`
    packing: Packing


def collate_clips(
    encoder: Any, clips: Sequence[Waveform], window_type: str, augment_features: FeatureAugmentation | None = None
) -> EncoderInputs:
    device, total_frames = encoder.conv1.weight.device, encoder.config.max_source_positions
    if (sample_count := max(map(len, clips))) > (max_samples := total_frames * SAMPLES_PER_FRAME):
        raise ValueError(f"A clip has {sample_count} samples, but the encoder window holds only {max_samples}.")
    windows = [build_window(count_speech_frames(len(clip)), total_frames, window_type) for clip in clips]
    packing = Packing([len(window.positions) for window in windows], device)
    positions = copy_to_device(device, np.concatenate([window.positions for window in windows]))
    bias = copy_to_device(device, np.concatenate([window.counts for window in windows])).log()

    # The convolutions give all silent frames the same output, so a short silence after a clip supplies every frame.
    column_packing = Packing([2 * length for length in packing.lengths], device)
    features = compute_log_mel(clips, column_packing, encoder.config.num_mel_bins)
    if augment_features:
        for clip_features, clip in zip(features.split(column_packing.lengths), clips, strict=True):
            augment_features(clip_features[: len(clip) // HOP_SAMPLES])
    return EncoderInputs(features, column_packing.positions > 0, positions, bias, packing)


def encode_packed(encoder: Any, inputs: EncoderInputs, layer_outputs: list[Tensor] | None = None) -> EncoderOutput:
    """Run the encoder on packed `inputs`. Each layer's output is appended to `layer_outputs`."""
    packing = inputs.packing
    attention = partial(compute_packed_attention, query_packing=packing, key_packing=packing, bias=inputs.bias)
    states = run_encoder(encoder, inputs.features, inputs.is_continuation, inputs.positions, attention, layer_outputs)
    return EncoderOutput(states, packing, inputs.bias)


def run_encoder(
    encoder: Any,
    features: Tensor,
    is_continuation: Tensor,
    positions: Tensor,
    attention: AttentionFunction,
    layer_outputs: list[Tensor] | None = None,
) -> Tensor:
    """Return the output for each frame, in whichever layout `attention` expects."""
    states = _apply_convolutions(encoder, cast_to_autocast_dtype(features), is_continuation)
    states = states + encoder.embed_positions.weight[positions]
    for layer in encoder.layers:
        module, normalized = layer.self_attn, cast_to_autocast_dtype(layer.self_attn_layer_norm(states))
        query, key, value = module.q_proj(normalized), module.k_proj(normalized), module.v_proj(normalized)
        states = apply_feed_forward(layer, states + module.out_proj(attention(query, key, value, module.num_heads)))
        if layer_outputs is not None:
            layer_outputs.append(states)
    output: Tensor = encoder.layer_norm(states)
    return output


def apply_feed_forward(layer: Any, states: Tensor) -> Tensor:
    """Apply the feed-forward block of an encoder or decoder layer, with its residual connection."""
    output: Tensor = states + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(states))))
    return output


def compute_log_mel(clips: Sequence[Waveform], column_packing: Packing, mel_bin_count: int) -> Tensor:
    """Return Whisper's features, packed, with each clip zero-padded to its length in `column_packing`."""
    device = column_packing.device
    if column_packing.is_unpadded:
        waveforms = (
            pad(copy_to_device(device, clip), (0, column_count * HOP_SAMPLES - len(clip)))
            for clip, column_count in zip(clips, column_packing.lengths, strict=True)
        )
        return torch.cat([_compute_batch_log_mel(waveform[None], mel_bin_count)[0] for waveform in waveforms])
    max_columns = max(column_packing.lengths)
    padded_columns = -(-max_columns // COLUMN_COUNT_MULTIPLE) * COLUMN_COUNT_MULTIPLE
    batch = np.zeros((len(clips), padded_columns * HOP_SAMPLES), np.float32)
    for row, clip in zip(batch, clips, strict=True):
        row[: len(clip)] = clip
    return column_packing.pack(_compute_batch_log_mel(copy_to_device(device, batch), mel_bin_count)[:, :max_columns])


def _compute_batch_log_mel(waveforms: Tensor, mel_bin_count: int) -> Tensor:
    """Return (clips, columns, mel bins) for `waveforms` of the shape (clips, samples)."""
    window, mel_filters = get_window_and_mel_filters(mel_bin_count, waveforms.device)
    with torch.autocast(waveforms.device.type, enabled=False):
        spectrum = torch.stft(waveforms, FFT_SAMPLES, HOP_SAMPLES, window=window, return_complex=True).mT[:, :-1]
        log_mel = ((spectrum.real.square() + spectrum.imag.square()) @ mel_filters).clamp(min=1e-10).log10()
    return (torch.maximum(log_mel, log_mel.amax((1, 2), keepdim=True) - 8) + 4) / 4


def _apply_convolutions(encoder: Any, features: Tensor, is_continuation: Tensor) -> Tensor:
    """Compute both convolutions as matrix products, with zero padding at the boundaries between packed clips."""

    def apply_convolution(convolution: nn.Conv1d, *taps: Tensor) -> Tensor:
        return gelu(linear(torch.cat(taps, 1), convolution.weight.transpose(1, 2).flatten(1), convolution.bias))

    mask = is_continuation[:, None]
    hidden = apply_convolution(encoder.conv1, features.roll(1, 0) * mask, features, (features * mask).roll(-1, 0))
    even_columns, odd_columns = hidden.unflatten(0, (-1, 2)).unbind(1)
    return apply_convolution(encoder.conv2, odd_columns.roll(1, 0) * mask[::2], even_columns, odd_columns)
