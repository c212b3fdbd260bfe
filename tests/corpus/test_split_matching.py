"""Utterances keep their saved splits when files are reorganised and ids change."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.samples import read_sample_corpus, write_item
from tests.support.splits import (
    HOLD_OUTS,
    edit_utterance,
    generate_corpus,
    generate_recording,
    get_splits,
    map_to_training,
    move_to_directory,
    run_split,
)

TRANSFORMS = {
    "file name collision": lambda utterance: move_to_directory(utterance, "data"),
    "corpus moved": lambda utterance: replace(utterance, path=f"/other{utterance.path}"),
    "files renumbered": lambda utterance: edit_utterance(
        utterance, recording=(name := f"r{int(utterance.recording[1:-4]) + 1}.wav"), path=f"/data/{name}"
    ),
    "re-encoded and respelt": lambda utterance: replace(
        utterance, path=utterance.path.replace("wav", "flac"), audio_digest="", text=utterance.text.upper()
    ),
    "speakers renumbered": lambda utterance: replace(utterance, speaker=f"speaker r{int(utterance.speaker[9:]) + 1}"),
    "recordings cut in two": lambda utterance: (
        edit_utterance(
            utterance,
            recording=f"b{utterance.recording}",
            path=f"{utterance.path}b",
            start=utterance.start - 20,
            end=utterance.end - 20,
        )
        if utterance.start > 20
        else utterance
    ),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("hold_out", HOLD_OUTS[1:])
def test_reorganized_corpus_keeps_every_split(hold_out, transform):
    utterances = generate_corpus()
    splits = get_splits(run_split(utterances, hold_out=hold_out).corpus)
    same_name_utterances = [
        replace(move_to_directory(utterance, "new"), path="/new/r0.wav")
        for utterance in generate_recording("r0", "x", 1)
    ]
    added = [replace(utterance, text="unrelated", audio_digest="unrelated") for utterance in same_name_utterances]
    expected = {transform(utterance).id: splits[utterance.id] for utterance in utterances} | map_to_training(added)
    assert get_splits(run_split([*map(transform, utterances), *added], hold_out=hold_out).corpus) == expected


@pytest.mark.parametrize("hold_out", ["utterances", "recordings"])
def test_elan_corrections_and_a_file_name_collision_change_every_id_and_no_split(hold_out):
    def write_session(session, offset=0.0, suffix=""):
        for item in range(8):
            texts = [f"{session} {'aeiouyws'[item]}{syllable}{suffix}" for syllable in ("ka", "mi", "tu", "po")]
            utterances = [
                (1.5 * index + offset, 1.5 * index + 1 + 2 * offset, text) for index, text in enumerate(texts)
            ]
            write_item(Path("corpus", session), f"tape{item}", utterances)

    write_session("old")
    first = run_split(read_sample_corpus("corpus").utterances, hold_out=hold_out).corpus.utterances
    write_session("old", 0.04, "n")
    write_session("new")
    second = run_split(read_sample_corpus("corpus").utterances, hold_out=hold_out).corpus.utterances
    corrected = [utterance for utterance in second if utterance.text.startswith("old")]
    assert not {utterance.id for utterance in first} & {utterance.id for utterance in corrected}
    assert [utterance.split for utterance in corrected] == [utterance.split for utterance in first]
