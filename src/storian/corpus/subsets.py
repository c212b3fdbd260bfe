"""Deterministic subsets of a split: a run's training utterances, and the utterances on which drift is measured.

Each function takes `get_rejection_reason`, which returns the reason that a model cannot use an utterance's text as its
label, or "".
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from storian.audio.constants import MAX_TRAINING_SECONDS
from storian.corpus.manifest import Corpus
from storian.corpus.utterance import Utterance, get_total_hours
from storian.errors import StorianError
from storian.utils.hashing import hash_sort_key

# Changing a salt changes the subsets of every study.
BUDGET_SALT = "budget"
DRIFT_SALT = "drift"
DURATION_TOLERANCE_SECONDS = 1e-6


@dataclass(frozen=True)
class TrainingSubset:
    utterances: list[Utterance]
    skipped_ids: dict[str, list[str]]  # the training split's untrainable utterances, by reason


def select_training_subset(
    corpus: Corpus, max_hours: float | None, get_rejection_reason: Callable[[Utterance], str]
) -> TrainingSubset:
    """Return the trainable utterances of `corpus`'s training split that a run with a budget of `max_hours` uses."""
    trainable, skipped_ids = filter_trainable(corpus.get_split("train"), get_rejection_reason)
    return TrainingSubset(select_within_budget(trainable, max_hours), skipped_ids)


def filter_trainable(
    utterances: list[Utterance], get_rejection_reason: Callable[[Utterance], str]
) -> tuple[list[Utterance], dict[str, list[str]]]:
    """Return the utterances that can be training examples, and the ids of the others by reason."""
    trainable, skipped_ids = [], defaultdict(list)
    for utterance in utterances:
        if utterance.duration > MAX_TRAINING_SECONDS:
            skipped_ids[f"longer than {MAX_TRAINING_SECONDS:g} s"].append(utterance.id)
        elif reason := get_rejection_reason(utterance):
            skipped_ids[reason].append(utterance.id)
        else:
            trainable.append(utterance)
    if not trainable:
        raise StorianError(
            f"every training utterance is too long ({'; '.join(skipped_ids)}). Segment them into sentences."
        )
    return trainable, dict(skipped_ids)


def select_within_budget(utterances: list[Utterance], max_hours: float | None) -> list[Utterance]:
    """Return the longest prefix of a deterministic shuffle whose duration is at most `max_hours`.

    Smaller subsets are prefixes of larger ones, for every method and seed. If `max_hours` is None, return all of them.
    """
    shuffled = sorted(utterances, key=lambda utterance: hash_sort_key(BUDGET_SALT, utterance.id))
    if max_hours is None:
        return shuffled
    if max_hours > (total_hours := get_total_hours(shuffled)):
        available_hours = math.floor(total_hours * 1000) / 1000
        raise StorianError(
            f"a budget of {max_hours:g} hours is more than the {available_hours:g} hours that its training split has. "
            f"Set `hours` to {available_hours:g} or less, or to `all`."
        )
    subset, total_seconds = [], 0.0
    for utterance in shuffled:
        total_seconds += utterance.duration
        if total_seconds > max_hours * 3600 + DURATION_TOLERANCE_SECONDS:
            break
        subset.append(utterance)
    if not subset:
        raise StorianError(f"a budget of {max_hours:g} hours is shorter than one utterance. Increase `hours`.")
    return subset


def select_drift_subset(
    corpora: dict[str, Corpus], max_per_language: int, get_rejection_reason: Callable[[Utterance], str]
) -> dict[str, list[Utterance]]:
    """Return the same number of validation utterances for each language, at most `max_per_language`.

    None of them has a text that is in the training or test split of any of `corpora`.
    """
    excluded_texts = {
        utterance.text
        for corpus in corpora.values()
        for utterance in corpus.utterances
        if utterance.split != "validation"
    }
    candidates = {}
    for language, corpus in corpora.items():
        shuffled = sorted(corpus.get_split("validation"), key=lambda utterance: hash_sort_key(DRIFT_SALT, utterance.id))
        candidates[language] = [
            utterance
            for utterance in shuffled
            if utterance.text not in excluded_texts
            and utterance.duration <= MAX_TRAINING_SECONDS
            and not get_rejection_reason(utterance)
        ]
        if not candidates[language]:
            raise StorianError(
                f"every validation utterance of {language} is too long or repeats a training or test text. "
                "Add speech to its corpus, or remove it from this experiment's `languages`."
            )
    count = min(max_per_language, *map(len, candidates.values()))
    return {language: utterances[:count] for language, utterances in candidates.items()}
