"""A small study, run through Snakemake: its outputs, and which jobs and trainings a change makes due."""

import os
import shutil
import statistics
from types import SimpleNamespace

import jiwer
import pytest

from storian.store.paths import StudyPaths
from storian.study.plan import Plan
from storian.workflow.fork_server import ENABLE_VARIABLE
from storian.workflow.resources import ResourceEstimator
from storian.workflow.study_lock import acquire_study_lock
from storian.workflow.training_status import DueReason
from tests.support.samples import write_synthetic_corpus
from tests.support.studies import Study, get_hypotheses_target, get_run_target

pytestmark = pytest.mark.slow

FULL_A, LORA_A, FULL_B, LORA_B = "full.a.all.seed0", "lora.a.all.seed0", "full.b.0.002h.seed0", "lora.b.0.002h.seed0"
ADAPTER_FILE_NAME = "adapter_model.safetensors"


@pytest.fixture(scope="module")
def finished_study(tmp_path_factory, random_whisper):
    study = Study(tmp_path_factory.mktemp("study"), random_whisper)
    result = study.run()
    assert result.trained_runs == result.get_jobs("train_run") == sorted(result.due_reasons)
    assert result.trained_runs == [FULL_A, FULL_B, LORA_A, LORA_B]
    assert not list((study.results_directory / "work" / "parsed").iterdir())
    return study


@pytest.fixture
def study(finished_study):
    with finished_study.modify_temporarily() as study:
        yield study


def test_scores_agree_with_the_hypotheses_and_splits(finished_study):
    scores = finished_study.read_scores()
    assert ",".join(scores[0]) == "run,method,model,language,after,hours,seed,validation_cer,tested_on,cer,wer"
    assert [row["run"] for row in scores] == ["base", "base", FULL_A, FULL_B, LORA_A, LORA_B]
    for score in scores:
        split_rows = finished_study.read_split(score["tested_on"])
        assert ",".join(split_rows[0]) == "id,recording,start,end,speaker,split,text"
        rows = finished_study.read_hypotheses(score["run"], score["tested_on"])
        expected = [(row["id"], row["text"]) for row in split_rows if row["split"] == "test"]
        assert [(row["id"], row["reference"]) for row in rows] == expected
        references, hypotheses = [row["reference"] for row in rows], [row["hypothesis"] for row in rows]
        assert float(score["cer"]) == pytest.approx(100 * jiwer.cer(references, hypotheses))
        assert float(score["wer"]) == pytest.approx(100 * jiwer.wer(references, hypotheses))


def test_study_writes_tables_and_figures_and_links_runs_from_the_store(finished_study):
    study = finished_study
    total_row = study.read_table("corpus")[-1]
    assert [total_row[key] for key in ("language", "utterances", "train", "test")] == ["total", "40", "32", "4"]
    assert (study.results_directory / "figures" / "transfer.png").read_bytes().startswith(b"\x89PNG")
    record = study.read_run_record(LORA_B)
    assert record["data"]["utterances"] == 7
    stored_path = study.directory / "results" / "store" / record["key"] / ADAPTER_FILE_NAME
    assert stored_path.read_bytes() == (study.results_directory / "runs" / LORA_B / ADAPTER_FILE_NAME).read_bytes()


@pytest.mark.parametrize("entry_point", ["snakemake", "storian"])
def test_second_invocation_runs_no_job(study, entry_point):
    assert study.run(entry_point=entry_point).jobs == {}


def test_each_table_is_a_target(study):
    shutil.rmtree(study.results_directory / "tables")
    assert study.run("results/s/tables/corpus.md", entry_point="storian").jobs == {"make_table": ["corpus"]}
    assert {path.stem for path in (study.results_directory / "tables").iterdir()} == {"corpus"}


def test_cluster_job_requests_a_gpu_only_if_its_result_is_not_stored(study, monkeypatch):
    monkeypatch.chdir(study.directory)

    def get_requests(lora_rank, stage, local_cores=None):
        overrides = {"methods": {"lora": {"rank": lora_rank}}, "cluster": {"partition": "cpu", "gpu_partition": "gpu"}}
        estimator = ResourceEstimator(Plan.load([], study.settings | overrides), lambda: local_cores)
        resources, wildcards = estimator.get_rule_resources(stage), SimpleNamespace(run=LORA_A, language="a")
        return resources["gpu"](wildcards), resources["slurm_partition"](wildcards)

    assert get_requests(2, "train") == get_requests(2, "decode") == (None, "cpu")
    assert get_requests(3, "train") == (1, "gpu")
    assert get_requests(3, "train", local_cores=2) == (None, None)
    shutil.rmtree(study.results_directory / "runs")
    assert get_requests(2, "decode") == (1, "gpu")


