"""A word unigram model that predicts characters, mixed with character n-grams so that any word can occur."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Self

from storian.text.ngram_model import BOS_CHARACTER, CACHE_SIZE, EOS_CHARACTER, NgramModel
from storian.text.ngram_training import ARPA_FILE
from storian.utils.atomic_files import read_json, write_json

WORD_MODEL_FILE = "word_model.json"
WORD_ENDS = (" ", EOS_CHARACTER)
MAX_CHARACTER = chr(0x10FFFF)


class Lexicon:
    def __init__(self, word_counts: dict[str, int]) -> None:
        self.word_counts = dict(sorted(word_counts.items()))
        self._words, self._cumulative_counts = list(self.word_counts), [0, *accumulate(self.word_counts.values())]

    @classmethod
    def from_lines(cls, lines: Iterable[str]) -> Self:
        return cls(Counter(word for line in lines for word in line.split()))

    def count_prefix(self, prefix: str) -> int:
        """Return the total count of the words that start with `prefix`."""
        start, end = bisect_left(self._words, prefix), bisect_left(self._words, prefix + MAX_CHARACTER)
        return self._cumulative_counts[end] - self._cumulative_counts[start]


class WordModel:
    """P(character) is a weighted sum of its n-gram probability and its share of the words that complete the prefix."""

    def __init__(self, ngram_model: NgramModel, weighted_lexicons: list[tuple[float, Lexicon]]) -> None:
        """The n-gram model has the weight that the lexicons leave, which must be positive."""
        self._ngram_model, self._weighted_lexicons = ngram_model, weighted_lexicons
        self._ngram_weight = 1 - sum(weight for weight, _ in weighted_lexicons)
        self._get_logprob = lru_cache(CACHE_SIZE)(self._compute_logprob)

    def score_continuation(self, prefix: str, continuation: str) -> float:
        """Return the log probability of `continuation` in a line that starts with `prefix`."""
        line, logprob = BOS_CHARACTER + prefix + continuation, 0.0
        for index in range(len(prefix) + 1, len(line)):
            context = line[max(index - self._ngram_model.order + 1, 0) : index]
            word_prefix = line[max(line.rfind(" ", 0, index), 0) + 1 : index]
            logprob += self._get_logprob(context, word_prefix, line[index])
        return logprob

    def _compute_logprob(self, context: str, word_prefix: str, character: str) -> float:
        """A lexicon with no word that starts with `word_prefix` has the n-gram model's distribution."""
        ngram_probability = math.exp(self._ngram_model.get_logprob(context + character))
        probability = self._ngram_weight * ngram_probability
        for weight, lexicon in self._weighted_lexicons:
            if not (prefix_count := lexicon.count_prefix(word_prefix)):
                probability += weight * ngram_probability
            elif character in WORD_ENDS:  # the n-gram model decides whether the line ends with the word
                end_probability = sum(math.exp(self._ngram_model.get_logprob(context + end)) for end in WORD_ENDS)
                word_share = lexicon.word_counts.get(word_prefix, 0) / prefix_count
                probability += weight * word_share * ngram_probability / end_probability
            else:
                probability += weight * lexicon.count_prefix(word_prefix + character) / prefix_count
        return math.log(probability)

    def save(self, directory: Path) -> None:
        """Write the lexicons. `directory` must already hold the n-gram model."""
        stored = [{"weight": weight, "words": lexicon.word_counts} for weight, lexicon in self._weighted_lexicons]
        write_json(directory / WORD_MODEL_FILE, stored)

    @classmethod
    def load(cls, directory: Path) -> Self:
        ngram_model, stored = NgramModel(directory / ARPA_FILE), read_json(directory / WORD_MODEL_FILE)
        return cls(ngram_model, [(lexicon["weight"], Lexicon(lexicon["words"])) for lexicon in stored])


LanguageModel = NgramModel | WordModel
