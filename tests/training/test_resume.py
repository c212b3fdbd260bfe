"""An interrupted run resumes, and ends with the same weights as an uninterrupted one."""

import os
import resource
import shutil
import signal
import subprocess
from itertools import count

import pytest
import torch

from storian.store.cache import UNFINISHED_DIRECTORY
from storian.training import checkpoint, validation
from storian.training.train_step import TrainStep
from storian.utils.signals import Interrupted, handle_signals
from tests.support.studies import Study
from tests.support.study_runner import StudyRunner, read_json_file

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(torch.cuda.is_available(), reason="GPU reductions are not bit-reproducible"),
]

LORA_RUN = "lora.a.all.seed0"
LORA_RECORD_PATH = f"results/s/runs/{LORA_RUN}/run.json"


class SimulatedKill(BaseException):
    """Like SIGKILL, it does not let the trainer save a checkpoint."""


@pytest.fixture
def create_runner(random_whisper, random_encoder_factory):
    """Return a function that writes a study of one method, with 3 epochs of 4 steps, and returns its runner."""

    def create_study_runner(directory, method, **training_settings):
        study, base_method = Study(directory, random_whisper), method.split("+")[0]
        options = {"training": {"epochs": 3, "batch_size": 4, "learning_rate": 1e-2} | training_settings}
        options |= {"rank": 2} if "lora" in method else {}
        options |= {"model": str(random_encoder_factory())} if method == "hubert" else {}
        experiments = {"transfer": {"languages": "a", "methods": method}}
        if method == "o-lora":
            experiments = {"sequence": {"order": ["b", "a"], "methods": method}}
        study.build_command(methods={base_method: options}, experiments=experiments)
        return StudyRunner(directory)

    return create_study_runner


def read_training_outputs(record_path):
    record = read_json_file(record_path)
    return next(record_path.parent.glob("*model.safetensors")).read_bytes(), record["curves"], record["best_epoch"]


def send_sigterm_twice():
    for _ in range(2):
        signal.raise_signal(signal.SIGTERM)


def simulate_kill():
    raise SimulatedKill


def interrupt_training(runner, record_path, owner, function_name, call_number, interrupt):
    """Train until call `call_number` of `owner.function_name` has returned, then call `interrupt`."""
    runner.build_inputs(record_path)
    original_function, call_numbers = getattr(owner, function_name), count(1)

    def call_and_interrupt(*arguments):
        result = original_function(*arguments)
        if next(call_numbers) == call_number:
            interrupt()
        return result

    with pytest.MonkeyPatch.context() as patch, pytest.raises((Interrupted, SimulatedKill)), handle_signals():
        patch.setattr(owner, function_name, call_and_interrupt)
        runner.build_output(record_path)


@pytest.mark.parametrize("method", ["full", "lora", "o-lora", "hubert", "lstm", "recommended+distill+average"])
def test_run_interrupted_at_each_phase_equals_uninterrupted_run(create_runner, tmp_path, monkeypatch, method):
    baseline_runner, runner = (create_runner(tmp_path / name, method) for name in ("baseline", "interrupted"))
    run_name = "o-lora.b.all.then.a.all.seed0" if method == "o-lora" else f"{method}.a.all.seed0"
    record_path = runner.paths.get_run_record_path(run_name)
    expected = read_training_outputs(baseline_runner.build_output(record_path))

    monkeypatch.setattr(checkpoint, "MAX_CHECKPOINT_TIME_FRACTION", 1e9)  # save after every epoch
    interruptions = [
        (TrainStep, "compute_gradients", 2, send_sigterm_twice),  # before the gradients are applied
        (TrainStep, "apply_gradients", 1, send_sigterm_twice),  # before the step is counted
        (validation, "compute_validation_metrics", 1, send_sigterm_twice),
        (TrainStep, "apply_gradients", 3, simulate_kill),  # loses the steps after the first epoch
        (torch, "save", 1, simulate_kill),  # before the checkpoint is renamed
        (TrainStep, "load_parameters", 2, simulate_kill),  # after training, before the run is stored
    ]
    for interruption in interruptions:
        interrupt_training(runner, record_path, *interruption)
    output_path = runner.build_output(record_path)

    assert read_training_outputs(output_path) == expected
    assert read_json_file(output_path)["resumed_at_steps"] == [1, 2, 4, 4, 12]
    assert not list((runner.directory / UNFINISHED_DIRECTORY).iterdir())
    assert all(path.is_file() and "checkpoint" not in path.name for path in output_path.parent.iterdir())


