"""Determines which trainings are due, for what reason, and how much disk space they need."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any

from rich import filesize

from storian.config.algorithm_versions import INITIAL_VERSION
from storian.config.model_families import MODEL_FAMILIES, NO_MODEL
from storian.config.run_spec import RunSpec
from storian.corpus.manifest import Corpus, UnlabeledAudio
from storian.corpus.unlabeled_audio import select_unlabeled_audio
from storian.errors import add_error_context, format_truncated_list
from storian.models.hub import describe_model, estimate_weight_bytes, find_cached_model
from storian.store.cache import (
    CHECKPOINT_SUFFIX,
    UNFINISHED_DIRECTORY,
    get_checkpoint_path,
    has_entry,
    write_key_alias,
)
from storian.store.paths import STORE_DIRECTORY
from storian.store.run_record import RUN_RECORD_FILE_NAME, RunInputs, RunRecord
from storian.study.plan import Plan
from storian.training.task import TrainingTask
from storian.training.task_builder import InitialWeights, build_task
from storian.utils.atomic_files import read_json
from storian.workflow.job_specs import JobSpecBuilder

ADAPTER_FRACTION_PER_RANK = 0.09 / 64  # an adapter's size, as a fraction of its base model's
# The current weights, the best weights and Adam's two moments; twice over while a new checkpoint replaces the last.
CHECKPOINT_WEIGHT_COPIES = 8


class DueReason(StrEnum):
    NEW = "new"
    INTERRUPTED = "interrupted"
    DATA_CHANGED = "data_changed"
    SETTINGS_CHANGED = "settings_changed"
    MODEL_CHANGED = "model_changed"
    METHOD_CHANGED = "method_changed"
    PARENT_CHANGED = "parent_changed"
    ALGORITHM_CHANGED = "algorithm_changed"  # and nothing else, so `storian store keep` can keep the run


REASON_MESSAGES = {
    DueReason.NEW: "new",
    DueReason.INTERRUPTED: "interrupted, and will resume",
    DueReason.DATA_CHANGED: "because the training or validation utterances changed",
    DueReason.SETTINGS_CHANGED: "because {changed} changed",
    DueReason.MODEL_CHANGED: "because the model changed",
    DueReason.METHOD_CHANGED: "because the method changed",
    DueReason.PARENT_CHANGED: "because the previous stage changed",
    DueReason.ALGORITHM_CHANGED: (
        "because only Storian's code changed{changed_in} (`storian store keep STUDY` keeps the finished ones)"
    ),
}


@dataclass(frozen=True)
class TrainingStatus:
    run: RunSpec
    key: str | None  # None if it was not computed because the run cannot be in the store
    reason: DueReason | None = None  # None if the run is finished
    changed: tuple[str, ...] = ()  # the settings or the algorithm versions that differ from the previous run's
    previous_key: str | None = None  # of the run that last finished under this name

    def format_reason(self) -> str:
        changed = ", ".join(self.changed)
        message = REASON_MESSAGES[self.reason] if self.reason else ""
        return message.format(changed=changed, changed_in=f", in the algorithm of {changed}" if changed else "")


def store_has_runs() -> bool:
    """Return whether the store holds any run, finished or interrupted."""
    return any(STORE_DIRECTORY.glob(f"*/{RUN_RECORD_FILE_NAME}")) or any(
        UNFINISHED_DIRECTORY.glob(f"*{CHECKPOINT_SUFFIX}")
    )


def read_last_trained(plan: Plan) -> dict[str, dict[str, Any]]:
    """Return the `RunInputs`, as JSON, with which each of the study's runs last finished.

    Snakemake deletes a run's record as soon as it restarts the run's job, so each invocation saves this value first.
    """
    paths = plan.paths
    last_trained = dict(read_json(paths.last_trained_path)) if paths.last_trained_path.is_file() else {}
    for path in paths.list_run_record_paths():
        record = RunRecord.load(path).remove_extra_text()
        last_trained[path.parent.name] = RunInputs.model_validate(record.to_json()).to_json()
    return last_trained


class TrainingStatusResolver:
    def __init__(self, plan: Plan, load_corpus: Callable[[str], Corpus]) -> None:
        """`load_corpus` returns a language's decoded and split corpus. It is called only if the store holds runs."""
        self.plan, self._load_corpus = plan, cache(load_corpus)
        self._last_trained, self._store_has_runs = read_last_trained(plan), store_has_runs()
        self._find_model_directory = cache(lambda model: None if model == NO_MODEL else find_cached_model(model))
        self._describe_model = cache(describe_model)
        self._statuses: dict[str, TrainingStatus] = {}
        self._replay_selection: UnlabeledAudio | None = None

    def get_status(self, run: RunSpec) -> TrainingStatus:
        if run.name not in self._statuses:
            self._statuses[run.name] = self._resolve_status(run)
        return self._statuses[run.name]

    def keep_run(self, run: RunSpec) -> bool:
        """Alias the run's key to its previous result if only Storian's code has changed, and return whether it did.

        The earlier stages of a sequence must be kept first, since a key contains the parent's resolved key.
        """
        status = self.get_status(run)
        if status.reason is not DueReason.ALGORITHM_CHANGED or not status.key or not status.previous_key:
            return False
        write_key_alias(status.key, status.previous_key)
        self._statuses.clear()  # the keys of its descendants have changed
        return True

    def get_replay_selection(self) -> UnlabeledAudio:
        """Return the recordings of the config's `replay_audio`, from the study's manifest if that is up to date."""
        if self._replay_selection is None:
            self._replay_selection = self._load_replay_selection()
        return self._replay_selection

    def format_summary(self, runs: Iterable[RunSpec]) -> Iterator[str]:
        """Yield the lines that report which of `runs` are due."""
        # Runs that have the same key are trained once.
        statuses = (status for status in map(self.get_status, runs) if status.reason)
        due_statuses = list({status.key or status.run.name: status for status in statuses}.values())
        if not due_statuses:
            yield "No training is due."
            return
        subject = f"{len(due_statuses)} trainings are" if len(due_statuses) > 1 else "1 training is"
        yield f"{subject} due, taking {self._format_disk_usage([status.run for status in due_statuses])}:"
        names_by_reason = defaultdict(list)
        for status in due_statuses:
            names_by_reason[status.format_reason()].append(status.run.name)
        for reason, names in names_by_reason.items():
            yield f"  {len(names)} {reason}: {format_truncated_list(names)}"

    def _load_replay_selection(self) -> UnlabeledAudio:
        config, paths = self.plan.config, self.plan.paths
        assert config.replay_audio
        with suppress(OSError, ValueError):
            if read_json(paths.replay_digest_path) == JobSpecBuilder(self.plan).compute_replay_input_digest():
                return UnlabeledAudio.load(paths.replay_selection_path)
        corpora = [self._load_corpus(name) for name in config.corpora]
        with add_error_context("replay_audio"):
            return select_unlabeled_audio(config.replay_audio, corpora)

    def _resolve_status(self, run: RunSpec) -> TrainingStatus:
        parent = self.get_status(run.initialization_run) if run.initialization_run else None
        model_directory = self._find_model_directory(run.model)
        is_model_missing = model_directory is None and run.model != NO_MODEL
        if not self._store_has_runs or is_model_missing or (parent and not parent.key):
            return TrainingStatus(run, None, DueReason.NEW)

        has_replay_audio = run.recipe.uses_replay_audio and self.plan.config.replay_audio
        task, _ = build_task(
            self.plan.paths,
            run,
            self.plan.get_run_languages(run),
            InitialWeights(model_directory, self._describe_model(run.model)["digest"], parent.key if parent else None),
            self._load_corpus,
            self.get_replay_selection().recordings if has_replay_audio else None,
        )
        key = task.resolve_key()
        if has_entry(key):
            return TrainingStatus(run, key)

        previous = RunInputs.model_validate(self._last_trained[run.name]) if run.name in self._last_trained else None
        reason, changed = DueReason.NEW, list[str]()
        if previous and has_entry(previous.key):
            reason, changed = self._compare_inputs(task, previous, parent)
        if reason is not DueReason.ALGORITHM_CHANGED and get_checkpoint_path(key).is_file():
            reason, changed = DueReason.INTERRUPTED, []
        return TrainingStatus(run, key, reason, tuple(changed), previous.key if previous else None)

    def _compare_inputs(
        self, task: TrainingTask, previous: RunInputs, parent: TrainingStatus | None
    ) -> tuple[DueReason, list[str]]:
        """Return the first difference between `task` and the `previous` run of its name, with the changed names."""
        recipe = task.recipe
        if previous.data_digest != task.compute_data_digest():
            return DueReason.DATA_CHANGED, []
        if previous.settings != (settings := task.serialize_settings()):
            return DueReason.SETTINGS_CHANGED, _list_changed_settings(previous.settings, settings)
        if previous.model_digest is None:  # release 0.1.0 recorded only the model's name and revision
            revision = self._describe_model(recipe.model)["revision"]
            if (previous.model, previous.revision) != (recipe.model, revision):
                return DueReason.MODEL_CHANGED, []
        elif previous.model_digest != task.model_digest:
            return DueReason.MODEL_CHANGED, []
        if previous.get_method_id() not in (None, recipe.method_id) or previous.family not in (None, recipe.family):
            return DueReason.METHOD_CHANGED, []
        # A parent that can be kept would have its previous key again.
        can_keep_parent = parent is not None and parent.reason is DueReason.ALGORITHM_CHANGED
        if previous.parent_key != (parent.previous_key if parent and can_keep_parent else task.parent_key):
            return DueReason.PARENT_CHANGED, []
        versions = task.get_algorithm_versions().items()
        changed = [
            name for name, version in versions if previous.algorithm_versions.get(name, INITIAL_VERSION) != version
        ]
        return DueReason.ALGORITHM_CHANGED, changed

    def _format_disk_usage(self, runs: list[RunSpec]) -> str:
        sizes = [self._estimate_run_bytes(run) for run in runs]
        if not all(sizes):
            return "about as much disk each as the model, which is not downloaded yet"
        checkpoint_bytes, free_bytes = CHECKPOINT_WEIGHT_COPIES * max(sizes), shutil.disk_usage(".").free
        return (
            f"about {filesize.decimal(sum(sizes))} of disk, and up to {filesize.decimal(checkpoint_bytes)} more for "
            f"each in progress ({filesize.decimal(free_bytes)} is free)"
        )

    def _estimate_run_bytes(self, run: RunSpec) -> int:
        """Return the size of the finished run, or 0 if its base model has not been downloaded."""
        if run.model == NO_MODEL:
            model_bytes = MODEL_FAMILIES[run.family].default_weight_bytes
        else:
            model_directory = self._find_model_directory(run.model)
            model_bytes = estimate_weight_bytes(model_directory) if model_directory else 0
        rank = run.recipe.options.get("rank")
        return round(model_bytes * ADAPTER_FRACTION_PER_RANK * rank) if rank else model_bytes


def _list_changed_settings(previous: dict[str, Any], current: dict[str, Any]) -> list[str]:
    """Return the names of the settings that differ. A setting in a section is named without the section."""
    changed = []
    for name in previous | current:
        previous_value, value = previous.get(name, {}), current.get(name, {})
        if isinstance(previous_value, dict) and isinstance(value, dict):
            keys = previous_value | value
            changed += [key for key in keys if previous_value.get(key, ...) != value.get(key, ...)]
        elif previous_value != value:
            changed.append(name)
    return changed
