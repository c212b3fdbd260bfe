import os
from pathlib import Path

import pytest

from storian.export.model_card import build_test_rows, describe_base_model
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord
from storian.utils.atomic_files import write_text_atomic
from tests.support.samples import read_sample_corpus, write_crate, write_item

STUDY_PATHS = StudyPaths("study")
RECORD_PATH = STUDY_PATHS.get_run_record_path("full.a")
RECORD = RunRecord.model_construct(validation_cer=100 / 3)


@pytest.fixture
def scored_study():
    write_text_atomic(RECORD_PATH, "{}")
    write_text_atomic(STUDY_PATHS.get_hypotheses_path("full.a", "a"), "id,reference,hypothesis\n1,x,x\n2,y,z\n")
    write_text_atomic(
        STUDY_PATHS.scores_path,
        "run,validation_cer,tested_on,cer,wer\nbase,,a,90,100\nfull.a,33.333333,b,70.04,99\nfull.a,33.333333,a,12.34,50\n",
    )


def test_test_rows_are_those_of_the_run_in_scores_csv(scored_study):
    assert build_test_rows(RECORD, RECORD_PATH.parent) == [
        {"Language": "a", "Split": "test (2 utterances)", "CER": "12.3", "WER": "50.0"},
        {"Language": "b", "Split": "test", "CER": "70.0", "WER": "99.0"},
    ]


def test_scores_with_another_validation_cer_are_omitted(scored_study):
    assert build_test_rows(RunRecord.model_construct(validation_cer=33.4), RECORD_PATH.parent) == []


def test_scores_older_than_the_run_are_omitted(scored_study):
    os.utime(STUDY_PATHS.scores_path, (0, 0))
    assert build_test_rows(RECORD, RECORD_PATH.parent) == []


def test_run_outside_its_study_has_no_test_rows(scored_study):
    assert build_test_rows(RECORD, RECORD_PATH.parent.rename("full.a")) == []


@pytest.mark.parametrize(
    ("family", "revision", "expected"),
    [("encoder", "abc", "hub/name"), ("encoder", None, "a local model"), ("scratch", "abc", "random weights")],
)
def test_base_model_is_named_only_if_its_published_weights_were_used(family, revision, expected):
    record = RunRecord.model_construct(family=family, model="hub/name", revision=revision)
    assert describe_base_model(record) == expected


def test_speaker_name_is_redacted_from_an_item_and_its_conditions():
    write_item(Path("XX1/Ann stories"))
    write_crate(Path("XX1/Ann stories"), "Open, if Ann Lee agrees", speaker={"name": "Ann Lee"})
    access_conditions = read_sample_corpus("XX1", permitted="XX1-Ann stories").stats.access_conditions
    assert access_conditions == {"a.wav": ("XX1-… stories", "Open, if … … agrees")}
