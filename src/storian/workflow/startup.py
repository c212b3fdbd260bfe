"""What the Snakefile calls: load the plan, and prepare the study between building the DAG and the first job."""

import os
import shutil
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

from storian.config.run_spec import RunSpec
from storian.config.study_config import StudyConfig
from storian.config.validation import validate_config
from storian.config.yaml_loader import load_config_files
from storian.store.cache import restore_run
from storian.study.input_digests import InputDigests
from storian.study.plan import Plan
from storian.utils.atomic_files import read_json, write_json
from storian.utils.logging import logger
from storian.utils.process import configure_child_allocator
from storian.workflow.fork_server import enable_forking
from storian.workflow.preflight import check_replay_audio, check_study, load_split_corpus, load_split_history
from storian.workflow.snakemake_adapter import SnakemakeAdapter
from storian.workflow.stages.ingest import PARSED_DIRECTORY_NAME
from storian.workflow.study_lock import STATE_DIRECTORY, acquire_study_lock, invalidate_untracked_results, save_snapshot
from storian.workflow.training_status import TrainingStatusResolver, read_last_trained, store_has_runs

DEFAULT_CONFIG_PATH = Path("config.yaml")
SNAPSHOT_VARIABLE = "STORIAN_PLAN_SNAPSHOT"


def load_plan(snakemake: SnakemakeAdapter) -> Plan:
    """Build the study's plan. A cluster job parses the workflow again, and gets it from the main process's snapshot.

    The job therefore ignores edits made while it was queued, and does not list the archives.
    """
    configure_child_allocator()
    if snakemake.is_job_process and SNAPSHOT_VARIABLE in os.environ:
        snapshot = read_json(Path(os.environ[SNAPSHOT_VARIABLE]))
        return Plan(validate_config(StudyConfig, snapshot["settings"]), InputDigests(**snapshot["input_digests"]))
    settings = load_config_files(snakemake.config_paths or [DEFAULT_CONFIG_PATH], snakemake.config_overrides)
    plan = Plan(validate_config(StudyConfig, settings))
    os.environ[SNAPSHOT_VARIABLE] = str(
        save_snapshot({"settings": settings, "input_digests": asdict(plan.input_digests)})
    )
    if not snakemake.is_job_process:
        invalidate_untracked_results(plan.paths)
    return plan


def start_study(plan: Plan, snakemake: SnakemakeAdapter) -> None:
    """Lock the study, check its inputs, report the runs that are due, and record what it uses in the store."""
    acquire_study_lock(plan.paths)
    snakemake.disable_default_rate_limit()
    if snakemake.get_local_cores() is not None and not snakemake.uses_software_deployment:
        enable_forking()
    restore_runs(plan)
    _import_existing_splits(plan)
    shutil.rmtree(plan.paths.work_directory / PARSED_DIRECTORY_NAME, ignore_errors=True)

    due_jobs = snakemake.list_due_jobs()
    run_names = (job.run_name for job in due_jobs if job.rule == "train_run")
    runs = [plan.training_runs[name] for name in run_names if name in plan.training_runs]
    # A run's key depends on its audio, so looking it up decodes that. The ingest job reuses the decoded audio.
    stages = [stage for run in runs for stage in run.lineage] if store_has_runs() else []
    key_languages = {name for stage in stages for name in (stage.language, *stage.recipe.training.extend_vocabulary)}
    get_corpus = cache(lambda name: load_split_corpus(plan, name, decoded=name in key_languages, save_parsed=True))
    resolver, due_rules = TrainingStatusResolver(plan, get_corpus), {job.rule for job in due_jobs}
    check_study(plan, get_corpus, due_rules)
    check_replay_audio(plan, resolver.get_replay_selection, due_rules)
    report_due_runs(resolver, runs)

    write_json(plan.paths.last_trained_path, read_last_trained(plan))
    usage = {
        "corpora": list(plan.config.corpora),
        "runs": list(plan.runs),
        "evaluations": list(plan.evaluations),
        "experiments": list(plan.experiments),
        "due": {run.name: resolver.get_status(run).key for run in runs},
    }
    write_json(plan.paths.usage_path, usage)


def report_due_runs(resolver: TrainingStatusResolver, runs: list[RunSpec]) -> None:
    """Log which of `runs` must be trained and why, and write the same as JSON, outside the results."""
    for line in resolver.format_summary(runs):
        logger.info("%s", line)
    due_runs = {status.run.name: status.reason for status in map(resolver.get_status, runs) if status.reason}
    write_json(STATE_DIRECTORY / f"{resolver.plan.paths.study_name}.due.json", due_runs)


def create_status_resolver(plan: Plan) -> TrainingStatusResolver:
    """Return a resolver for use outside Snakemake. It decodes changed corpora as needed."""
    restore_runs(plan)
    return TrainingStatusResolver(plan, partial(load_split_corpus, plan, decoded=True))


def restore_runs(plan: Plan) -> None:
    """Put the study's finished runs into the store if it lacks them."""
    for record_path in plan.paths.list_run_record_paths():
        if record_path.parent.name in plan.training_runs:
            restore_run(record_path.parent)


def _import_existing_splits(plan: Plan) -> None:
    """Save a split that exists only in the split job's outputs, which Snakemake deletes before it reruns that job."""
    for name in plan.config.languages:
        history = None if plan.paths.get_split_history_path(name).is_file() else load_split_history(plan, name)
        if history and history.saved_splits:
            history.save(history.saved_splits)
