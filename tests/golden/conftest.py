import shutil

import pytest
import torch
import yaml

from tests.golden.cases import ADDITIONAL_METHODS, ADDITIONAL_SEQUENCE_METHODS, ADDITIONAL_TRANSFER_METHODS
from tests.support.release_study import extract_release_study
from tests.support.study_runner import StudyRunner


@pytest.fixture(autouse=True)
def use_one_cpu_thread_in_fp32(monkeypatch):
    monkeypatch.setenv("STORIAN_DEVICE", "cpu")
    # Pseudo-labelling and the router always use the precision `auto`.
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture(scope="session")
def release_directory(tmp_path_factory):
    """The study as release 0.3.0 left it. Tests only read it."""
    return extract_release_study(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def retrained_study(release_directory, tmp_path_factory):
    """The release's inputs without its results, and with a few more methods."""
    directory = tmp_path_factory.mktemp("retrained") / "study"
    shutil.copytree(release_directory, directory, ignore=shutil.ignore_patterns("results", ".snakemake"))
    config = yaml.safe_load((directory / "study.yaml").read_bytes())
    config["methods"] |= ADDITIONAL_METHODS
    config["experiments"]["transfer"]["methods"] += ADDITIONAL_TRANSFER_METHODS
    config["experiments"]["sequence"]["methods"] += ADDITIONAL_SEQUENCE_METHODS
    (directory / "study.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return StudyRunner(directory)


@pytest.fixture(scope="session")
def redecoded_study(tmp_path_factory):
    """The release's trained runs, without the hypotheses and hidden states that it cached."""
    directory = extract_release_study(tmp_path_factory.mktemp("redecoded"))
    for cache_name in ("decoded", "states"):
        shutil.rmtree(directory / "results/store" / cache_name)
    study = StudyRunner(directory)
    study.built_paths.update(map(study.paths.get_run_record_path, study.plan.runs))
    return study
