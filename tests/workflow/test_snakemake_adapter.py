"""The contract between the adapter and the installed Snakemake. test_cluster.py covers a cluster executor."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SNAKEFILE = """
import json
from pathlib import Path
from storian.workflow.snakemake_adapter import SnakemakeAdapter

adapter = SnakemakeAdapter(workflow)

def record_values(name, **values):
    values |= {"is_job_process": adapter.is_job_process, "local_cores": adapter.get_local_cores()}
    Path(f"{name}.json").write_text(json.dumps(values))

def record_resources(wildcards):
    record_values("resources", uses_software_deployment=adapter.uses_software_deployment)
    return 1

onstart:
    limiter_before = workflow.scheduler.job_rate_limiter
    adapter.disable_default_rate_limit()
    record_values(
        "onstart",
        config_paths=[path.name for path in adapter.config_paths],
        config_overrides=adapter.config_overrides,
        due_jobs=sorted(adapter.list_due_jobs()),
        is_rate_limited=[limiter is not None for limiter in (limiter_before, workflow.scheduler.job_rate_limiter)],
    )

rule all:
    input: "due.txt", "finished.txt"

rule train:
    output: "{run}.txt"
    resources: mem_mb=record_resources
    run:
        record_values("job")
        Path(output[0]).touch()
"""


def run_snakemake(*options):
    Path("Snakefile").write_text(SNAKEFILE)
    Path("finished.txt").touch()
    result = subprocess.run([sys.executable, "-m", "snakemake", *options], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return {path.stem: json.loads(path.read_text()) for path in Path().glob("*.json")}


def test_adapter_reads_the_command_line_and_the_dag_and_disables_the_rate_limit():
    Path("study.yaml").write_text("name: from-file\nmodel: from-file\n")
    values = run_snakemake("--cores", "3", "--configfile", "study.yaml", "--config", "name=override")
    assert values["onstart"] == {
        "config_paths": ["study.yaml"],
        "config_overrides": {"name": "override"},
        "due_jobs": [["all", None], ["train", "due"]],
        "is_rate_limited": [True, False],
        "is_job_process": False,
        "local_cores": 3,
    }
    assert values["job"] == {"is_job_process": True, "local_cores": None}
    assert not values["resources"]["uses_software_deployment"]


def test_stricter_rate_limit_is_kept():
    values = run_snakemake("--cores", "1", "--max-jobs-per-timespan", "5/1s", "--force-use-threads")
    assert values["onstart"]["is_rate_limited"] == [True, True]


def test_adapter_detects_software_deployment():
    values = run_snakemake("-n", "--software-deployment-method", "env-modules")
    assert values["resources"]["uses_software_deployment"]
