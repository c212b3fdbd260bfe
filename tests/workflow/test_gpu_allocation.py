import os
import subprocess
import sys

import pytest

from tests.support.studies import Study, get_run_target

# Reserve a GPU for the host memory in argv[1], print the allocation, and hold it until a line is read.
JOB_PROGRAM = """
import os, sys
from storian.workflow.gpu_allocation import reserve_gpu
with reserve_gpu(int(sys.argv[1]), False):
    print(*map(os.environ.get, ["CUDA_VISIBLE_DEVICES", "STORIAN_GPU_SHARE", "STORIAN_DEVICE"]), flush=True)
    input()
"""


def test_jobs_share_a_gpu_only_while_its_memory_allows(tmp_path):
    (nvidia_smi := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 40000; echo 48000\n")
    nvidia_smi.chmod(0o755)
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "5,7", "TMPDIR": str(tmp_path), "PATH": str(tmp_path)}
    environment["STORIAN_JOBS_PER_GPU"] = "4"

    def start_job(memory_mb):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", JOB_PROGRAM, str(memory_mb)], env=environment, **pipes)

    jobs = []
    for memory_mb, expected in [(10000, "5 0.5"), (5000, "7 0.25"), (5000, "7 0.25"), (9000, "5 0.5")]:
        jobs.append(start_job(memory_mb))
        assert jobs[-1].stdout.readline() == f"{expected} cuda\n"
    large_job = start_job(90000)
    for job in jobs[1:3]:
        job.communicate("\n")
    assert large_job.communicate("\n")[0] == "7 1.0 cuda\n"
    for job in (jobs[0], jobs[3]):
        job.communicate("\n")


@pytest.mark.slow
def test_job_that_cannot_use_its_gpu_fails_before_training(tmp_path, random_whisper):
    study, target = Study(tmp_path, random_whisper), get_run_target("lora.a.all.seed0")
    study.environment["CUDA_VISIBLE_DEVICES"] = "99"
    result = study.run(target, expect_success=False)
    assert "STORIAN_DEVICE=cpu" in result.output
    assert result.trained_runs == [] and not (tmp_path / target).exists()
