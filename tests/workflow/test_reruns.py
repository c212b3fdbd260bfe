"""A change to a finished study trains exactly the runs that depend on it, and the study reports that beforehand."""

import os
import shutil
from contextlib import chdir
from copy import deepcopy
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from storian.cli.store import app
from storian.config.algorithm_versions import ALGORITHM_VERSIONS
from storian.store.cache import get_checkpoint_path
from storian.store.paths import STORE_DIRECTORY, StudyPaths
from storian.store.run_record import RunRecord
from storian.study.plan import Plan
from storian.workflow.job_specs import JobSpecBuilder
from storian.workflow.training_status import DueReason
from tests.support.samples import generate_noise, write_item, write_wav
from tests.support.studies import BIN_DIRECTORY, REPOSITORY_ROOT, Study, read_csv_rows
from tests.support.study_runner import StudyRunner
from tests.support.training_statuses import resolve_due_reasons, resolve_statuses

pytestmark = pytest.mark.slow

FULL, LORA, CHILD = "full.a.all.seed0", "lora.a.all.seed0", "lora.a.all.then.b.all.seed0"
RUNS = (FULL, LORA, CHILD)
PATHS = StudyPaths("s")
TARGETS = [str(PATHS.get_run_record_path(run)) for run in RUNS]


def create_study(directory, model):
    study = Study(directory, model)
    study.settings["experiments"] = {
        "transfer": {"languages": "a"},
        "sequence": {"order": ["a", "b"], "methods": "lora"},
    }
    save_config(study)
    return study


def save_config(study):
    (study.directory / "study.yaml").write_text(yaml.safe_dump(study.settings, sort_keys=False))


def list_stored_runs():
    return {path.parent.name: RunRecord.load(path).name for path in STORE_DIRECTORY.glob("*/run.json")}


def run_stages():
    """Run every job that the runs need, in this process, and return the names of the runs that were trained."""
    previous_runs, runner = list_stored_runs(), StudyRunner(Path.cwd())
    for run in runner.plan.runs:
        runner.build_output(PATHS.get_run_record_path(run))
    return {name for key, name in list_stored_runs().items() if key not in previous_runs}


def build_train_params():
    builder = JobSpecBuilder(Plan.load(["study.yaml"]))
    return {run: builder.build_train_job(run).params_json for run in RUNS}


