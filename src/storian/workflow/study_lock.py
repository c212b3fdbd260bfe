"""The lock of each study, and a marker that ties Snakemake's metadata to the study's results."""

import uuid
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from storian.errors import StorianError
from storian.store.paths import StudyPaths
from storian.utils.atomic_files import write_json
from storian.utils.hashing import compute_digest

STATE_DIRECTORY = Path(".snakemake", "storian")
LOCK_TIMEOUT_SECONDS = 2  # `is_study_running` in another process holds the lock briefly

_held_locks: list[FileLock] = []  # until the process ends


def save_snapshot(values: dict[str, Any]) -> Path:
    """Write `values` to a JSON file that is named for its content, and return its absolute path."""
    write_json(path := (STATE_DIRECTORY / f"{compute_digest(values)}.json").absolute(), values)
    return path


def is_study_running(paths: StudyPaths) -> bool:
    try:
        with _create_lock(paths).acquire(blocking=False):
            return False
    except Timeout:
        return True


def acquire_study_lock(paths: StudyPaths) -> None:
    """Hold the study's lock until this process ends. The operating system releases it even after `kill -9`."""
    lock = _create_lock(paths)
    try:
        lock.acquire(timeout=LOCK_TIMEOUT_SECONDS)
    except Timeout:
        raise StorianError(
            f"The study '{paths.study_name}' is already running in this directory. Wait for it to finish, or stop it."
        ) from None
    _held_locks.append(lock)
    _write_markers(paths)


def invalidate_untracked_results(paths: StudyPaths) -> None:
    """Make every job due if Snakemake's metadata is missing, or describes other results than those on disk.

    That happens when results are copied from elsewhere. Snakemake would then detect no change of settings, and mix
    outdated results with current ones.
    """
    if is_study_running(paths) or not paths.work_directory.is_dir():
        return
    state_marker, results_marker = (path.read_bytes() if path.is_file() else None for path in _get_marker_paths(paths))
    if state_marker is None or state_marker != results_marker:
        write_json(paths.recheck_marker_path, uuid.uuid4().hex)
        _write_markers(paths)


def _create_lock(paths: StudyPaths) -> FileLock:
    STATE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    return FileLock(STATE_DIRECTORY / f"{paths.study_name}.lock", thread_local=False)


def _get_marker_paths(paths: StudyPaths) -> tuple[Path, Path]:
    return STATE_DIRECTORY / f"{paths.study_name}.mark", paths.work_directory / "mark"


def _write_markers(paths: StudyPaths) -> None:
    marker = uuid.uuid4().hex
    for path in _get_marker_paths(paths):
        write_json(path, marker)
