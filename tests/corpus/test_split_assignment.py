"""A corpus's first split."""

import shutil
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storian.config.sections import SplitConfig
from storian.corpus.manifest import Corpus
from storian.corpus.splits.assignment import resolve_hold_out, split_corpus
from storian.corpus.utterance import SPLITS
from storian.errors import StorianError
from tests.support.samples import make_utterance, read_sample_corpus, write_synthetic_corpus
from tests.support.splits import generate_random_utterances, get_splits, is_in_one_split, map_to_training


def compute_splits(utterances, hold_out="utterances", **settings):
    return get_splits(split_corpus(Corpus(utterances), SplitConfig(hold_out=hold_out, **settings)))


@given(st.integers(0, 10**6), st.sampled_from([1, 6, 200]))
def test_shares_are_80_10_10_overall_and_for_each_speaker(seed, speaker_count):
    utterances = generate_random_utterances(seed, speaker_count=speaker_count)
    splits = compute_splits(utterances)
    assert all(abs(Counter(splits.values())[split] - 30) <= 1 for split in ("validation", "test"))
    for speaker, total in Counter(utterance.speaker for utterance in utterances).items():
        speaker_counts = Counter(splits[utterance.id] for utterance in utterances if utterance.speaker == speaker)
        assert all(abs(speaker_counts[split] - total / 10) <= 2 for split in ("validation", "test"))


@given(st.integers(0, 10**6), st.sampled_from(["utterances", "speakers", "recordings"]))
def test_no_text_is_in_two_splits_and_every_exclusion_is_recorded(seed, hold_out):
    corpus = split_corpus(Corpus(generate_random_utterances(seed, text_count=150)), SplitConfig(hold_out=hold_out))
    assert is_in_one_split(corpus, "text")
    assert len(corpus.utterances) + len(corpus.exclusions) == 300
    assert hold_out != "utterances" or not corpus.exclusions


def test_same_text_anywhere_allows_a_text_in_several_splits():
    utterances = generate_random_utterances(0, text_count=5)
    splits = compute_splits(utterances, same_text="anywhere")
    assert len({(utterance.text, splits[utterance.id]) for utterance in utterances}) > 10


@given(st.integers(0, 10**6), st.sampled_from(["speaker", "recording"]))
def test_held_out_speakers_and_recordings_are_in_one_split(seed, attribute):
    corpus = split_corpus(Corpus(generate_random_utterances(seed)), SplitConfig(hold_out=f"{attribute}s"))
    splits = get_splits(corpus)
    assert is_in_one_split(corpus, attribute)
    assert not corpus.exclusions
    assert Counter(splits.values()).most_common(1)[0][0] == "train"
    assert len(set(splits.values())) == 3


@given(st.integers(0, 10**6))
def test_split_is_independent_of_order_durations_and_a_corrected_typo(seed):
    utterances = generate_random_utterances(seed)
    changed = [
        replace(utterance, end=utterance.end + 0.02, text=utterance.text + "x" * (utterance.id == "u7"))
        for utterance in reversed(utterances)
    ]
    assert compute_splits(changed) == compute_splits(utterances)


def test_split_equals_that_of_earlier_releases():
    splits = compute_splits([make_utterance(f"u{index}", speaker=f"s{index % 2}") for index in range(20)])
    assert {utterance_id: split for utterance_id, split in splits.items() if split != "train"} == {
        "u8": "validation",
        "u9": "validation",
        "u10": "test",
        "u11": "test",
    }


def test_held_out_recordings_equal_those_of_earlier_releases():
    utterances = [make_utterance(f"u{index}", recording=f"r{index}.wav") for index in range(8)]
    assert compute_splits(utterances, "recordings") == map_to_training(utterances) | {"u3": "validation", "u7": "test"}


