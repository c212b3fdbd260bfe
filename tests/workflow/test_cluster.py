import os
import shutil

import pytest

from tests.support.studies import REPOSITORY_ROOT, Study, get_hypotheses_target

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not shutil.which("slurmctld") or os.geteuid(), reason="needs root and SLURM (docs/development.md)"
    ),
]

RUN_NAME = "lora.a.all.seed0"
EPOCHS, STEPS_PER_EPOCH = 40, 4
# Start the study, wait for the first checkpoint, edit the config, cancel the training job, and save SLURM's job list.
CANCEL_DURING_TRAINING = """
"$@" &
until compgen -G 'results/store/unfinished/*.checkpoint' >/dev/null; do kill -0 $! || exit 1; sleep 0.1; done
job_id=$(squeue --noheader --partition=gpu --format='%i %k' | grep train_run | cut -d' ' -f1)
sed -i 's/rank: 2/rank: 5/' study.yaml
scancel "$job_id"
wait $! && scontrol --oneliner show job > slurm-jobs.txt
"""


def test_slurm_matches_local_results_after_a_cancellation_and_a_config_edit(tmp_path, random_whisper, monkeypatch):
    monkeypatch.setenv("STORIAN_DEVICE", "cpu")  # the test cluster's GPUs are placeholders
    local_study, slurm_study = Study(tmp_path / "local", random_whisper), Study(tmp_path / "slurm", random_whisper)
    overrides = {
        "languages": {"a": local_study.settings["languages"]["a"]},
        "training": local_study.settings["training"] | {"epochs": EPOCHS, "patience": EPOCHS, "batch_size": 4},
        "experiments": {"transfer": {"methods": "lora"}},
        "cluster": {"account": "linguistics", "partition": "cpu", "gpu_partition": "gpu", "cpus": 1},
    }
    target = get_hypotheses_target(RUN_NAME, "a")
    local_study.run(target, **overrides)
    # Not through `storian run`, whose snapshot of the config would hide a job that read the edited file.
    options = [
        "--profile",
        REPOSITORY_ROOT / "workflow/profiles/slurm",
        "--slurm-init-seconds-before-status-checks",
        "2",
    ]
    command = slurm_study.build_command(target, *options, **overrides)
    result = slurm_study.run_command(
        [REPOSITORY_ROOT / ".ci" / "with-slurm", "timeout", "600", "bash", "-c", CANCEL_DURING_TRAINING, "-", *command]
    )

    for name in (f"work/scores/{RUN_NAME}/a.json", f"runs/{RUN_NAME}/adapter_model.safetensors"):
        assert (slurm_study.results_directory / name).read_bytes() == (
            local_study.results_directory / name
        ).read_bytes()
    (resumed_at_step,) = slurm_study.read_run_record(RUN_NAME)["resumed_at_steps"]
    assert STEPS_PER_EPOCH <= resumed_at_step < EPOCHS * STEPS_PER_EPOCH

    lines = (slurm_study.directory / "slurm-jobs.txt").read_text().splitlines()
    slurm_jobs = [dict(field.split("=", 1) for field in line.split() if "=" in field) for line in lines]
    assert [(job["Comment"].partition("_wildcards")[0], job["Partition"]) for job in slurm_jobs] == [
        ("rule_ingest_corpus", "cpu"),
        ("rule_train_run", "gpu"),
        ("rule_train_run", "gpu"),
        ("rule_decode_test_set", "gpu"),
    ]
    assert result.get_jobs("fetch_model")  # it ran, but not through SLURM
    assert {job["Account"] for job in slurm_jobs} == {"linguistics"}
    assert ["gpu:1" in line for line in lines] == [False, True, True, True]
    first_attempt, second_attempt = ((job["MinMemoryNode"], job["TimeLimit"]) for job in slurm_jobs[1:3])
    assert (first_attempt, second_attempt) == (("6000M", "00:21:00"), ("9000M", "00:41:00"))
