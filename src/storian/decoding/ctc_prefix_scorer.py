"""CTC prefix scoring: the probability that a clip's transcript starts with, or equals, a symbol sequence."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from storian.models.alphabet import BLANK_ID

# With this floor, no frame excludes a symbol, and the cumulative sums stay small enough for fp32.
MIN_LOGPROB = -30.0
LOG_ZERO = -1e9
BLANK_MERGE_LOGPROB = -0.002  # consecutive frames whose blank exceeds this are merged into one


@dataclass
class CtcPrefixState:
    """One row for each prefix. Column `t` of the forward variables covers the first `t` frames."""

    clip_indices: Tensor  # (prefixes,)
    last_symbols: Tensor  # (prefixes,)
    nonblank_logprobs: Tensor  # (prefixes, frames + 1): of the paths that emit the prefix and end on its last symbol
    blank_logprobs: Tensor  # (prefixes, frames + 1): of those that end on a blank
    prefix_logprobs: Tensor  # (prefixes,): that the clip's transcript starts with the prefix

    def select_rows(self, rows: Tensor) -> "CtcPrefixState":
        return CtcPrefixState(*(tensor[rows] for tensor in vars(self).values()))


class CtcPrefixScorer:
    def __init__(self, logprobs: list[Tensor]) -> None:
        """`logprobs` has (frames, symbols) for each clip."""
        logprobs = list(map(_merge_blank_frames, logprobs))
        # (clips, symbols, frames)
        self._logprobs = pad_sequence(logprobs, batch_first=True).clamp(min=MIN_LOGPROB).mT.contiguous()
        self._device = self._logprobs.device
        self._frame_counts = torch.tensor(list(map(len, logprobs)), device=self._device)
        self._is_padding = torch.arange(self._logprobs.shape[-1], device=self._device) >= self._frame_counts[:, None]

    def create_initial_state(self) -> CtcPrefixState:
        """Return the empty prefix of each clip."""
        clip_indices = torch.arange(len(self._logprobs), device=self._device)
        blank_logprobs = _compute_cumulative_logprobs(self._logprobs[:, BLANK_ID])
        return CtcPrefixState(
            clip_indices,
            last_symbols=torch.full_like(clip_indices, BLANK_ID),
            nonblank_logprobs=torch.full_like(blank_logprobs, LOG_ZERO),
            blank_logprobs=blank_logprobs,
            prefix_logprobs=blank_logprobs[:, 0].clone(),
        )

    def extend_prefixes(self, state: CtcPrefixState, symbol_lists: list[list[int]]) -> None:
        """Append `symbol_lists[row]` to each row of `state`, in place."""
        for position in range(max(map(len, symbol_lists))):
            rows, symbols = self._gather_symbols(symbol_lists, position)
            parents = state.select_rows(rows)
            entry_logprobs = _compute_entry_logprobs(parents, symbols)
            symbol_logprobs = self._logprobs[parents.clip_indices, symbols]
            nonblank_logprobs = _compute_forward_logprobs(entry_logprobs, symbol_logprobs)
            state.prefix_logprobs[rows] = self._sum_entries(parents.clip_indices, entry_logprobs, symbol_logprobs)
            state.last_symbols[rows], state.nonblank_logprobs[rows] = symbols, nonblank_logprobs
            blank_emissions = self._logprobs[parents.clip_indices, BLANK_ID]
            state.blank_logprobs[rows] = _compute_forward_logprobs(nonblank_logprobs, blank_emissions)

    def score_extensions(self, state: CtcPrefixState, symbol_lists: list[list[int]]) -> Tensor:
        """Return the `prefix_logprobs` that `extend_prefixes` would give, for at most one symbol in each row."""
        if not any(symbol_lists):
            return state.prefix_logprobs
        rows, symbols = self._gather_symbols(symbol_lists, 0)
        parents = state.select_rows(rows)
        entry_logprobs = _compute_entry_logprobs(parents, symbols)
        symbol_logprobs = self._logprobs[parents.clip_indices, symbols]
        prefix_logprobs = self._sum_entries(parents.clip_indices, entry_logprobs, symbol_logprobs)
        return state.prefix_logprobs.index_copy(0, rows, prefix_logprobs)

    def score_complete(self, state: CtcPrefixState) -> Tensor:
        """Return the log probability that each prefix is its clip's complete transcript."""
        columns = self._frame_counts[state.clip_indices][:, None]
        nonblank, blank = state.nonblank_logprobs.gather(1, columns), state.blank_logprobs.gather(1, columns)
        return torch.logaddexp(nonblank, blank)[:, 0]

    def _gather_symbols(self, symbol_lists: list[list[int]], position: int) -> Tensor:
        """Return (2, n): the rows that have a symbol at `position`, and those symbols."""
        pairs = [(row, symbols[position]) for row, symbols in enumerate(symbol_lists) if len(symbols) > position]
        return torch.tensor(pairs, device=self._device).T

    def _sum_entries(self, clip_indices: Tensor, entry_logprobs: Tensor, symbol_logprobs: Tensor) -> Tensor:
        """Return the prefix log probability: the sum over all frames at which the new symbol can first be emitted."""
        first_emissions = entry_logprobs[:, :-1] + symbol_logprobs
        return first_emissions.masked_fill(self._is_padding[clip_indices], LOG_ZERO).logsumexp(1)


def _compute_entry_logprobs(parents: CtcPrefixState, symbols: Tensor) -> Tensor:
    """Return the log probability of the paths that can continue with `symbols`. A repeated symbol needs a blank."""
    is_repeated = (parents.last_symbols == symbols)[:, None]
    return torch.logaddexp(parents.blank_logprobs, parents.nonblank_logprobs.masked_fill(is_repeated, LOG_ZERO))


def _compute_forward_logprobs(entry_logprobs: Tensor, emission_logprobs: Tensor) -> Tensor:
    """Compute the CTC forward variable of one state for all frames with `logcumsumexp`.

    Solves alpha[t + 1] = logaddexp(alpha[t], entry_logprobs[t]) + emission_logprobs[t].
    `emission_logprobs` has the shape (prefixes, frames); `entry_logprobs` and the result have (prefixes, frames + 1).
    """
    cumulative = _compute_cumulative_logprobs(emission_logprobs)
    return cumulative + pad((entry_logprobs - cumulative)[:, :-1].logcumsumexp(1), (1, 0), value=LOG_ZERO)


def _compute_cumulative_logprobs(emission_logprobs: Tensor) -> Tensor:
    return pad(emission_logprobs.cumsum(1), (1, 0))


def _merge_blank_frames(logprobs: Tensor) -> Tensor:
    is_blank = logprobs[:, BLANK_ID] > BLANK_MERGE_LOGPROB
    return logprobs[~(is_blank & pad(is_blank[:-1], (1, 0)))]