def test_split_is_independent_of_the_corpus_directory(tmp_path):
    original_directory = write_synthetic_corpus(tmp_path / "original")
    copy_directory = shutil.copytree(original_directory, tmp_path / "parent directory" / "copy")
    expected = compute_splits(read_sample_corpus(original_directory).utterances)
    for directory in (copy_directory, copy_directory.parent):
        assert compute_splits(read_sample_corpus(directory).utterances) == expected


def test_utterances_without_a_speaker_are_excluded_when_speakers_are_held_out():
    corpus = split_corpus(
        Corpus([*generate_random_utterances(0), make_utterance("x")]), SplitConfig(hold_out="speakers")
    )
    assert (len(corpus.utterances), [exclusion.what for exclusion in corpus.exclusions]) == (300, ["x"])


def test_predefined_splits_are_used_unchanged():
    predefined_splits = ["train", "validation", "test", ""]
    utterances = [
        make_utterance(f"u{index}", "same", predefined_split=split) for index, split in enumerate(predefined_splits)
    ]
    corpus = split_corpus(Corpus(utterances), SplitConfig(hold_out="given"))
    assert [utterance.split for utterance in corpus.utterances] == predefined_splits[:3]
    assert [exclusion.what for exclusion in corpus.exclusions] == ["u3"]


@pytest.mark.parametrize(
    ("utterances", "hold_out", "message"),
    [
        (generate_random_utterances(0, utterance_count=2), "utterances", "leave nothing"),
        (generate_random_utterances(0, speaker_count=2), "speakers", "needs three speakers"),
        (
            [*generate_random_utterances(0, utterance_count=3), make_utterance("x")],
            "speakers",
            "1 utterances have none",
        ),
        (generate_random_utterances(0), "given", "found no list"),
    ],
)
def test_impossible_split_raises_with_the_reason(utterances, hold_out, message):
    with pytest.raises(StorianError, match=message):
        compute_splits(utterances, hold_out=hold_out)


def build_utterances(
    get_recording, get_speaker=lambda index: "", get_predefined_split=lambda index: "", text_count=240
):
    return [
        make_utterance(
            f"u{index}",
            f"text {index % text_count}",
            1,
            get_speaker(index),
            f"{get_recording(index)}.wav",
            predefined_split=get_predefined_split(index),
        )
        for index in range(240)
    ]


@pytest.mark.parametrize(
    ("utterances", "settings", "expected"),
    [
        (build_utterances(lambda index: index // 20), {}, "recordings"),
        (build_utterances(lambda index: index // 20), {"train": 0.4, "test": 0.5}, "recordings"),
        (build_utterances(lambda index: index // 48), {}, "utterances"),
        (build_utterances(lambda index: min(index, 7)), {}, "utterances"),
        (build_utterances(lambda index: index // 20, text_count=20), {}, "utterances"),
        (build_utterances(str, lambda index: f"s{index % 10}"), {}, "speakers"),
        (build_utterances(str, lambda index: f"s{index % 2}"), {}, "utterances"),
        (build_utterances(str), {}, "utterances"),
        (
            build_utterances(lambda index: index // 20, get_predefined_split=lambda index: SPLITS[index % 3]),
            {},
            "given",
        ),
        (
            build_utterances(
                lambda index: index // 20, get_predefined_split=lambda index: SPLITS[index] if index < 3 else ""
            ),
            {},
            "recordings",
        ),
    ],
    ids=[
        "twelve recordings",
        "a large test share",
        "five recordings",
        "one dominant recording",
        "every recording has the same texts",
        "clips of ten speakers",
        "clips of two speakers",
        "clips with no speakers",
        "complete predefined splits",
        "three utterances with a predefined split",
    ],
)
def test_auto_resolves_to_the_strictest_hold_out_with_balanced_shares(utterances, settings, expected):
    assert resolve_hold_out(Corpus(utterances), SplitConfig(**settings)) == expected
    assert compute_splits(utterances, "auto", **settings) == compute_splits(utterances, expected, **settings)
