"""A study that has split outputs but no split history keeps its split."""

import shutil
from dataclasses import asdict

import pytest

from storian.config.sections import SplitConfig
from storian.corpus.manifest import Corpus
from storian.corpus.splits.assignment import split_corpus
from storian.store.paths import StudyPaths
from storian.utils.csv_writer import write_csv
from tests.support.splits import STUDY_PATHS, generate_corpus, get_splits, map_to_training, run_split

SPLIT_CSV_COLUMNS = ("id", "recording", "start", "end", "speaker", "split", "text")  # as in release 0.3.0


def write_outputs_without_history(utterances, **settings):
    """Write what the ingest and split jobs of release 0.3.0 leave, and return the split."""
    Corpus(utterances).save(STUDY_PATHS.get_corpus_path("a"))
    corpus = split_corpus(Corpus(utterances), SplitConfig(**{"hold_out": "utterances"} | settings))
    corpus.save(STUDY_PATHS.get_split_path("a"))
    STUDY_PATHS.get_split_csv_path("a").parent.mkdir()
    write_csv(STUDY_PATHS.get_split_csv_path("a"), SPLIT_CSV_COLUMNS, map(asdict, corpus.utterances))
    return get_splits(corpus)


@pytest.mark.parametrize("has_work_directory", [True, False])
@pytest.mark.parametrize("settings", [{}, {"train": 0.7, "test": 0.2}, {"hold_out": "speakers"}])
def test_study_without_a_history_keeps_its_split_while_the_corpus_grows(settings, has_work_directory):
    utterances, added = generate_corpus(), generate_corpus(3, "new")
    expected = write_outputs_without_history(utterances, **settings) | map_to_training(added)
    if not has_work_directory:
        shutil.rmtree(STUDY_PATHS.work_directory)
    result = run_split(utterances + added, **settings)
    assert (get_splits(result.corpus), result.hold_out) == (expected, settings.get("hold_out", "utterances"))


def test_study_without_a_history_gets_a_new_split_only_while_its_settings_differ():
    utterances = generate_corpus()
    expected = write_outputs_without_history(utterances)
    changed = run_split(utterances, hold_out="recordings")
    assert changed.corpus == split_corpus(Corpus(utterances), SplitConfig(hold_out="recordings"))
    assert "this is a new split" in changed.notices[0]
    assert get_splits(run_split(utterances).corpus) == expected
    assert run_split(utterances, StudyPaths("new study")).hold_out == "recordings"


def test_split_of_a_study_that_was_interrupted_after_ingest_is_kept():
    utterances, added = generate_corpus(), generate_corpus(3, "new")
    expected = write_outputs_without_history(utterances) | map_to_training(added)
    Corpus(utterances + added).save(STUDY_PATHS.get_corpus_path("a"))
    assert get_splits(run_split(utterances + added).corpus) == expected


def test_removing_explicit_shares_from_a_study_without_a_history_is_reported():
    write_outputs_without_history(generate_corpus(), train=0.7, test=0.2)
    result = run_split(generate_corpus())
    assert result.corpus == split_corpus(Corpus(generate_corpus()), SplitConfig())
    assert "settings changed, so this is a new split" in result.notices[0]