def test_running_study_is_not_started_twice(study, monkeypatch):
    monkeypatch.chdir(study.directory)
    monkeypatch.setattr("storian.workflow.study_lock._held_locks", held_locks := [])
    acquire_study_lock(StudyPaths("s"))
    scores = study.read_scores()
    result = study.run("--forceall", expect_success=False)
    held_locks[0].release()
    assert "already running" in result.output
    assert result.jobs == {} and study.read_scores() == scores


def test_new_seed_or_budget_trains_only_its_own_runs(study):
    experiments = {"transfer": {"methods": ["full"], "hours": {"a": ["all", 0.003]}}}
    result = study.run("results/s/scores.csv", "results/s/tables/transfer.csv", seeds=[0, 1], experiments=experiments)
    expected_runs = ["full.a.0.003h.seed0", "full.a.0.003h.seed1", "full.a.all.seed1"]
    assert result.trained_runs == result.get_jobs("train_run") == expected_runs
    cers = [float(row["cer"]) for row in study.read_scores() if row["run"].startswith("full.a.all")]
    row = study.read_table("transfer")[-1]
    assert (row["seeds"], row["window"], row["tag"]) == ("2", "short", "mi")
    expected = [statistics.mean(cers), statistics.stdev(cers)]
    assert [float(row["cer"]), float(row["cer_sd"])] == pytest.approx(expected, abs=1e-4)


def test_lora_rank_retrains_only_lora_and_reverting_it_trains_nothing(study):
    original_scores = study.read_scores()
    result = study.run("results/s/scores.csv", methods={"lora": {"rank": 3}})
    assert result.trained_runs == result.get_jobs("train_run") == [LORA_A, LORA_B]
    assert study.run("results/s/scores.csv").trained_runs == []
    assert study.read_scores() == original_scores


@pytest.mark.parametrize(("split", "expected_runs"), [("test", []), ("validation", [FULL_B, LORA_B])])
def test_edited_transcript_affects_only_its_language_and_test_text_retrains_nothing(study, split, expected_runs):
    row = next(row for row in study.read_split("b") if row["split"] == split)
    transcript_path = (study.directory / "field notes" / "b" / row["recording"]).with_suffix(".eaf")
    transcript_path.write_text(transcript_path.read_text("utf-8").replace(row["text"], "new text"), "utf-8")
    result = study.run(*map(get_run_target, [FULL_A, LORA_A, LORA_B]), get_hypotheses_target(FULL_B, "b"))
    assert result.get_jobs("ingest_corpus") == ["b"]
    assert (result.get_jobs("train_run"), result.trained_runs) == ([FULL_B, LORA_B], expected_runs)
    assert ("new text" in [row["reference"] for row in study.read_hypotheses(FULL_B, "b")]) == (split == "test")


def test_study_with_other_names_and_paths_shares_the_store_and_imports_no_torch(study, random_whisper):
    shutil.copytree(study.directory / "field notes" / "it's a", study.directory / "copied")
    model_directory = shutil.copytree(random_whisper, study.directory / "model")
    import_marker = study.directory / "torch-imported"
    (shadow_directory := study.directory / "shadow").mkdir()
    (shadow_directory / "torch.py").write_text(f"open({str(import_marker)!r}, 'w').close()\nraise ImportError\n")
    study.environment["PYTHONPATH"] = os.pathsep.join([str(shadow_directory), os.environ.get("PYTHONPATH", "")])
    overrides = {"name": "t", "languages": {"c": "copied"}, "model": str(model_directory)}
    targets = [f"results/t/runs/{method}.c.all.seed0/run.json" for method in ("full", "lora")]
    result = study.run(*targets, entry_point="storian", experiments={"transfer": {}}, **overrides)
    assert (len(result.get_jobs("train_run")), result.trained_runs) == (2, [])
    assert not import_marker.exists()