def test_checkpoint_is_resumed_only_by_a_run_with_the_same_settings(create_runner, tmp_path):
    runner = create_runner(tmp_path, "lora")
    record_path = runner.paths.get_run_record_path(LORA_RUN)
    interrupt_training(runner, record_path, TrainStep, "apply_gradients", 2, send_sigterm_twice)
    changed_runner = create_runner(tmp_path, "lora", noise=0.4)
    assert read_json_file(changed_runner.build_output(record_path))["resumed_at_steps"] == []
    assert read_json_file(runner.build_output(record_path))["resumed_at_steps"] == [2]


@pytest.fixture
def study(tmp_path, random_whisper):
    study = Study(tmp_path, random_whisper)
    study.settings["experiments"] = {"transfer": {"languages": "a", "methods": "lora"}}
    return study


def ignore_sigint():
    """A shell does this for a command that it starts in the background."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def test_same_command_resumes_after_sigint_sigkill_and_sigterm(study):
    study.settings["training"] |= {"epochs": 40, "patience": 40, "batch_size": 4}
    study.run(LORA_RECORD_PATH)
    weights_path = (study.directory / LORA_RECORD_PATH).with_name("adapter_model.safetensors")
    expected_weights = weights_path.read_bytes()
    for name in ("results", ".snakemake"):
        shutil.rmtree(study.directory / name)

    command = [*study.build_command(LORA_RECORD_PATH, entry_point="storian"), "--keep-going"]
    options = {"stderr": subprocess.PIPE, "text": True, "process_group": 0, "preexec_fn": ignore_sigint}
    signals = [(signal.SIGINT, os.killpg), (signal.SIGKILL, os.killpg), (signal.SIGTERM, os.kill)]
    for signal_number, send_signal in signals:
        with subprocess.Popen(command, cwd=study.directory, **options) as process:
            epoch_lines = (line for line in process.stderr if ": epoch " in line)
            next(epoch_lines), next(epoch_lines)
            send_signal(process.pid, signal_number)
            remaining_output = process.stderr.read()
        assert process.returncode and "Traceback" not in remaining_output, remaining_output
        is_catchable = signal_number != signal.SIGKILL
        assert ("Terminating processes on user request" in remaining_output) == is_catchable
        assert ("checkpoint saved at step" in remaining_output) == is_catchable

    result = study.run(LORA_RECORD_PATH, entry_point="storian")
    assert "interrupted" in result.due_reasons[LORA_RUN]
    assert weights_path.read_bytes() == expected_weights
    assert len(study.read_run_record(LORA_RUN)["resumed_at_steps"]) >= 2


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))


def test_full_disk_is_reported_without_a_traceback_and_preserves_finished_runs(study):
    study.run(LORA_RECORD_PATH)
    finished_files = {path: path.read_bytes() for path in study.directory.glob("results/store/*/adapter_model.*")}
    command = study.build_command(
        LORA_RECORD_PATH.replace("lora", "full"), experiments={"transfer": {"languages": "a"}}
    )
    process = subprocess.run(command, cwd=study.directory, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert "quota" in process.stderr and "Traceback" not in process.stderr, process.stderr
    assert finished_files and all(path.read_bytes() == content for path, content in finished_files.items())
    assert len(list(study.directory.glob("results/store/*/run.json"))) == 1
