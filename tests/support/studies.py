"""A study in a temporary directory, run through the command line."""

import copy
import csv
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.samples import write_synthetic_corpus

REPOSITORY_ROOT = Path(__file__).parents[2]
BIN_DIRECTORY = Path(sys.executable).parent
DEMO_CORPUS = REPOSITORY_ROOT / "demo" / "archive" / "SYN1"
# The files that show what a command did.
JOB_LOGS = "results/*/logs/*/**/*.log"
WEIGHT_FILES = "results/**/*model.safetensors"
DUE_RUN_REPORTS = ".snakemake/storian/*.due.json"


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def get_run_target(run_name):
    return f"results/s/runs/{run_name}/run.json"


def get_hypotheses_target(run_name, language):
    return f"results/s/hypotheses/{run_name}/{language}.csv"


@dataclass
class CommandResult:
    output: str  # standard output and standard error
    jobs: dict[str, list[str]]  # rule → its jobs that started, named as their log files are
    trained_runs: list[str]  # sorted; runs that were only linked or restored do not count
    due_reasons: dict[str, str]  # run → the DueReason that was reported

    def get_jobs(self, rule):
        assert any(f"rule {rule}:" in path.read_text("utf-8") for path in REPOSITORY_ROOT.glob("workflow/rules/*.smk"))
        return self.jobs.get(rule, [])


class Study:
    """By default, two synthetic languages of 20 utterances each, and `full` and `lora` for one epoch on both."""

    def __init__(self, directory, model):
        self.directory = directory
        self.environment = {}
        # With one thread, all jobs share one fork server, and OpenMP does not spin while another test has the cores.
        self.max_threads = 1
        write_synthetic_corpus(directory / "field notes" / "it's a", "aiukmt")
        write_synthetic_corpus(directory / "field notes" / "b", "eoŋpɯs")
        self.settings = {
            "name": "s",
            "languages": {"a": {"path": "field notes/it's a"}, "b": {"path": "field notes/b"}},
            "model": str(model),
            "training": {"epochs": 1, "batch_size": 8, "learning_rate": "1e-2"},
            "methods": {"lora": {"rank": 2}},
            "experiments": {"transfer": {"methods": ["full", "lora"], "hours": {"a": "all", "b": 0.002}}},
        }

    @property
    def results_directory(self):
        return self.directory / "results" / "s"

    def read_table(self, name):
        return read_csv_rows(self.results_directory / "tables" / f"{name}.csv")

    def read_scores(self):
        return read_csv_rows(self.results_directory / "scores.csv")

    def read_split(self, language):
        return read_csv_rows(self.results_directory / "splits" / f"{language}.csv")

    def read_hypotheses(self, run_name, language):
        return read_csv_rows(self.results_directory / "hypotheses" / run_name / f"{language}.csv")

    def read_run_record(self, run_name):
        return json.loads((self.results_directory / "runs" / run_name / "run.json").read_bytes())

    @contextmanager
    def modify_temporarily(self):
        """Yield a copy of this study for a test to modify, and restore the directory afterwards.

        The copy uses the same directory, because moving a corpus would make its jobs due.
        """
        backup_directory = shutil.copytree(self.directory, self.directory.with_name(f"{self.directory.name}-backup"))
        try:
            yield copy.deepcopy(self)
        finally:
            shutil.rmtree(self.directory)
            backup_directory.rename(self.directory)

    def build_command(self, *options, entry_point="snakemake", **overrides):
        """Write study.yaml, with `overrides` in place of top-level settings, and return the command that runs it."""
        (self.directory / "study.yaml").write_text(yaml.safe_dump(self.settings | overrides, sort_keys=False))
        command = [BIN_DIRECTORY / "storian", "run", "study.yaml"]
        if entry_point == "snakemake":
            command = [BIN_DIRECTORY / "snakemake", "--configfile", "study.yaml", "-s", REPOSITORY_ROOT / "Snakefile"]
        return [*command, *options, "--cores", "2", "--max-threads", str(self.max_threads)]

    def run(self, *options, entry_point="snakemake", expect_success=True, **overrides):
        return self.run_command(self.build_command(*options, entry_point=entry_point, **overrides), expect_success)

    def run_storian(self, *arguments, expect_success=True):
        return self.run_command([BIN_DIRECTORY / "storian", *arguments], expect_success).output

    def run_command(self, command, expect_success=True):
        """Run `command`, and derive what it did from the files that it wrote."""
        patterns = JOB_LOGS, WEIGHT_FILES, DUE_RUN_REPORTS
        previous_versions = {_get_file_version(path) for pattern in patterns for path in self.directory.glob(pattern)}
        process = subprocess.run(
            command,
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            cwd=self.directory,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (process.returncode == 0) == expect_success, process.stdout
        assert "Traceback" not in process.stdout, process.stdout
        log_paths, weight_paths, report_paths = (
            [path for path in self.directory.glob(pattern) if _get_file_version(path) not in previous_versions]
            for pattern in patterns
        )
        jobs = {}
        for path in log_paths:
            _, _, _, rule, *name_parts = path.relative_to(self.directory).with_suffix("").parts
            jobs.setdefault(rule, []).append("/".join(name_parts))
        entries = {path.parent for path in weight_paths if path.parents[1] == self.directory / "results" / "store"}
        trained_runs = sorted(json.loads((entry / "run.json").read_bytes())["run"] for entry in entries)
        due_reasons = {run: reason for path in report_paths for run, reason in json.loads(path.read_bytes()).items()}
        return CommandResult(
            process.stdout, {rule: sorted(names) for rule, names in jobs.items()}, trained_runs, due_reasons
        )


def _get_file_version(path):
    """A hard link or a restored copy has its source's version, so a new version means that the file was written."""
    return path.name, path.stat().st_mtime_ns
