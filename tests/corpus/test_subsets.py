"""A run's training subset, and the drift subset."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storian.corpus.manifest import Corpus
from storian.corpus.subsets import select_drift_subset, select_training_subset, select_within_budget
from storian.corpus.utterance import get_total_hours
from storian.errors import StorianError
from tests.support.samples import make_utterance
from tests.support.splits import generate_random_utterances


def get_rejection_reason(utterance):
    return "text too long" if len(utterance.text) > 20 else ""


def list_ids(utterances):
    return [utterance.id for utterance in utterances]


def build_corpus(split):
    return Corpus([make_utterance(f"u{index}", split=split) for index in range(10)])


@given(st.integers(0, 10**6), st.floats(0.01, 0.15), st.floats(0, 0.15))
def test_subsets_are_nested_and_fill_their_budgets(seed, max_hours, additional_hours):
    utterances = generate_random_utterances(seed)
    small_subset = select_within_budget(utterances, max_hours)
    large_subset = select_within_budget(utterances[::-1], max_hours + additional_hours)
    assert large_subset[: len(small_subset)] == small_subset
    assert max_hours - 9 / 3600 < get_total_hours(small_subset) <= max_hours + 1e-9


@pytest.mark.parametrize(
    ("max_hours", "message"), [(2, r"2 hours is more than the 1 hours.*`all`"), (0.5, "shorter than one utterance")]
)
def test_budget_that_cannot_be_filled_is_rejected(max_hours, message):
    with pytest.raises(StorianError, match=message):
        select_within_budget([make_utterance("a", duration=3600)], max_hours)


def test_training_subset_equals_that_of_earlier_releases():
    subset = select_training_subset(build_corpus("train"), 4 / 3600, get_rejection_reason)
    assert list_ids(subset.utterances) == ["u7", "u9", "u6", "u2"]


def test_training_subset_has_only_trainable_utterances_of_the_training_split():
    utterances = [
        make_utterance("trainable", duration=30, split="train"),
        make_utterance("long-audio", duration=30.1, split="train"),
        make_utterance("long-text", "a" * 21, split="train"),
        make_utterance("held-out", split="validation"),
    ]
    subset = select_training_subset(Corpus(utterances), None, get_rejection_reason)
    assert list_ids(subset.utterances) == ["trainable"]
    assert subset.skipped_ids == {"longer than 30 s": ["long-audio"], "text too long": ["long-text"]}
    with pytest.raises(StorianError, match="every training utterance is too long"):
        select_training_subset(Corpus(utterances[1:]), None, get_rejection_reason)


def test_drift_subset_equals_that_of_earlier_releases():
    subset = select_drift_subset({"a": build_corpus("validation")}, 4, get_rejection_reason)
    assert list_ids(subset["a"]) == ["u5", "u7", "u4", "u6"]


def build_drift_corpus(language, validation_texts):
    return Corpus(
        [
            make_utterance("train", "training text", split="train"),
            make_utterance("test", f"test text {language}", split="test"),
            make_utterance("long-audio", duration=30.1, split="validation"),
            *(make_utterance(f"u{index}", text, split="validation") for index, text in enumerate(validation_texts)),
        ]
    )


def test_drift_subset_is_balanced_and_shares_no_text_with_training_or_test():
    corpora = {
        "a": build_drift_corpus("a", ["training text", "test text b", "a" * 21, "zela", "varu"]),
        "b": build_drift_corpus("b", ["moti", "kodi", "nus", "tivo"]),
    }
    subset = select_drift_subset(corpora, 10, get_rejection_reason)
    assert {utterance.text for utterance in subset["a"]} == {"zela", "varu"}
    assert len(subset["b"]) == 2


def test_language_without_a_usable_validation_utterance_has_no_drift_subset():
    with pytest.raises(StorianError, match="every validation utterance of c"):
        select_drift_subset({"c": build_drift_corpus("c", ["training text"])}, 10, get_rejection_reason)
