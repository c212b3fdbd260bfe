"""Whisper's decoder on transformers' modules: teacher forcing on packed labels, and incremental decoding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear, scaled_dot_product_attention

from storian.models.device import cast_to_autocast_dtype, copy_to_device
from storian.models.whisper.encoder import EncoderOutput, apply_feed_forward
from storian.models.whisper.linear_cross_entropy import compute_linear_cross_entropy
from storian.models.whisper.packing import (
    AttentionFunction,
    Packing,
    compute_packed_attention,
    compute_unfused_attention,
    split_heads,
)

# Dropping finished rows copies the cross-attention cache, so it waits until this fraction of the rows has finished.
MIN_FINISHED_FRACTION = 0.25


class TextDecoder:
    """transformers' decoder `module`, extended with the embeddings of added characters.

    `added_embeddings` is a single parameter for input and output, so no method can untie or freeze it.
    """

    def __init__(self, module: Any, added_embeddings: nn.Parameter) -> None:
        self.module = module
        self.added_embeddings = added_embeddings
        self.prepacked_output_layer: Callable[[Tensor], Tensor] | None = None  # set while inference weights are in use

    def embed_tokens(self, tokens: Tensor, positions: Tensor | int) -> Tensor:
        """Return the sum of the token and position embeddings."""
        base_size = self.module.embed_tokens.num_embeddings
        # On a CPU, zero-filling a dense gradient for these few rows would take a tenth of a step.
        embeddings = embedding(tokens.clamp(max=base_size - 1), self.module.embed_tokens.weight, sparse=tokens.is_cpu)
        if len(self.added_embeddings):
            is_added = (tokens >= base_size)[:, None]
            embeddings = torch.where(is_added, self.added_embeddings[(tokens - base_size).clamp(min=0)], embeddings)
        states: Tensor = embeddings + self.module.embed_positions.weight[positions]
        return states

    def compute_logits(self, states: Tensor) -> Tensor:
        """Apply the final layer norm and the output layer to the last layer's `states`."""
        states = self.module.layer_norm(states)
        if self.prepacked_output_layer:
            return self.prepacked_output_layer(states)
        return linear(states, self.get_output_weight())

    def get_output_weight(self) -> Tensor:
        """Return (vocabulary size, hidden size), including the added characters."""
        weight: Tensor = self.module.embed_tokens.weight
        return torch.cat([weight, self.added_embeddings]) if len(self.added_embeddings) else weight

    def compute_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """Return the cross-entropy summed over `targets`."""
        return compute_linear_cross_entropy(self.module.layer_norm(states), self.get_output_weight(), targets)

    def run_teacher_forced(
        self, token_lists: list[list[int]], encoder_output: EncoderOutput, layer_outputs: list[Tensor] | None = None
    ) -> Tensor:
        """Return the last layer's output at every token, packed. Each layer's is appended to `layer_outputs`."""
        packing = Packing(list(map(len, token_lists)), encoder_output.states.device)
        tokens = copy_to_device(packing.device, [token for token_list in token_lists for token in token_list])
        states = self.embed_tokens(tokens, packing.positions)
        attention = partial(compute_packed_attention, query_packing=packing)
        self_attention = partial(attention, key_packing=packing, bias=None)
        cross_attention = partial(attention, key_packing=encoder_output.packing, bias=encoder_output.bias)
        return self.run_layers(states, encoder_output.states, self_attention, cross_attention, layer_outputs)

    def run_layers(
        self,
        states: Tensor,
        encoder_states: Tensor,
        self_attention: AttentionFunction,
        cross_attention: AttentionFunction,
        layer_outputs: list[Tensor] | None = None,
    ) -> Tensor:
        """Return the last layer's output for the embedded tokens in `states`, in the attention functions' layout."""
        encoder_states, head_count = cast_to_autocast_dtype(encoder_states), self.module.config.decoder_attention_heads

        def apply_self_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            return self_attention(query, key, value, head_count)

        def apply_cross_attention(key: Tensor, value: Tensor, query: Tensor) -> Tensor:
            return cross_attention(query, key, value, head_count)

        for layer in self.module.layers:
            key, value = layer.encoder_attn.k_proj(encoder_states), layer.encoder_attn.v_proj(encoder_states)
            states = _run_decoder_layer(layer, states, apply_self_attention, partial(apply_cross_attention, key, value))
            if layer_outputs is not None:
                layer_outputs.append(states)
        return states


