"""A changed corpus is parsed once, and every change to its files is still detected."""

import json
import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from storian.corpus.loader import read_corpus
from storian.corpus.manifest import Corpus
from storian.study.plan import Plan
from storian.workflow import startup
from storian.workflow.job_specs import JobSpecBuilder
from storian.workflow.preflight import load_split_corpus
from storian.workflow.stages import ingest
from tests.support.samples import ANNOTATIONS, write_crate, write_eaf, write_item, write_synthetic_corpus


def create_settings(**source):
    return {"name": "s", "languages": {"a": {"path": "archive"} | source}, "experiments": {"transfer": {}}}


def run_ingest_job(plan):
    ingest.main(plan.paths, **json.loads(JobSpecBuilder(plan).build_ingest_job("a").params_json)["settings"])
    return Corpus.load(plan.paths.get_corpus_path("a"))


@pytest.fixture
def plan():
    write_synthetic_corpus(Path("archive/first"))
    write_synthetic_corpus(Path("archive/second"), "eops")
    return Plan.load([], create_settings())


@pytest.fixture
def read_corpus_spy(monkeypatch):
    spy = Mock(wraps=read_corpus)
    for module in ("preflight", "stages.ingest"):
        monkeypatch.setattr(f"storian.workflow.{module}.read_corpus", spy)
    return spy


def test_ingest_reuses_the_corpus_that_preflight_parsed(plan, read_corpus_spy):
    load_split_corpus(plan, "a", save_parsed=True)
    run_ingest_job(plan)
    load_split_corpus(plan, "a", save_parsed=True)
    assert read_corpus_spy.call_count == 1

    manifest = plan.paths.get_corpus_path("a").read_bytes()
    run_ingest_job(plan)
    assert read_corpus_spy.call_count == 2
    assert plan.paths.get_corpus_path("a").read_bytes() == manifest


def test_item_that_is_closed_while_ingest_is_queued_is_excluded(plan):
    assert len(load_split_corpus(plan, "a", save_parsed=True).utterances) == 40
    write_crate(Path("archive/second"), "Closed")
    assert len(run_ingest_job(plan).utterances) == 20
    assert Plan.load([], create_settings()).input_digests.corpora != plan.input_digests.corpora


def test_transcript_that_only_locates_a_withdrawn_speaker_is_tracked():
    transcript_path = write_item(Path("archive"))
    write_eaf(transcript_path, {"ann": {"lines": ANNOTATIONS[:1], "speaker": "Ann Lee"}})
    settings = create_settings(path=str(transcript_path), without_speakers="Ann Lee") | {
        "replay_audio": "archive/a.wav"
    }
    before = Plan.load([], settings).input_digests
    Path("archive/notes.pdf").touch()
    assert Plan.load([], settings).input_digests == before
    write_eaf(Path("archive/a_final.eaf"), {"ann": {"lines": ANNOTATIONS[1:], "speaker": "Ann Lee"}})
    after = Plan.load([], settings).input_digests
    assert after.corpora != before.corpora and after.replay_audio != before.replay_audio


def test_cluster_job_loads_the_same_plan_without_listing_the_archive(plan, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    Path("study.yaml").write_text(json.dumps(create_settings()))
    snakemake = SimpleNamespace(config_paths=[Path("study.yaml")], config_overrides={}, is_job_process=False)
    main_plan = startup.load_plan(snakemake)
    Path("study.yaml").unlink()
    Path("archive").rename("unreachable")
    snakemake.is_job_process = True
    job_plan = startup.load_plan(snakemake)
    assert job_plan.input_digests == main_plan.input_digests
    assert JobSpecBuilder(job_plan).build_collect_job() == JobSpecBuilder(main_plan).build_collect_job()
