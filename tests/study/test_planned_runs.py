"""The runs and jobs that a config specifies."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from storian.study.plan import Plan
from storian.workflow.job_specs import JobSpecBuilder
from tests.support.configs import build_plan

REPOSITORY_ROOT = Path(__file__).parents[2]


def load_bundled_study(name):
    path = REPOSITORY_ROOT / "workflow" / "studies" / name
    settings = yaml.safe_load(path.read_text("utf-8"))
    for corpus in (settings["languages"] | settings.get("references", {})).values():
        Path(corpus["path"]).mkdir(parents=True)
    return Plan.load([path])


def test_run_shared_by_two_experiments_is_planned_once():
    second_experiment = {"kind": "transfer", "methods": "full", "hours": {"a": ["all", 0.5]}}
    assert sorted(build_plan(experiments={"transfer": {"methods": "full"}, "second": second_experiment}).runs) == [
        "full.a.0.5h.seed0",
        "full.a.all.seed0",
        "full.b.all.seed0",
    ]


def test_explicit_default_values_change_no_job():
    explicit_plan = build_plan(
        training={"learning_rate": "1e-4", "epochs": "16"}, methods={"lora": {"alpha": 64}}, seeds=0
    )
    assert [JobSpecBuilder(explicit_plan).build_train_job(name) for name in explicit_plan.runs] == [
        JobSpecBuilder(build_plan()).build_train_job(name) for name in build_plan().runs
    ]


def test_pacific_study_has_the_grid_and_settings_of_the_paper():
    plan = load_bundled_study("pacific.yaml")
    runs = [
        evaluation.run for evaluation in plan.experiments["transfer"].get_evaluations() if evaluation.run.name != "base"
    ]
    assert len(runs) == (5 + 5 + 3) * 2 * 3
    assert {
        (training.window, training.warmup, training.batch_size, training.learning_rate)
        for training in (run.recipe.training for run in runs)
    } == {("padded", 500, 16, 1e-4)}


def test_pacific_study_has_every_table_and_no_duplicate_run():
    plan = load_bundled_study("pacific.yaml")
    assert {"corpus", "transfer", "forgetting", "components", "sequence", "replication"} <= set(plan.tables)
    assert {"drift-encoder", "drift-decoder"} <= set(plan.figures)

    def get_run_identity(run):
        recipe = run.recipe.model_dump_json(exclude={"name"})
        return recipe, run.language, run.hours, run.seed, run.parent and get_run_identity(run.parent)

    assert len(set(map(get_run_identity, plan.runs.values()))) == len(plan.runs) == 78 + (4 + 3 + 4) * 3


def test_open_study_is_valid():
    assert {run.language for run in load_bundled_study("open.yaml").runs.values()} == {"kichwa", "sarawak", "tusom"}


def test_sequence_reuses_the_single_language_run_and_sets_token_and_window_per_corpus():
    plan = build_plan(
        references={"french": {"path": ".", "code": "fr"}},
        experiments={"sequence": {"order": ["a", "b", "a"], "methods": ["o-lora"]}},
    )
    first_run, second_run, _ = plan.runs
    assert (first_run, second_run) == ("lora.a.all.seed0", "o-lora.a.all.then.b.all.seed0")

    def get_decode_settings(run, corpus):
        settings = json.loads(JobSpecBuilder(plan).build_decode_job(run, corpus).params_json)["settings"]
        return settings["language_token"], settings["window"]

    assert get_decode_settings("base", "french") == get_decode_settings(second_run, "french") == ("fr", "padded")
    assert [get_decode_settings(run, "b") for run in ("base", first_run, second_run)] == [
        (None, "padded"),
        ("mi", "padded"),
        ("mi", "short"),
    ]


def test_run_names_of_a_long_sequence_fit_in_a_file_name():
    runs = build_plan(experiments={"sequence": {"order": ["a", "b"] * 20, "methods": "full"}}).runs
    assert len(runs) == 40 and max(map(len, runs)) < 200


@pytest.mark.slow
def test_planning_and_store_lookup_do_not_import_torch():
    stages = (f"storian.workflow.stages.{stage}" for stage in ("train", "decode", "states", "drift"))
    script = f"import sys, storian.workflow.preflight, {', '.join(stages)}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