class IncrementalDecoder:
    """Decodes a batch one token at a time, with a key-value cache.

    Both caches hold a [key, value] pair for each layer, of the shape (rows, heads, positions, head size). The
    cross-attention cache has one row for each clip, and the self-attention cache one for each hypothesis.
    """

    def __init__(self, decoder: TextDecoder, encoder_output: EncoderOutput) -> None:
        self.decoder = decoder
        self.head_count = decoder.module.config.decoder_attention_heads
        self.cache_length = 0  # the number of tokens decoded so far
        encoder_states, packing = cast_to_autocast_dtype(encoder_output.states), encoder_output.packing
        self._cross_attention: Callable[..., Tensor] = (
            compute_unfused_attention if encoder_states.is_cpu else scaled_dot_product_attention
        )

        def project_encoder_states(projection: nn.Module) -> Tensor:
            return split_heads(packing.pad(projection(encoder_states)), self.head_count).contiguous()

        self.cross_attention_cache = [
            [project_encoder_states(layer.encoder_attn.k_proj), project_encoder_states(layer.encoder_attn.v_proj)]
            for layer in decoder.module.layers
        ]
        # The self-attention cache grows at each step, and in bf16 a CPU would compile kernels for every length.
        self._cache_dtype = torch.float32 if encoder_states.is_cpu else encoder_states.dtype
        self.self_attention_cache = [
            [cached[:, :, :0].to(self._cache_dtype) for cached in layer_cache]
            for layer_cache in self.cross_attention_cache
        ]
        self.cross_attention_bias = packing.pad_bias(encoder_output.bias).to(self.cross_attention_cache[0][0].dtype)

    def decode_step(self, tokens: Tensor) -> Tensor:
        """Append one token to each row and return the last layer's output.

        A clip may have several rows, provided that they are adjacent and that all clips have equally many.
        """
        states = self.decoder.embed_tokens(tokens, self.cache_length)
        self.cache_length += 1
        return self._run_layers(states)

    def should_drop_rows(self, finished_count: int, row_count: int) -> bool:
        return finished_count >= MIN_FINISHED_FRACTION * row_count

    def select_clips(self, clip_indices: Tensor) -> None:
        """Keep only these rows of the cross-attention cache."""
        self.cross_attention_bias = self.cross_attention_bias[clip_indices]
        for layer_cache in self.cross_attention_cache:
            layer_cache[:] = (cached.index_select(0, clip_indices) for cached in layer_cache)

    def select_rows(self, row_indices: Tensor) -> None:
        """Keep only these rows of the self-attention cache. A row may be selected several times."""
        for layer_cache in self.self_attention_cache:
            layer_cache[:] = (cached.index_select(0, row_indices) for cached in layer_cache)

    def _run_layers(self, states: Tensor) -> Tensor:
        layers = self.decoder.module.layers
        for layer, self_cache, cross_cache in zip(
            layers, self.self_attention_cache, self.cross_attention_cache, strict=True
        ):
            self_attention = partial(self._apply_self_attention, self_cache)
            cross_attention = partial(self._apply_cross_attention, cross_cache)
            states = _run_decoder_layer(layer, states, self_attention, cross_attention)
        return states

    def _apply_self_attention(self, layer_cache: list[Tensor], query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key, value = (
            split_heads(states[:, None].to(self._cache_dtype), self.head_count) for states in (query, key, value)
        )
        layer_cache[:] = torch.cat((layer_cache[0], key), 2), torch.cat((layer_cache[1], value), 2)
        with torch.autocast(query.device.type, enabled=False):
            return scaled_dot_product_attention(query, layer_cache[0], layer_cache[1]).flatten(1)

    def _apply_cross_attention(self, layer_cache: list[Tensor], query: Tensor) -> Tensor:
        bias = self.cross_attention_bias
        queries_by_clip = split_heads(query.unflatten(0, (len(bias), -1)), self.head_count)
        return self._cross_attention(queries_by_clip, *layer_cache, bias).transpose(1, 2).reshape(query.shape)


def _run_decoder_layer(
    layer: Any, states: Tensor, self_attention: Callable[..., Tensor], cross_attention: Callable[..., Tensor]
) -> Tensor:
    """`self_attention` takes the query, key and value; `cross_attention` only the query."""
    projections, normalized = layer.self_attn, cast_to_autocast_dtype(layer.self_attn_layer_norm(states))
    states = states + projections.out_proj(
        self_attention(projections.q_proj(normalized), projections.k_proj(normalized), projections.v_proj(normalized))
    )
    projections = layer.encoder_attn
    states = states + projections.out_proj(cross_attention(projections.q_proj(layer.encoder_attn_layer_norm(states))))
    return apply_feed_forward(layer, states)
