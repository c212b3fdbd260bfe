"""The split of new and corrected utterances in a corpus that has a saved split."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise

import pytest

from storian.errors import StorianError
from tests.support.splits import (
    HOLD_OUTS,
    edit_utterance,
    generate_corpus,
    generate_recording,
    get_exclusion_reasons,
    get_splits,
    map_to_training,
    replace_utterances,
    run_split,
)


@pytest.mark.parametrize("hold_out", HOLD_OUTS)
def test_new_recordings_join_training_and_leave_the_test_set_unchanged(hold_out):
    utterances, added = generate_corpus(), generate_corpus(10, "new")
    expected = get_splits(run_split(utterances, hold_out=hold_out).corpus) | map_to_training(added)
    result = run_split(utterances + added, hold_out=hold_out)
    assert (get_splits(result.corpus), result.notices) == (expected, [])


@pytest.mark.parametrize("step", [1, 72])
@pytest.mark.parametrize("hold_out", HOLD_OUTS)
def test_held_out_splits_keep_their_shares_over_tenfold_growth(hold_out, step):
    utterances, splits, notice_count = generate_corpus(80, utterance_count=5), {}, 0
    for recording_count in range(8, 81, step):
        result = run_split(utterances[: 5 * recording_count], hold_out=hold_out)
        assert splits.items() <= (splits := get_splits(result.corpus)).items()
        notice_count += len(result.notices)
    assert all(0.045 < Counter(splits.values())[split] / len(splits) < 0.13 for split in ("validation", "test"))
    assert 1 <= notice_count <= 8


@pytest.mark.parametrize(("hold_out", "attribute"), [("speakers", "speaker"), ("utterances", "text")])
def test_absent_recording_reserves_its_speaker_and_texts(hold_out, attribute):
    utterances = generate_corpus()
    first = run_split(utterances, hold_out=hold_out)
    test_utterance = first.corpus.get_split("test")[0]
    added = replace(generate_recording("new")[0], **{attribute: getattr(test_utterance, attribute)})
    remaining = [utterance for utterance in utterances if utterance.recording != test_utterance.recording]
    assert get_splits(run_split([*remaining, added], hold_out=hold_out).corpus)[added.id] == "test"
    assert get_splits(run_split([*utterances, added], hold_out=hold_out).corpus) == get_splits(first.corpus) | {
        added.id: "test"
    }


def test_new_utterance_with_a_test_text_is_excluded_from_a_training_recording():
    utterances, added = generate_corpus(), generate_recording("new")
    added[0] = replace(added[0], text=run_split(utterances).corpus.get_split("test")[0].text)
    assert get_exclusion_reasons(run_split(utterances + added).corpus) == {added[0].id: "same text as a test utterance"}


@pytest.mark.parametrize(("hold_out", "attribute"), [("speakers", "speaker"), ("utterances", "text")])
def test_correction_that_would_leak_excludes_the_utterance_until_it_is_undone(hold_out, attribute):
    utterances = generate_corpus()
    first = run_split(utterances, hold_out=hold_out)
    utterance, test_utterance = first.corpus.get_split("train")[0], first.corpus.get_split("test")[0]
    corrected = replace_utterances(
        utterances, [utterance], [replace(utterance, **{attribute: getattr(test_utterance, attribute)})]
    )
    assert get_exclusion_reasons(run_split(corrected, hold_out=hold_out).corpus) == {
        utterance.id: f"same {attribute} as a test utterance"
    }
    assert get_splits(run_split(utterances, hold_out=hold_out).corpus) == get_splits(first.corpus)


def test_merge_of_utterances_from_different_splits_is_excluded():
    utterances = generate_corpus(3)
    splits = get_splits(run_split(utterances).corpus)
    first, second = next(pair for pair in pairwise(utterances[:12]) if splits[pair[0].id] != splits[pair[1].id])
    merged = edit_utterance(first, end=second.end, text="merged")
    result = run_split(replace_utterances(utterances, [first, second], [merged]))
    assert get_exclusion_reasons(result.corpus) == {merged.id: "merges lines that were in different splits"}


def test_corpus_without_its_test_recordings_is_rejected_and_the_history_is_kept():
    utterances = generate_corpus()
    first = run_split(utterances)
    with pytest.raises(StorianError, match=r"saved split's test utterances.*generation: 2"):
        run_split(replace_utterances(utterances, first.corpus.get_split("test"), []))
    assert run_split(utterances).corpus == first.corpus


def generate_corpus_with_predefined_splits():
    split_by_recording = defaultdict(lambda: "train", {"r0.wav": "test", "r1.wav": "validation", "r2.wav": ""})
    return [
        replace(utterance, predefined_split=split_by_recording[utterance.recording]) for utterance in generate_corpus(6)
    ]


def test_auto_with_predefined_splits_trains_on_unlisted_additions_that_do_not_leak():
    utterances, added = generate_corpus_with_predefined_splits(), generate_recording("new")
    first, leaking = run_split(utterances), generate_recording("leak", "speaker r0", 1)
    result = run_split(utterances + added + leaking)
    assert get_splits(result.corpus) == get_splits(first.corpus) | map_to_training(added)
    leak_reason = "same speaker as a listed validation or test utterance"
    assert get_exclusion_reasons(result.corpus) == get_exclusion_reasons(first.corpus) | {leaking[0].id: leak_reason}
    assert get_splits(run_split(utterances + added, hold_out="given").corpus) == get_splits(first.corpus)
