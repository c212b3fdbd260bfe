"""Sampling and scoring of validation utterances, for tuning the weights of a search."""

from collections.abc import Callable, Iterable
from functools import cache

from storian.config.sections import TextNormalizationConfig
from storian.corpus.utterance import Utterance
from storian.metrics.error_rates import ErrorCounts, count_errors
from storian.text.normalization import normalize_text
from storian.utils.hashing import hash_sort_key

MAX_TUNING_UTTERANCES = 400  # for each language
TUNING_SALT = "tuning"  # decides the sample, so it must not change


def sample_tuning_utterances(utterances: Iterable[Utterance]) -> list[Utterance]:
    """Return the first MAX_TUNING_UTTERANCES of a deterministic shuffle of `utterances`."""
    return sorted(utterances, key=lambda utterance: hash_sort_key(TUNING_SALT, utterance.id))[:MAX_TUNING_UTTERANCES]


def create_error_counter(normalization: TextNormalizationConfig) -> Callable[[str, str], ErrorCounts]:
    """Return a function of a reference and a raw hypothesis that normalizes the latter and counts its errors.

    Results are cached, since most weights give the same hypothesis.
    """
    return cache(lambda reference, hypothesis: count_errors(reference, normalize_text(hypothesis, normalization)))
