import re
from functools import partial
from pathlib import Path

import pytest

from storian.errors import StorianError
from storian.study.plan import Plan
from storian.workflow.preflight import check_study, load_split_corpus
from tests.support.studies import Study

CORPUS_B = "field notes/b"
HUBERT = {"experiments": {"transfer": {"methods": "hubert"}}, "model": "openai/whisper-tiny"}


def run_preflight(settings, due_rules=("train_run",)):
    plan = Plan.load([], settings)
    check_study(plan, partial(load_split_corpus, plan), due_rules)


@pytest.fixture
def settings(random_whisper):
    return Study(Path.cwd(), random_whisper).settings


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"languages": {"a": "absent", "b": CORPUS_B}}, "languages.a.path: 'absent' does not exist"),
        ({"languages": {"a": CORPUS_B, "b": {"path": CORPUS_B, "tier": "tx"}}}, "b: No transcript has a tier 'tx'"),
        ({"languages": {"a": CORPUS_B, "b": {"path": CORPUS_B, "code": "qug"}}}, "has no language token 'qug'"),
        ({"model": "./no/such/model"}, "model: './no/such/model' is not a "),
        ({"model": "field notes"}, "has no config.json"),
        ({"experiments": {"transfer": {"hours": {"a": "all", "b": [0.002, 5]}}}}, "languages.b: a budget of 5 hours"),
        ({"references": {"r": {"path": CORPUS_B, "code": "en"}}}, "would be trained on as b"),
        (HUBERT | {"methods": {"hubert": {"model": "./no/such"}}}, "methods.hubert.model: './no/such' is not a "),
    ],
)
def test_invalid_input_raises_an_error_that_names_it(settings, overrides, message):
    with pytest.raises(StorianError, match=re.escape(message)):
        run_preflight(settings | overrides)


def test_model_of_another_family_is_rejected(settings, random_whisper):
    with pytest.raises(StorianError, match=r"methods.hubert.model: .* is a whisper model, .* needs a HuBERT"):
        run_preflight(settings | HUBERT | {"methods": {"hubert": {"model": str(random_whisper)}}})


def test_model_is_not_checked_unless_a_due_job_needs_it(settings):
    settings["model"] = "./no/such/model"
    run_preflight(settings, due_rules=["ingest_corpus", "make_table"])
    with pytest.raises(StorianError, match="no/such/model"):
        run_preflight(settings, due_rules=["decode_test_set"])
