"""A study and a store made by release 0.3.0 are used as they are, with no command and no training."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from storian import Transcriber
from storian.cli.store import app
from storian.config.algorithm_versions import ALGORITHM_VERSIONS, INITIAL_VERSION, select_raised_versions
from storian.errors import StorianError
from storian.export.convert import export_model
from storian.store.cache import write_key_alias
from storian.store.paths import STORE_DIRECTORY, StudyPaths
from storian.store.run_record import RunRecord
from storian.utils.atomic_files import read_json, write_json
from storian.workflow.garbage_collection import list_store_entries, prune_entries
from storian.workflow.job_specs import JobSpecBuilder
from storian.workflow.stored_results import is_result_stored
from storian.workflow.training_status import DueReason
from tests.support.release_study import extract_release_study
from tests.support.studies import BIN_DIRECTORY, read_csv_rows
from tests.support.study_runner import StudyRunner
from tests.support.training_statuses import resolve_due_reasons, resolve_statuses

PATHS = StudyPaths("release")
LORA, DORA, PLUGIN = "lora.a.all.seed0", "dora.a.all.seed0", "plugin.a.all.seed0"
REPLAY, EWC = "lora+replay.a.all.seed0", "lora+ewc+distill+average.a.all.seed0"
CHILD = "o-lora.a.all.then.b.all.seed0"
RECORDING = Path("data/untranscribed/fr-01.opus")
RAISED_VERSIONS = select_raised_versions(ALGORITHM_VERSIONS)
requires_release_versions = pytest.mark.skipif(bool(RAISED_VERSIONS), reason=f"raised since 0.3.0: {RAISED_VERSIONS}")


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    return extract_release_study(tmp_path_factory.mktemp("release"))


@pytest.fixture(autouse=True)
def use_release_study(use_temporary_working_directory, release_directory, monkeypatch):
    shutil.copytree(release_directory, Path.cwd(), dirs_exist_ok=True)
    for component in ALGORITHM_VERSIONS:
        monkeypatch.setitem(ALGORITHM_VERSIONS, component, INITIAL_VERSION)


def read_study_keys():
    return {path.parent.name: RunRecord.load(path).key for path in PATHS.list_run_record_paths()}


def read_run_records():
    return {path: path.read_bytes() for path in PATHS.runs_directory.rglob("run.json")}


def list_expensive_entries():
    return sorted(
        path for name in ("*/run.json", "tuned/*", "voices/*", "labelled/*") for path in STORE_DIRECTORY.glob(name)
    )


def edit_method(name, **settings):
    config = yaml.safe_load(Path("study.yaml").read_bytes())
    config["methods"][name] = config["methods"].get(name, {}) | settings
    Path("study.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def replace_bytes(path, old, new):
    contents = Path(path).read_bytes()
    assert old in contents
    Path(path).write_bytes(contents.replace(old, new))


def change_run_key(run, new_key):
    """Give a run another key, as if other code had trained it. Return the key that release 0.3.0 gave it."""
    release_key = read_study_keys()[run]
    (STORE_DIRECTORY / release_key).rename(STORE_DIRECTORY / new_key)
    for path in (STORE_DIRECTORY / new_key / "run.json", PATHS.get_run_record_path(run)):
        write_json(path, read_json(path) | {"key": new_key})
    return release_key


def keep_runs():
    return CliRunner().invoke(app, ["keep", "study.yaml"], catch_exceptions=False).output


def test_every_run_resolves_to_its_stored_entry_and_is_in_use():
    statuses, study_keys = resolve_statuses(), read_study_keys()
    assert len(statuses) == 13
    assert {name: (status.reason, status.key) for name, status in statuses.items()} == {
        name: (None, study_keys[name]) for name in statuses
    }
    entries = [entry for entry in list_store_entries() if entry.entry_type in ("run", "tuned", "voices", "labelled")]
    assert len(entries) == len(list_expensive_entries())
    assert all(entry.used_by == ["release"] for entry in entries)


def test_runs_are_found_without_the_study_directory():
    shutil.rmtree(PATHS.runs_directory)
    PATHS.last_trained_path.unlink()
    assert resolve_due_reasons() == {}


def test_runs_are_restored_without_the_store():
    shutil.rmtree(STORE_DIRECTORY)
    assert resolve_due_reasons() == {}


def test_prune_deletes_no_run():
    expected_entries = list_expensive_entries()
    prune_entries([entry for entry in list_store_entries() if not entry.used_by])
    assert list_expensive_entries() == expected_entries


def correct_training_transcript():
    row = next(row for row in read_csv_rows(PATHS.get_split_csv_path("b")) if row["split"] == "train")
    replace_bytes(Path("data/b", row["recording"]).with_suffix(".eaf"), f">{row['text']}<".encode(), b">po po<")


CHANGES = {
    "setting": (lambda: edit_method("dora", rank=3), {DORA: DueReason.SETTINGS_CHANGED}),
    "plugin": (lambda: replace_bytes("plugin.py", b"2.0", b"3.0"), {PLUGIN: DueReason.SETTINGS_CHANGED}),
    "method": (lambda: edit_method("plugin", base="dora"), {PLUGIN: DueReason.METHOD_CHANGED}),
    "data": (correct_training_transcript, dict.fromkeys([CHILD, "lora.b.all.seed0"], DueReason.DATA_CHANGED)),
    "replay_audio": (Path("data/replay/en-01.opus").unlink, dict.fromkeys([REPLAY, EWC], DueReason.DATA_CHANGED)),
    "model": (
        lambda: replace_bytes("models/hubert/config.json", b"{\n", b"{ \n"),
        dict.fromkeys(["hubert.a.all.seed0", "hubert-scratch.a.all.seed0"], DueReason.MODEL_CHANGED),
    ),
}


@pytest.mark.parametrize(("change", "expected_reasons"), CHANGES.values(), ids=CHANGES)
def test_run_with_other_inputs_is_neither_adopted_nor_kept(change, expected_reasons):
    change()
    assert "Kept 0 of" in keep_runs()
    assert resolve_due_reasons() == expected_reasons


def test_run_that_the_release_kept_is_adopted():
    write_key_alias(change_run_key(DORA, "older"), "older")
    status = resolve_statuses()[DORA]
    assert (status.reason, status.key) == (None, "older")


def test_run_trained_by_other_code_is_adopted_only_by_keep():
    change_run_key(DORA, "modified")
    assert resolve_due_reasons() == {DORA: DueReason.ALGORITHM_CHANGED}
    assert "Kept 1 of" in keep_runs()
    assert resolve_statuses()[DORA].key == "modified"


def test_raised_version_makes_the_affected_runs_due_until_they_are_kept(monkeypatch):
    monkeypatch.setitem(ALGORITHM_VERSIONS, "method.lora", 2)
    expected_runs = [LORA, DORA, PLUGIN, REPLAY, EWC, CHILD, "lora.b.all.seed0"]
    assert resolve_due_reasons() == dict.fromkeys(expected_runs, DueReason.ALGORITHM_CHANGED)
    assert resolve_statuses()[CHILD].changed == ("method.lora",)
    assert "Kept 7 of the study's 13 runs" in keep_runs()
    assert {name: status.key for name, status in resolve_statuses().items()}.items() <= read_study_keys().items()


@requires_release_versions
@pytest.mark.slow
def test_linking_every_run_imports_no_torch_and_labels_nothing():
    shutil.rmtree(STORE_DIRECTORY / "labelled")
    expected_records, expected_entries = read_run_records(), list_expensive_entries()
    shutil.rmtree(PATHS.runs_directory)
    script = (
        "import sys, pathlib; sys.modules['torch'] = None; sys.path.insert(0, sys.argv[1]);"
        "from tests.support.study_runner import StudyRunner; runner = StudyRunner(pathlib.Path());"
        "[runner.build_output(runner.paths.get_run_record_path(run)) for run in runner.plan.runs]"
    )
    subprocess.run([sys.executable, "-c", script, Path(__file__).parents[2]], check=True)
    assert read_run_records() == expected_records
    assert list_expensive_entries() == expected_entries


@pytest.mark.slow
def test_job_needs_a_gpu_only_while_its_result_is_missing():
    edit_method("replay", share=0.5)
    runner = StudyRunner(Path.cwd())
    builder = JobSpecBuilder(runner.plan)
    label_job, train_job = builder.build_pseudo_label_job(REPLAY), builder.build_train_job(REPLAY)
    stored_jobs = [builder.build_pseudo_label_job(EWC), builder.build_train_job(EWC)]
    assert not any(is_result_stored(job.params_json) for job in stored_jobs), "their inputs do not exist yet"

    for path in label_job.inputs:
        runner.build_output(Path(path))
    assert all(is_result_stored(job.params_json) for job in stored_jobs)
    for job, output_path in (
        (label_job, PATHS.get_pseudo_label_directory(REPLAY)),
        (train_job, PATHS.get_run_record_path(REPLAY)),
        (builder.build_decode_job(REPLAY, "a"), PATHS.get_decoded_path(REPLAY, "a")),
    ):
        assert not is_result_stored(job.params_json)
        runner.build_output(output_path)
        assert is_result_stored(job.params_json)
        shutil.rmtree("data/replay", ignore_errors=True)  # only the labeling job reads the archive
    assert not is_result_stored(builder.build_ingest_job("a").params_json)


@pytest.mark.slow
def test_training_whose_labels_were_skipped_asks_for_a_new_invocation():
    runner = StudyRunner(Path.cwd())
    label_directory = runner.build_output(PATHS.get_pseudo_label_directory(REPLAY))
    shutil.rmtree(STORE_DIRECTORY / read_study_keys()[REPLAY])
    with pytest.raises(StorianError, match="Run the study again"):
        runner.train_run(REPLAY)
    assert not label_directory.exists()


@requires_release_versions
@pytest.mark.slow
def test_study_reruns_with_nothing_trained_and_the_same_scores():
    expected_records, expected_entries = read_run_records(), list_expensive_entries()
    expected_scores = read_csv_rows(PATHS.scores_path)
    command = [BIN_DIRECTORY / "storian", "run", "study.yaml", PATHS.scores_path, "--cores", "2", "--max-threads", "1"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert len(list(PATHS.study_directory.glob("logs/score_test_set/*/*.log"))) == len(expected_scores)
    assert read_csv_rows(PATHS.scores_path) == expected_scores
    assert read_run_records() == expected_records
    prune_entries([entry for entry in list_store_entries() if not entry.used_by])
    assert list_expensive_entries() == expected_entries


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lora", "dora", "recommended", "hubert"])
def test_run_and_its_export_transcribe_alike(method):
    run_directory = PATHS.get_run_directory(f"{method}.a.all.seed0")
    export_model(run_directory, Path("new-export"), "transformers")
    run_segments, export_segments = (
        Transcriber(model).transcribe(RECORDING) for model in (run_directory, "new-export")
    )
    assert any(segment.text for segment in run_segments)
    assert [(segment.start, segment.end) for segment in export_segments] == [
        (segment.start, segment.end) for segment in run_segments
    ]
    if method != "recommended":  # its export omits the n-gram model
        assert [segment.text for segment in export_segments] == [segment.text for segment in run_segments]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "exported",
        *(
            PATHS.get_run_directory(run)
            for run in ("hubert+lm.a.all.seed0", "lora+routed.a.all.then.b.all.seed0", CHILD)
        ),
    ],
    ids=str,
)
def test_stored_model_transcribes(model):
    assert any(segment.text for segment in Transcriber(model).transcribe(RECORDING))


@requires_release_versions
@pytest.mark.slow
def test_run_reproduces_the_release_draft():
    segments = Transcriber(PATHS.get_run_directory("recommended.a.all.seed0")).transcribe(RECORDING)
    expected_rows = read_csv_rows(Path("drafts/fr-01.csv"))
    assert [(segment.start, segment.end, segment.text) for segment in segments] == [
        (float(row["start"]), float(row["end"]), row["transcription"]) for row in expected_rows
    ]
