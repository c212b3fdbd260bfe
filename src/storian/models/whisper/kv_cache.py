"""Greedy decoding steps on a preallocated key-value cache, which a CUDA graph can replay."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from storian.models.cuda_graphs import capture_graph, use_capture_settings
from storian.models.whisper.decoder import IncrementalDecoder, TextDecoder
from storian.models.whisper.encoder import EncoderOutput
from storian.models.whisper.packing import split_heads

INITIAL_CAPACITY = 64  # tokens; doubled whenever the cache is full
MIN_ROWS_TO_DROP = 32  # fewer rows save less time than a new capture takes


@cache
def _get_memory_pool() -> torch.cuda.MemPool:
    return torch.cuda.MemPool()


@cache
def _get_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream(priority=-1)  # torch reuses streams of one priority, and training's have the default


class StaticIncrementalDecoder(IncrementalDecoder):
    """Supports one row per clip, so greedy search only."""

    def __init__(self, decoder: TextDecoder, encoder_output: EncoderOutput) -> None:
        super().__init__(decoder, encoder_output)
        self._position = torch.zeros(1, dtype=torch.long, device=self.cross_attention_bias.device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._capacity = 0

    def should_drop_rows(self, finished_count: int, row_count: int) -> bool:
        return finished_count >= max(row_count / 2, MIN_ROWS_TO_DROP)

    def decode_step(self, tokens: Tensor) -> Tensor:
        """The result is valid until the next call."""
        if self.cache_length == self._capacity:
            self._grow_cache()
        self._position.fill_(self.cache_length)
        self.cache_length += 1
        if self.cache_length == 1:  # libraries create their handles at first use, which a capture forbids
            with use_capture_settings(_get_stream()):
                return self._run_step(tokens)
        if self._graph is None:
            self._tokens = tokens.clone(memory_format=torch.contiguous_format)
            with capture_graph(_get_stream(), _get_memory_pool().id) as graph:
                self._states = self._run_step(self._tokens)
            self._graph = graph
        self._tokens.copy_(tokens)
        self._graph.replay()
        return self._states

    def select_rows(self, rows: Tensor) -> None:
        super().select_rows(rows)
        self._graph = None

    def _grow_cache(self) -> None:
        added = max(self._capacity, INITIAL_CAPACITY)
        self.self_attention_cache = [
            [pad(cached, (0, 0, 0, added)) for cached in pair] for pair in self.self_attention_cache
        ]
        self._capacity += added
        self._graph = None

    def _run_step(self, tokens: Tensor) -> Tensor:
        is_future = torch.arange(self._capacity, device=tokens.device) > self._position
        self._mask = (
            self.self_attention_cache[0][0].new_zeros(1, 1, 1, self._capacity).masked_fill_(is_future, -torch.inf)
        )
        return self._run_layers(self.decoder.embed_tokens(tokens, self._position))

    def _apply_self_attention(self, pair: list[Tensor], query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, *new = (
            split_heads(states[:, None].to(self._cache_dtype), self.head_count) for states in (query, key, value)
        )
        for cached, states in zip(pair, new, strict=True):
            cached.index_copy_(2, self._position, states)
        return scaled_dot_product_attention(query, pair[0], pair[1], self._mask).flatten(1)