def test_forked_and_plain_jobs_use_their_threads_and_train_identical_weights(study):
    # The plugin records the process that trains.
    (study.directory / "probe.py").write_text(
        "import sys\nfrom storian import Method\n\nclass Probe(Method):\n"
        "    def prepare(self, recognizer, stage):\n"
        "        stage.notes['is_forked'] = sys.argv[0].endswith('fork_server.py')\n"
    )
    study.settings["methods"]["probe"] = {"base": "full", "plugin": "probe.py"}
    study.settings["experiments"] = {"transfer": {"methods": "probe", "languages": "a"}}
    assert study.read_run_record(FULL_A)["device"].endswith(" 1 threads")
    study.max_threads, run_name, outputs = 2, "probe.a.all.seed0", []
    for is_forked in (os.uname().sysname == "Linux", False):
        shutil.rmtree(study.directory / "results")
        study.environment[ENABLE_VARIABLE] = str(int(is_forked))
        result = study.run(get_run_target(run_name))
        record = study.read_run_record(run_name)
        assert result.trained_runs == [run_name]
        assert record["notes"]["is_forked"] == is_forked
        log_lines = (study.results_directory / "logs" / "train_run" / f"{run_name}.log").read_text().splitlines()
        assert log_lines and all(result.output.splitlines().count(line) == 1 for line in log_lines)
        weights = (study.results_directory / "runs" / run_name / "model.safetensors").read_bytes()
        outputs.append((weights, record["curves"], record["device"]))
    assert outputs[0] == outputs[1]


def test_table_shows_a_runs_warnings_and_its_record_the_added_characters(study):
    training = study.settings["training"] | {"warmup": 500, "stop_on": "loss", "extend_vocabulary": ["a", "b"]}
    experiments = {"transfer": {"methods": "lora", "languages": "a"}}
    study.run("results/s/tables/transfer.md", training=training, experiments=experiments)
    record = study.read_run_record(LORA_A)
    (warning,) = record["warnings"]
    assert "500" in warning and warning in (study.results_directory / "tables" / "transfer.md").read_text("utf-8")
    assert record["settings"]["added_characters"] == "ŋɯ"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"seed": 1}, "seed: unknown key"), ({"model": "field notes"}, "has no config.json")],
    ids=["while loading the plan", "in preflight"],
)
def test_invalid_input_is_one_message_before_any_job(tmp_path, random_whisper, overrides, message):
    result = Study(tmp_path, random_whisper).run(expect_success=False, **overrides)
    assert result.output.count("Error: ") == 1 and message in result.output
    assert result.jobs == {}


def read_split_assignments(study):
    return {row["id"]: row["split"] for row in study.read_split("a")}


def create_study_of_eight_recordings(directory, model):
    study = Study(directory, model)
    write_synthetic_corpus(directory / "corpus", item_count=8)
    study.settings |= {"languages": {"a": "corpus"}, "experiments": {"transfer": {"methods": "lora"}}}
    return study


def test_default_split_holds_out_recordings_and_survives_a_failed_job(tmp_path, random_whisper):
    study = create_study_of_eight_recordings(tmp_path, random_whisper)
    study.run(entry_point="storian")
    assert study.read_table("corpus")[0]["hold_out"] == "recordings"
    assert "recordings that were held out whole" in (study.results_directory / "report.html").read_text("utf-8")
    assert study.read_run_record(LORA_A)["stages"][0]["hold_out"] == "recordings"

    expected, history_path = read_split_assignments(study), study.results_directory / "split-history" / "a.json"
    history = history_path.read_bytes()
    write_synthetic_corpus(tmp_path / "corpus", "eops", item_count=4)
    assert study.run("-n", entry_point="storian").due_reasons == {LORA_A: DueReason.DATA_CHANGED}
    assert history_path.read_bytes() == history
    for directory in ("splits", "split-ids", "work/splits"):  # as Snakemake leaves them when the job fails
        shutil.rmtree(study.results_directory / directory)
    study.run("results/s/splits/a.csv")
    splits = read_split_assignments(study)
    assert splits == dict.fromkeys(splits, "train") | expected and len(splits) == len(expected) + 40


def test_study_without_a_split_history_keeps_its_split_and_runs(tmp_path, random_whisper):
    study = create_study_of_eight_recordings(tmp_path, random_whisper)
    targets = get_run_target(LORA_A), "results/s/tables/corpus.csv"
    study.run(*targets, split={"hold_out": "utterances"})
    expected = read_split_assignments(study)
    for directory in ("split-history", "work/hold-out"):  # release 0.3.0 wrote neither
        shutil.rmtree(study.results_directory / directory)
    assert study.run(*targets).trained_runs == []
    assert read_split_assignments(study) == expected
    assert study.read_table("corpus")[0]["hold_out"] == "utterances"
