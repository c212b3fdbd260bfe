"""The selection of a saved split, and the history file."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from storian.config.sections import SplitConfig
from storian.corpus.manifest import Corpus
from storian.corpus.splits.assignment import split_corpus
from storian.corpus.utterance import Utterance
from storian.errors import StorianError
from storian.store.paths import StudyPaths
from tests.support.splits import HOLD_OUTS, STUDY_PATHS, generate_corpus, generate_recording, get_splits, run_split


@pytest.mark.parametrize("hold_out", HOLD_OUTS)
def test_first_split_equals_the_stateless_split_and_a_rerun_repeats_it(hold_out):
    utterances = generate_corpus(text_count=600)
    expected = split_corpus(Corpus(utterances), SplitConfig(hold_out=hold_out)).utterances
    for _ in range(2):
        result = run_split(utterances, hold_out=hold_out)
        assert (result.corpus.utterances, result.notices) == (expected, [])


def test_auto_keeps_its_choice_and_reports_a_stricter_one():
    assert run_split(generate_corpus(3)).hold_out == "utterances"
    result = run_split(generate_corpus(20))
    assert result.hold_out == "utterances"
    assert "`split: {hold_out: recordings}`" in result.notices[-1]


@pytest.mark.parametrize("change", [{"generation": 2}, {"hold_out": "speakers"}, {"train": 0.7, "test": 0.2}])
def test_changed_settings_make_a_new_split_and_undoing_them_restores_the_old(change):
    run_split(generate_corpus(12))
    utterances = generate_corpus(20)
    grown, changed, restored = run_split(utterances), run_split(utterances, **change), run_split(utterances)
    assert changed.corpus == split_corpus(Corpus(utterances), SplitConfig(**change)) != grown.corpus
    assert "settings changed, so this is a new split" in changed.notices[0]
    assert restored.corpus == grown.corpus


def test_explicit_hold_out_equal_to_the_automatic_one_keeps_the_split():
    run_split(generate_corpus(12))
    grown = run_split(generate_corpus(20))
    explicit = run_split(generate_corpus(20), hold_out="recordings")
    assert (explicit.corpus, explicit.notices) == (grown.corpus, [])


def test_different_corpus_under_the_same_name_gets_a_new_split():
    run_split(generate_corpus(3))
    result = run_split(generate_corpus(20, "other"))
    assert result.hold_out == "recordings"
    assert "no saved utterance is in the corpus" in result.notices[0]


@pytest.mark.parametrize("names", [{"paths": StudyPaths("renamed")}, {"language": "renamed"}])
def test_renamed_study_or_language_continues_the_split_of_the_same_source(names):
    run_split(generate_corpus(12))
    utterances = generate_corpus(20)
    grown, initial = run_split(utterances).corpus, split_corpus(Corpus(utterances), SplitConfig())
    assert run_split(utterances, **names).corpus == grown != initial
    assert run_split(utterances, StudyPaths("subset"), source_digest="other").corpus == initial


def test_stored_history_is_read_and_saved_again_unchanged():
    stored_path = Path(__file__).parent / "data" / "split_history_format_1.json"
    history_path = STUDY_PATHS.get_split_history_path("a")
    history_path.parent.mkdir(parents=True)
    shutil.copyfile(stored_path, history_path)
    utterances = [
        Utterance(
            f"r{index}_00001000-2500",
            f"r{index}.wav",
            1.0,
            2.5,
            f"speaker {index}",
            f"text {index}",
            f"/data/r{index}.wav",
            audio_digest=f"audio{index}",
        )
        for index in range(3)
    ]
    assert run_split(utterances, hold_out="recordings").notices == []
    assert json.loads(history_path.read_text()) == json.loads(stored_path.read_text())
    result = run_split(utterances + generate_recording("new", utterance_count=1), hold_out="recordings")
    assert list(get_splits(result.corpus).values()) == ["test", "train", "validation", "train"]


def test_history_contains_no_text_or_speaker_name():
    run_split(
        [
            replace(utterance, text=f"confidential {utterance.text}")
            for utterance in generate_corpus(3, speaker="Anneliese")
        ]
    )
    contents = STUDY_PATHS.get_split_history_path("a").read_text()
    assert "confidential" not in contents and "Anneliese" not in contents


@pytest.mark.parametrize(("contents", "message"), [("{", "a.json is damaged"), ('{"format": 99}', "newer Storian")])
def test_unreadable_history_is_rejected(contents, message):
    run_split(generate_corpus(3))
    STUDY_PATHS.get_split_history_path("a").write_text(contents)
    with pytest.raises(StorianError, match=message):
        run_split(generate_corpus(3))