def keep_runs():
    result = CliRunner().invoke(app, ["keep", "study.yaml"], catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def raise_version(monkeypatch, component):
    monkeypatch.setitem(ALGORITHM_VERSIONS, component, ALGORITHM_VERSIONS[component] + 1)


@pytest.fixture(scope="module")
def finished_study(tmp_path_factory, random_whisper):
    study = create_study(tmp_path_factory.mktemp("finished"), random_whisper)
    with chdir(study.directory):
        assert resolve_due_reasons() == dict.fromkeys(RUNS, DueReason.NEW)
        assert run_stages() == set(RUNS)
    return study


@pytest.fixture
def study(finished_study):
    """A copy of the finished study in the working directory. So every test also shows that a move trains nothing."""
    study = deepcopy(finished_study)
    study.directory = shutil.copytree(finished_study.directory, Path.cwd(), dirs_exist_ok=True)
    return study


def replace_text(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def get_corpus_directory(study, language):
    return study.directory / study.settings["languages"][language]["path"]


def set_value(*keys, value):
    def change(study):
        section = study.settings
        for key in keys[:-1]:
            section = section.setdefault(key, {})
        section[keys[-1]] = value

    return change


def correct_transcript(language, split):
    def change(study):
        row = next(row for row in read_csv_rows(PATHS.get_split_csv_path(language)) if row["split"] == split)
        transcript_path = (get_corpus_directory(study, language) / row["recording"]).with_suffix(".eaf")
        replace_text(transcript_path, row["text"], "corrected text")

    return change


def reorder_keys(study):
    study.settings = dict(reversed(study.settings.items()))
    study.settings["training"] = dict(reversed(study.settings["training"].items()))


def touch_corpus(study):
    for path in get_corpus_directory(study, "a").iterdir():
        os.utime(path)


def copy_corpus(study):
    shutil.copytree(get_corpus_directory(study, "b"), "copied", copy_function=shutil.copyfile)
    study.settings["languages"]["b"]["path"] = "copied"


def copy_model(study):
    study.settings["model"] = shutil.copytree(study.settings["model"], "copied")


def edit_model(study):
    copy_model(study)
    config_path = Path("copied/config.json")
    config_path.write_text(config_path.read_text() + "\n")


def add_untranscribed_recording(study):
    write_wav(get_corpus_directory(study, "b") / "new.wav")


def add_recording(study):
    write_item(get_corpus_directory(study, "b"), "added")


def replace_recording(study):
    write_wav(get_corpus_directory(study, "b") / "eo0.wav", samples=generate_noise(13))


def delete_store(study):
    shutil.rmtree(STORE_DIRECTORY)


CHANGES = {
    "reorder_keys": (reorder_keys, {}),
    "write_out_default": (set_value("training", "weight_decay", value=0), {}),
    "change_cluster_account": (set_value("cluster", "account", value="other"), {}),
    "touch_corpus": (touch_corpus, {}),
    "copy_corpus": (copy_corpus, {}),
    "copy_model": (copy_model, {}),
    "correct_test_transcript": (correct_transcript("a", "test"), {}),
    "add_untranscribed_recording": (add_untranscribed_recording, {}),
    "delete_store": (delete_store, {}),
    "correct_training_transcript": (correct_transcript("b", "train"), {CHILD: DueReason.DATA_CHANGED}),
    "add_recording": (add_recording, {CHILD: DueReason.DATA_CHANGED}),
    "replace_recording": (replace_recording, {CHILD: DueReason.DATA_CHANGED}),
    "correct_parent_validation_transcript": (
        correct_transcript("a", "validation"),
        {FULL: DueReason.DATA_CHANGED, LORA: DueReason.DATA_CHANGED, CHILD: DueReason.PARENT_CHANGED},
    ),
    "change_method_option": (
        set_value("methods", "lora", "rank", value=3),
        dict.fromkeys([LORA, CHILD], DueReason.SETTINGS_CHANGED),
    ),
    "change_method_training": (
        set_value("methods", "full", "training", value={"noise": 0.1}),
        {FULL: DueReason.SETTINGS_CHANGED},
    ),
    "change_base_method": (
        set_value("methods", "lora", "base", value="dora"),
        dict.fromkeys([LORA, CHILD], DueReason.METHOD_CHANGED),
    ),
    "edit_model": (edit_model, dict.fromkeys(RUNS, DueReason.MODEL_CHANGED)),
}


@pytest.mark.parametrize(("change", "expected_reasons"), CHANGES.values(), ids=CHANGES)
def test_change_trains_exactly_the_runs_that_depend_on_it(study, change, expected_reasons):
    previous_params = build_train_params()
    change(study)
    save_config(study)
    assert resolve_due_reasons() == expected_reasons
    params = build_train_params()
    assert all(params[run] != previous_params[run] for run in expected_reasons), "Snakemake would not rerun the job"
    assert "Kept 0 of" in keep_runs()
    assert run_stages() == set(expected_reasons)
    assert resolve_due_reasons() == {}


def test_undoing_a_setting_change_links_the_earlier_runs(study):
    previous_record = PATHS.get_run_record_path(CHILD).read_bytes()
    study.settings["methods"]["lora"]["rank"] = 3
    save_config(study)
    assert resolve_statuses()[LORA].changed == ("alpha", "rank")
    assert run_stages() == {LORA, CHILD}
    study.settings["methods"]["lora"]["rank"] = 2
    save_config(study)
    assert resolve_due_reasons() == {}
    assert run_stages() == set()
    assert PATHS.get_run_record_path(CHILD).read_bytes() == previous_record


def test_removing_an_added_recording_links_the_earlier_run(study):
    add_recording(study)
    assert run_stages() == {CHILD}
    (get_corpus_directory(study, "b") / "added.wav").unlink()
    assert resolve_due_reasons() == {}
    assert run_stages() == set()


@pytest.mark.parametrize(
    ("component", "expected_runs"),
    [("trainer", RUNS), ("method.full", [FULL]), ("method.lora", [LORA, CHILD]), ("family.lstm", [])],
)
def test_raised_version_retrains_exactly_the_affected_runs_and_is_named(study, monkeypatch, component, expected_runs):
    raise_version(monkeypatch, component)
    due_statuses = {name: status for name, status in resolve_statuses().items() if status.reason}
    assert set(due_statuses) == set(expected_runs)
    for status in due_statuses.values():
        assert (status.reason, status.changed) == (DueReason.ALGORITHM_CHANGED, (component,))
        assert component in status.format_reason() and "storian store keep" in status.format_reason()
    assert run_stages() == set(expected_runs)
    for run in expected_runs:
        record = RunRecord.load(PATHS.get_run_record_path(run))
        assert record.algorithm_versions[component] == ALGORITHM_VERSIONS[component]


def test_keep_retains_the_runs_through_successive_raised_versions(study, monkeypatch):
    previous_records = [Path(target).read_bytes() for target in TARGETS]
    for component, kept_count in (("trainer", 3), ("method.lora", 2)):
        raise_version(monkeypatch, component)
        assert len(resolve_due_reasons()) == kept_count
        assert f"Kept {kept_count} of the study's 3 runs" in keep_runs()
        assert resolve_due_reasons() == {}
        assert run_stages() == set()
        assert [Path(target).read_bytes() for target in TARGETS] == previous_records


def test_keep_does_not_retain_a_run_whose_parent_has_other_data(study, monkeypatch):
    raise_version(monkeypatch, "trainer")
    correct_transcript("a", "train")(study)
    assert "Kept 0 of" in keep_runs()
    assert resolve_due_reasons()[CHILD] == DueReason.PARENT_CHANGED


def test_run_with_a_checkpoint_is_reported_as_interrupted(study):
    study.settings["methods"]["full"] = {"training": {"noise": 0.1}}
    save_config(study)
    get_checkpoint_path(resolve_statuses()[FULL].key).touch()
    assert resolve_due_reasons() == {FULL: DueReason.INTERRUPTED}


def test_run_directory_lists_its_training_subset(study):
    rows = read_csv_rows(PATHS.get_split_csv_path("b"))
    training_ids = (PATHS.get_run_directory(CHILD) / "training_ids.txt").read_text("utf-8").splitlines()
    assert sorted(training_ids) == sorted(row["id"] for row in rows if row["split"] == "train")


def test_source_edit_retrains_nothing_until_a_version_is_raised(study, tmp_path):
    source_directory = tmp_path / "src"
    for name in ("src", "workflow", "profiles", "envs"):
        shutil.copytree(REPOSITORY_ROOT / name, tmp_path / name)
    shutil.copy(REPOSITORY_ROOT / "Snakefile", tmp_path)
    study.environment = {"PYTHONPATH": str(source_directory)}
    study.run(*TARGETS, entry_point="storian")

    trainer_path = source_directory / "storian/training/trainer.py"
    replace_text(trainer_path, "self", "this")
    trainer_path.write_text(f"# A comment.\n{trainer_path.read_text('utf-8')}", "utf-8")
    result = study.run(*TARGETS, entry_point="storian")
    assert (result.trained_runs, result.due_reasons) == ([], {})
    assert result.get_jobs("ingest_corpus") == []

    with (source_directory / "storian/config/algorithm_versions.py").open("a") as file:
        file.write('ALGORITHM_VERSIONS["method.full"] += 1\n')
    result = study.run(*TARGETS, entry_point="storian")
    assert (result.trained_runs, result.due_reasons) == ([FULL], {FULL: DueReason.ALGORITHM_CHANGED})


def test_setting_change_is_detected_without_snakemake_metadata(study):
    study.run(*TARGETS, entry_point="storian")
    with Path("study.yaml").open("a") as file:
        file.write("# A comment.\n")
    assert study.run_command([BIN_DIRECTORY / "storian", "run", "study.yaml", *TARGETS]).jobs == {}

    shutil.rmtree(".snakemake")
    study.settings["methods"]["full"] = {"training": {"noise": 0.1}}
    result = study.run(*TARGETS, entry_point="storian")
    assert (result.trained_runs, result.due_reasons) == ([FULL], {FULL: DueReason.SETTINGS_CHANGED})
    assert "1 training is due, taking about" in result.output and "because noise changed" in result.output


def test_dry_run_reports_new_runs_and_trains_nothing(study):
    result = study.run("-n", entry_point="storian", seeds=[0, 1])
    assert result.due_reasons == {run.replace("seed0", "seed1"): DueReason.NEW for run in RUNS}
    assert result.trained_runs == []


def test_prune_deletes_only_what_no_study_uses(study):
    study.settings["experiments"] = {"transfer": {"languages": "a", "methods": "lora"}}
    study.run(TARGETS[1], entry_point="storian")
    (lora_line,) = (line for line in study.run_storian("store", "list").splitlines() if f" {LORA}," in line)
    assert lora_line.endswith("used by s")
    assert "add --yes" in study.run_storian("store", "prune", expect_success=False)
    assert sorted(list_stored_runs().values()) == sorted(RUNS)

    assert FULL in study.run_storian("store", "prune", "--yes")
    assert "unused" not in study.run_storian("store", "list")
    assert [path.name for path in PATHS.runs_directory.iterdir()] == list(list_stored_runs().values()) == [LORA]
    result = study.run(TARGETS[1], "--forceall", entry_point="storian")
    assert (result.get_jobs("train_run"), result.trained_runs) == ([LORA], [])
