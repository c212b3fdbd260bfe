import json
import os
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from harness import BenchmarkRow, format_table
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from training_benchmark import LANGUAGE_TOKEN, LORA_DEFAULTS, TRAINING_DEFAULTS

from storian.config.method_registry import LoraOptions
from storian.config.sections import TrainingConfig
from storian.config.study_config import DEFAULT_LANGUAGE_TOKEN
from tests.support.studies import DEMO_CORPUS

BENCHMARK_DIRECTORY = Path(__file__).parents[2] / "benchmarks"


def collect_dependencies(*names):
    dependencies, pending = set(), list(names)
    while pending:
        if (name := canonicalize_name(pending.pop())) not in dependencies:
            dependencies.add(name)
            requirements = map(Requirement, requires(name) or [])
            pending += [
                requirement.name
                for requirement in requirements
                if not requirement.marker or requirement.marker.evaluate({"extra": ""})
            ]
    return dependencies


def test_benchmark_defaults_equal_config_defaults():
    assert TrainingConfig().model_dump(include=set(TRAINING_DEFAULTS)) == TRAINING_DEFAULTS
    assert (LoraOptions().model_dump(), DEFAULT_LANGUAGE_TOKEN) == (LORA_DEFAULTS, LANGUAGE_TOKEN)


@pytest.mark.slow
def test_random_weights_benchmark_runs_offline_with_only_the_model_libraries():
    allowed = collect_dependencies("torch", "transformers", "peft", "accelerate") | {"storian"}
    allowed -= {"kernels", "pydantic"}  # only some releases of transformers bring these
    blocked_modules = [
        name for name, owners in packages_distributions().items() if not allowed & set(map(canonicalize_name, owners))
    ]
    assert {"pydantic", "pyarrow", "av", "jiwer"} <= set(blocked_modules)
    Path("sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({blocked_modules}))")
    program = "import run; run.WHISPER_SMALL.update(width=16, layers=1, heads=2, inner=32, vocab_size=300); run.main()"
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path.cwd()), str(BENCHMARK_DIRECTORY)]),
        "HF_HUB_OFFLINE": "1",
    }
    command = [sys.executable, "-c", program, "--random", "--steps", "2", "--batch-size", "2"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    rows = json.loads(Path("results/benchmark.json").read_text())["rows"]
    assert [row["job"].startswith("Train and validate") for row in rows] == [False, False, True, True]
    assert all(row["storian"]["flops"] > 0 for row in rows[:2])
    assert all(row["baseline"]["validation_seconds"] > 0 for row in rows[2:])
    assert all(row["job"] in process.stdout for row in rows)


@pytest.mark.slow
def test_study_benchmark_evaluates_both_sides_on_the_same_utterances(random_whisper):
    Path("study.json").write_text(json.dumps({"languages": {"a": str(DEMO_CORPUS)}}))
    options = ["--only", "study", "--model", random_whisper, "--utterances", "20"]  # it exits if the references differ
    process = subprocess.run(
        [sys.executable, BENCHMARK_DIRECTORY / "run.py", "study.json", *options], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    (row,) = json.loads(Path("results/benchmark.json").read_text())["rows"]
    for side in ("storian", "baseline"):
        assert row[side]["cer"] == row[side]["cers"]["full"] and row[side]["peak_gb"] > 0
    assert list(row["baseline"]["cers"]) == ["base", "full", "lora"] == sorted(row["storian"]["cers"])


def test_speedup_is_baseline_time_over_storian_time():
    row = BenchmarkRow("job", {"seconds": 2.0, "cer": 10.0}, {"seconds": 9.0, "cer": 11.0})
    assert format_table([row]).splitlines()[-1] == "| job | 2.0 / 9.0 | 4.5 |  | 10.0 / 11.0 |  |"
