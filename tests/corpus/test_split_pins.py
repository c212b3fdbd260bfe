"""Pinned splits, on a corpus that changed after the pins were saved."""

import csv
from pathlib import Path

import pytest

from storian.config.sections import SplitConfig
from storian.corpus.manifest import Corpus
from storian.corpus.splits.assignment import split_corpus
from storian.errors import StorianError
from tests.support.splits import (
    edit_utterance,
    generate_corpus,
    generate_recording,
    get_exclusion_reasons,
    get_splits,
    move_to_directory,
    replace_utterances,
    run_split,
)


def write_pins(splits):
    with Path("pins.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "split"), *splits.items()])


@pytest.mark.parametrize("has_history", [False, True])
def test_pinned_test_utterance_stays_in_test_after_its_boundary_text_and_id_change(has_history):
    utterances = generate_corpus(3)
    first = split_corpus(Corpus(utterances), SplitConfig())
    write_pins(get_splits(first))
    if has_history:
        run_split(utterances, pinned="pins.csv")
    utterance = first.get_split("test")[0]
    corrected = replace_utterances(
        first.utterances, [utterance], [edit_utterance(utterance, start=utterance.start + 0.2, text="corrected")]
    )
    renamed = [move_to_directory(utterance, "data") for utterance in corrected]
    result = run_split(renamed, pinned="pins.csv")
    assert (get_splits(result.corpus), get_exclusion_reasons(result.corpus)) == (
        {utterance.id: utterance.split for utterance in renamed},
        {},
    )


def test_pins_of_another_corpus_with_the_same_file_names_are_rejected():
    write_pins(get_splits(split_corpus(Corpus(generate_corpus(3)), SplitConfig())))
    other_utterances = [
        edit_utterance(utterance, recording=utterance.recording.removeprefix("x"))
        for utterance in generate_corpus(3, "xr")
    ]
    with pytest.raises(StorianError, match="does not fit this corpus"):
        run_split(other_utterances, pinned="pins.csv")


def test_auto_with_pins_keeps_the_pinned_test_speakers_out_of_training():
    utterances = generate_corpus()
    first = split_corpus(Corpus(utterances), SplitConfig(hold_out="speakers"))
    write_pins(get_splits(first))
    added = generate_recording("new", first.get_split("test")[0].speaker, 1)
    result = run_split(utterances + added, pinned="pins.csv")
    assert get_exclusion_reasons(result.corpus) == {
        added[0].id: "same speaker as a pinned validation or test utterance"
    }
