"""Lists the store's entries with the studies that use them, and deletes the unused ones."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import Timeout

from storian.errors import StorianError
from storian.store.cache import CHECKPOINT_SUFFIX, UNFINISHED_DIRECTORY, CacheType, get_entry_lock
from storian.store.paths import RESULTS_DIRECTORY, STATES_KEY_FILE_NAME, STORE_DIRECTORY, StudyPaths
from storian.store.run_record import RUN_RECORD_FILE_NAME, RunRecord
from storian.utils.atomic_files import read_json
from storian.workflow.study_lock import is_study_running

RUN_ENTRY_TYPE = "run"
UNFINISHED_ENTRY_TYPE = "unfinished"


@dataclass(frozen=True)
class StoreEntry:
    entry_type: str  # RUN_ENTRY_TYPE, UNFINISHED_ENTRY_TYPE or a CacheType
    path: Path
    used_by: list[str]  # study names
    stale_links: list[Path]  # run directories that link to the entry, but that their study no longer names
    description: str = ""

    def count_bytes(self) -> int:
        return sum(path.stat().st_size for path in [self.path, *self.path.rglob("*")] if path.is_file())


def list_studies() -> list[StudyPaths]:
    directories = (path for path in sorted(RESULTS_DIRECTORY.glob("*")) if path.is_dir() and path != STORE_DIRECTORY)
    studies = (StudyPaths(directory.name) for directory in directories)
    return [paths for paths in studies if paths.work_directory.is_dir() or paths.list_run_record_paths()]


def list_store_entries() -> list[StoreEntry]:
    """Return every entry of the store. A study uses the entries that it needed in its latest invocation."""
    if not STORE_DIRECTORY.is_dir():
        raise StorianError(f"There is no {STORE_DIRECTORY} here. Change to the directory in which you ran the study.")
    users, stale_links = defaultdict(list), defaultdict(list)
    for paths in list_studies():
        usage = read_json(paths.usage_path) if paths.usage_path.is_file() else None
        for digest in {Path(key).name for key in _iter_used_keys(paths, usage) if key}:
            users[digest].append(paths.study_name)
        for record_path in paths.list_run_record_paths():
            if usage and record_path.parent.name not in usage["runs"]:
                stale_links[RunRecord.load(record_path).key].append(record_path.parent)

    entries = []
    for record_path in sorted(STORE_DIRECTORY.glob(f"*/{RUN_RECORD_FILE_NAME}")):
        path, description = record_path.parent, _describe_run(RunRecord.load(record_path))
        entries.append(StoreEntry(RUN_ENTRY_TYPE, path, users[path.name], stale_links[path.name], description))
    for cache_type in CacheType:
        for path in (STORE_DIRECTORY / cache_type).glob("*"):
            entries.append(StoreEntry(cache_type, path, users[path.name], stale_links[path.name]))
    for path in UNFINISHED_DIRECTORY.glob("*"):
        used_by = users[path.stem] if path.suffix == CHECKPOINT_SUFFIX else []
        entries.append(StoreEntry(UNFINISHED_ENTRY_TYPE, path, used_by, []))
    return entries


def prune_entries(entries: list[StoreEntry]) -> None:
    """Delete `entries` and their stale links."""
    require_no_running_study()
    for entry in entries:
        try:
            with get_entry_lock(entry.path.name.partition(".")[0]).acquire(blocking=False):
                for path in (entry.path, *entry.stale_links):
                    _remove_path(path)
        except Timeout:
            continue  # a cluster job that outlived its study is still creating the entry


def require_no_running_study() -> None:
    if paths := next(filter(is_study_running, list_studies()), None):
        raise StorianError(
            f"The study '{paths.study_name}' is running, and may need any entry of the store. Prune when it has ended."
        )


def _remove_path(path: Path) -> None:
    if path.is_file():
        path.unlink()
    elif path.is_dir():
        if STORE_DIRECTORY in path.parents and path.parent != UNFINISHED_DIRECTORY:
            # An entry that exists counts as complete, so it is renamed before its files are deleted.
            UNFINISHED_DIRECTORY.mkdir(exist_ok=True)
            path = path.rename(UNFINISHED_DIRECTORY / f"{path.name}.pruned")
        shutil.rmtree(path)


def _iter_used_keys(paths: StudyPaths, usage: dict[str, Any] | None) -> Iterator[str | None]:
    """Yield the keys that a study's outputs refer to. If it has no `usage` record, all its outputs count."""
    for path in paths.list_run_record_paths():
        if not usage or path.parent.name in usage["runs"]:
            record = RunRecord.load(path)
            yield from (record.key, record.weights_key, record.language_profile_key)
            yield from (record.extra_text.key, record.extra_text.baseline_key) if record.extra_text else ()
            yield record.notes.get("replay_audio", {}).get("key")
    if usage:
        yield from usage["due"].values()
    for path in _expand_pattern(paths.get_corpus_path("*"), paths):
        if not usage or path.stem in usage["corpora"]:
            yield read_json(path)["audio"]
    for path in _expand_pattern(paths.get_decoded_path("*", "*"), paths):
        if not usage or [path.parent.name, path.stem] in usage["evaluations"]:
            yield read_json(path).get("key")
    for path in _expand_pattern(paths.get_states_index_path("*", "*").with_name(STATES_KEY_FILE_NAME), paths):
        if not usage or path.parents[1].name in usage["experiments"]:
            yield read_json(path)


def _expand_pattern(pattern: Path, paths: StudyPaths) -> Iterator[Path]:
    return paths.work_directory.glob(pattern.relative_to(paths.work_directory).as_posix())


def _describe_run(record: RunRecord) -> str:
    name = record.name or f"{record.data.hours:.2f} h, seed {record.settings.seed}"
    return f"{name}, validation CER {record.validation_cer:.1f}"
