"""A sequence of two languages through Snakemake: the `alone` and `joint` bounds, replay, the router and a plugin."""

import json
import math
import re
import shutil

import numpy as np
import pytest

from storian.metrics.evaluation import EvaluationResult
from storian.workflow.training_status import DueReason
from tests.support.samples import generate_noise, write_wav
from tests.support.studies import REPOSITORY_ROOT, Study, get_run_target

pytestmark = pytest.mark.slow

FIRST_STAGE, SECOND_STAGE = "a.all.seed0", "a.all.then.b.all.seed0"


@pytest.fixture(scope="module")
def study(tmp_path_factory, random_whisper):
    study = Study(tmp_path_factory.mktemp("continual-experiments"), random_whisper)
    # Language a is white noise. Language b becomes a tone, so that the router can separate them.
    for seed, path in enumerate(sorted((study.directory / "field notes" / "b").glob("*.wav"))):
        noise = generate_noise(12.5, seed, level=0.01)
        write_wav(path, samples=noise + 0.3 * np.sin(2 * np.pi * 440 * np.arange(len(noise)) / 16000))
    documentation = (REPOSITORY_ROOT / "docs" / "forgetting.md").read_text("utf-8")
    (plugin_source,) = re.findall(r"```python\n(.*?)```", documentation, re.S)
    (study.directory / "my_method.py").write_text(plugin_source, "utf-8")
    study.settings["methods"]["mine"] = {"base": "lora", "plugin": "my_method.py", "plugin_options": {"pull": 1}}
    methods = ["full", "alone", "joint", "recommended+replay", "lora+routed", "mine"]
    study.settings["experiments"] = {"sequence": {"order": ["a", "b"], "methods": methods}}
    study.first_result = study.run("results/s/figures/tradeoff.png", "results/s/tables/sequence.csv")
    return study


@pytest.fixture
def modified_study(study):
    with study.modify_temporarily() as modified_study:
        yield modified_study


def get_cer(study, run_name, language):
    path = study.results_directory / "work" / "scores" / run_name / f"{language}.json"
    return EvaluationResult.load(path).compute_error_rate("cer")


def test_bounds_and_first_stages_share_the_single_language_runs(study):
    prefixes = ("full.a", "full.b", "lora.a", "lora.b", "mine.a", "recommended.a")
    expected = [f"{prefix}.all.seed0" for prefix in prefixes]
    expected += [f"{method}.{SECOND_STAGE}" for method in ("full", "joint", "mine", "recommended+replay")]
    assert study.first_result.trained_runs == sorted(expected)


def test_joint_trains_the_base_model_on_both_languages(study):
    record = study.read_run_record(f"joint.{SECOND_STAGE}")
    utterance_count = sum(
        study.read_run_record(f"full.{language}.all.seed0")["data"]["utterances"] for language in "ab"
    )
    assert record["parent_key"] is None
    assert record["curves"][0]["steps"] == math.ceil(utterance_count / study.settings["training"]["batch_size"])
    assert [stage["language"] for stage in record["stages"]] == ["a", "b"]


def test_tradeoff_agrees_with_the_scores(study):
    rows = {row["method"]: row for row in study.read_table("tradeoff")}
    for method, first_method in (("full", "full"), ("joint", "full"), ("recommended+replay", "recommended")):
        first_cer = get_cer(study, f"{first_method}.{FIRST_STAGE}", "a")
        final_cers = {language: get_cer(study, f"{method}.{SECOND_STAGE}", language) for language in "ab"}
        assert float(rows[method]["new_cer"]) == pytest.approx((first_cer + final_cers["b"]) / 2, abs=0.01)
        assert float(rows[method]["earlier_loss"]) == pytest.approx(final_cers["a"] - first_cer, abs=0.01)
    assert float(rows["alone"]["old_loss"]) == 0
    assert float(rows["alone"]["last_cer"]) == pytest.approx(get_cer(study, "full.b.all.seed0", "b"), abs=0.01)


def test_correctly_routed_hypotheses_do_not_change_when_a_language_is_added(study):
    first_rows, second_rows = (
        study.read_hypotheses(f"lora+routed.{stage}", "a") for stage in (FIRST_STAGE, SECOND_STAGE)
    )
    routed_to_a = [row for row in first_rows if row["route"] == "a"]
    assert routed_to_a and all(row["hypothesis"] for row in routed_to_a)
    assert [row for row in second_rows if row["route"] == "a"] == routed_to_a


def test_sequence_table_has_the_share_of_correct_routes(study):
    rows = [row for row in study.read_table("sequence") if (row["method"], row["stage"]) == ("lora+routed", "2")]
    for language in "ab":
        routes = [row["route"] for row in study.read_hypotheses(f"lora+routed.{SECOND_STAGE}", language)]
        (share,) = [float(row["routed_rightly"]) for row in rows if row["tested_on"] == language]
        assert language in routes
        assert share == pytest.approx(100 * routes.count(language) / len(routes), abs=0.01)


def test_plugin_edit_retrains_only_its_runs_and_a_comment_retrains_none(modified_study):
    study, run_name = modified_study, f"mine.{FIRST_STAGE}"
    plugin_path = study.directory / "my_method.py"

    def read_adapter(name):
        return (study.results_directory / "runs" / name / "adapter_model.safetensors").read_bytes()

    original_adapter = read_adapter(run_name)
    assert original_adapter != read_adapter(f"lora.{FIRST_STAGE}")
    plugin_path.write_text(f"# A comment.\n{plugin_path.read_text()}")
    assert study.run(get_run_target(run_name)).trained_runs == []
    plugin_path.write_text(plugin_path.read_text().replace(".square()", ".abs()"))
    expected_reasons = dict.fromkeys([run_name, f"mine.{SECOND_STAGE}"], DueReason.SETTINGS_CHANGED)
    assert study.run("-n", entry_point="storian").due_reasons == expected_reasons
    assert study.run(get_run_target(run_name)).trained_runs == [run_name]
    assert read_adapter(run_name) != original_adapter


def test_language_is_added_to_a_routed_run_after_the_earlier_audio_is_deleted(modified_study):
    study, target = modified_study, "results/later/runs/more.b.all.seed0/run.json"
    shutil.copytree(study.results_directory / "runs" / f"lora+routed.{FIRST_STAGE}", study.directory / "saved-run")
    shutil.rmtree(study.directory / study.settings["languages"].pop("a")["path"])
    methods = {"more": {"base": "routed", "rank": 2, "onto": "saved-run"}}
    result = study.run(target, name="later", methods=methods, experiments={"transfer": {"methods": "more"}})
    record = json.loads((study.directory / target).read_bytes())
    assert result.trained_runs == [] and record["routes"] == ["a", "b"]
    assert record["key"] == study.read_run_record(f"lora+routed.{SECOND_STAGE}")["key"]
