"""Score text with a character n-gram model in ARPA format. Unlike KenLM, this needs no optional dependency."""

import math
from functools import lru_cache
from pathlib import Path

BOS_CHARACTER, EOS_CHARACTER = "\x02", "\x03"
SPECIAL_TOKENS = {"<s>": BOS_CHARACTER, "</s>": EOS_CHARACTER}
UNKNOWN_LOGPROB = -15.0  # of a character that is not in the model
CACHE_SIZE = 2**18


class NgramModel:
    """A backoff model that `train_ngram_model` wrote. All log probabilities are natural logarithms."""

    def __init__(self, arpa_path: Path) -> None:
        self._entries: dict[str, tuple[float, float]] = {}  # n-gram → log probability and log backoff weight
        for line in arpa_path.read_text("ascii").splitlines():
            if "\t" in line:
                log10_probability, tokens, log10_backoff, *_ = *line.split("\t"), "0"
                ngram = "".join(SPECIAL_TOKENS.get(token) or chr(int(token, 16)) for token in tokens.split())
                self._entries[ngram] = float(log10_probability) * math.log(10), float(log10_backoff) * math.log(10)
        self.order = max(map(len, self._entries))
        self.get_logprob = lru_cache(CACHE_SIZE)(self._compute_logprob)

    def list_ngrams(self) -> list[str]:
        return list(self._entries)

    def score_continuation(self, prefix: str, continuation: str) -> float:
        """Return the log probability of `continuation` in a line that starts with `prefix`."""
        line = BOS_CHARACTER + prefix + continuation
        ngram_ends = range(len(prefix) + 2, len(line) + 1)
        return sum(self.get_logprob(line[max(end - self.order, 0) : end]) for end in ngram_ends)

    def _compute_logprob(self, ngram: str) -> float:
        """Return the log probability of the last character of `ngram`, conditioned on the others."""
        if ngram in self._entries:
            return self._entries[ngram][0]
        if len(ngram) <= 1:
            return UNKNOWN_LOGPROB
        _, log_backoff = self._entries.get(ngram[:-1], (0, 0))
        return log_backoff + self.get_logprob(ngram[1:])
