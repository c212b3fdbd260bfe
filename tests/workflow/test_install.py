import re
import runpy
import subprocess
import sys
import tomllib

import pytest
import yaml

from tests.support.studies import REPOSITORY_ROOT, Study, read_csv_rows

ENVS_DIRECTORY = REPOSITORY_ROOT / "envs"


def get_package_name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_conda_environment_is_current_and_has_every_dependency():
    conda_yaml = (ENVS_DIRECTORY / "jobs.yaml").read_text()
    generator = runpy.run_path(ENVS_DIRECTORY / "generate_jobs_yaml.py")
    assert conda_yaml == generator["render_jobs_yaml"](), "run `python envs/generate_jobs_yaml.py`"
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    required = set(map(get_package_name, [*project["dependencies"], *extras["japanese"], *extras["lm"]]))
    pinned = set(map(get_package_name, yaml.safe_load(conda_yaml)["dependencies"][-1]["pip"]))
    assert required - pinned == {"snakemake-executor-plugin-slurm"}


@pytest.fixture(scope="module")
def bin_directory(tmp_path_factory):
    """The `bin` directory of a new virtual environment that has only the wheel and its dependencies."""
    directory, pip = tmp_path_factory.mktemp("installed"), [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", directory, REPOSITORY_ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", directory / "venv"], check=True)
    options = ["--quiet", "--no-compile", "--constraint", ENVS_DIRECTORY / "requirements.txt"]
    subprocess.run([directory / "venv/bin/pip", "install", *options, *directory.glob("*.whl")], check=True)
    return directory / "venv" / "bin"


@pytest.mark.slow
def test_wheel_runs_a_study_offline_from_the_cached_model(bin_directory, tmp_path, whisper_tiny):
    study = Study(tmp_path, "openai/whisper-tiny")
    study.environment = {"HF_HUB_OFFLINE": "1", "PYTHONPATH": ""}

    def run_installed(expect_success=True, **overrides):
        _, *arguments = study.build_command(entry_point="storian", **overrides)
        return study.run_command([bin_directory / "storian", *arguments], expect_success)

    run_installed(experiments={"transfer": {"methods": "lora", "languages": "a"}})
    assert [row["run"] for row in study.read_scores()] == ["base", "lora.a.all.seed0"]
    assert (study.results_directory / "report.html").is_file()
    languages = {"a": {"path": "field notes/b", "normaliser": "hiragana"}}
    assert "storian[japanese]" in run_installed(expect_success=False, languages=languages, experiments={}).output


@pytest.mark.slow
@pytest.mark.skipif(not (REPOSITORY_ROOT / ".git").exists(), reason="needs a git checkout")
def test_installation_from_committed_files_includes_the_demo(bin_directory, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    # Into a directory of its own, so that the environment keeps the wheel.
    options = ["--quiet", "--no-deps", "--target", tmp_path / "packages"]
    # Not a git+file URL: pip's partial clone of a shallow checkout makes git spawn fetches without bound.
    subprocess.run(
        ["git", "archive", "--output", archive := tmp_path / "storian.zip", "HEAD"], cwd=REPOSITORY_ROOT, check=True
    )
    subprocess.run([bin_directory / "pip", "install", *options, archive], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))
    (directory := tmp_path / "demo").mkdir()
    for arguments in (["init", "--demo"], ["run", "study.yaml", "results/demo/tables/corpus.csv"]):
        subprocess.run([bin_directory / "storian", *arguments], cwd=directory, check=True)
    assert read_csv_rows(directory / "results/demo/tables/corpus.csv")[0]["utterances"] == "200"
