"""`storian run`: start Snakemake on the bundled workflow."""

import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from storian.config.yaml_loader import read_config_file
from storian.errors import StorianError
from storian.utils.package_data import BUNDLE_DIRECTORY
from storian.workflow.study_lock import save_snapshot

DRY_RUN_OPTIONS = {"-n", "--dry-run", "--dryrun"}
STUDY_OVERRIDE_OPTIONS = ("--config", "-C", "--directory", "-d")
SLURM_PROFILE = BUNDLE_DIRECTORY / "workflow" / "profiles" / "slurm"


def run_study(config_path: Path, options: list[str], use_slurm: bool) -> int:
    """Run Snakemake with the user's `options` and targets, and return its exit status."""
    is_dry_run = bool(DRY_RUN_OPTIONS & set(options))
    if use_slurm and not is_dry_run and not shutil.which("sbatch"):
        raise StorianError("--slurm needs SLURM's sbatch, which is not on PATH. Run it on the cluster's login node.")
    # Snakemake reads only UTF-8, so it gets a JSON copy.
    snapshot_path = save_snapshot(read_config_file(config_path))
    executor_options = ["--profile", str(SLURM_PROFILE)] if use_slurm else ["--cores", "all"]
    # The user's options come last and take precedence. They may begin with a target, so the last default must be an
    # option that takes exactly one value.
    defaults = ["--configfile", str(snapshot_path), *executor_options, "--nolock"]
    defaults += ["--snakefile", str(BUNDLE_DIRECTORY / "Snakefile")]
    exit_status = _run_snakemake([*defaults, *options])
    if exit_status == 0 and is_dry_run and not any(option.startswith(STUDY_OVERRIDE_OPTIONS) for option in options):
        _report_dry_run(snapshot_path)
    return exit_status


def _run_snakemake(arguments: list[str]) -> int:
    # A shell script's `&` leaves SIGINT ignored. Snakemake would inherit that, and could not be interrupted.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([sys.executable, "-m", "snakemake", *arguments]) as snakemake:
        signal.signal(signal.SIGTERM, lambda *_: _interrupt_process_tree(snakemake.pid))
        while True:
            try:
                return snakemake.wait()
            except KeyboardInterrupt:
                continue  # Snakemake and its jobs also received SIGINT, and need time to write checkpoints


def _interrupt_process_tree(process_id: int) -> None:
    """Send SIGINT to a process and its descendants, as Ctrl-C would. On SIGTERM, Snakemake waits for its jobs."""
    with suppress(psutil.Error):
        for process in [root := psutil.Process(process_id), *root.children(recursive=True)]:
            with suppress(psutil.Error, ValueError):
                process.send_signal(signal.SIGINT)


def _report_dry_run(config_path: Path) -> None:
    # These modules are slow to import, and only a dry run needs them in this process.
    from storian.study.plan import Plan
    from storian.workflow.preflight import report_unused_keys
    from storian.workflow.startup import create_status_resolver, report_due_runs

    plan = Plan.load([config_path])
    report_unused_keys(plan)
    report_due_runs(create_status_resolver(plan), list(plan.training_runs.values()))
