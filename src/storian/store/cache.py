"""The content-addressed store: expensive results, saved by key in a directory that Snakemake does not manage."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from storian.store.paths import STORE_DIRECTORY
from storian.store.run_record import EXTRA_TEXT_DIRECTORY_NAME, RUN_RECORD_FILE_NAME, RunRecord
from storian.utils.atomic_files import read_json, write_directory_atomic, write_json
from storian.utils.hashing import compute_digest
from storian.utils.logging import logger

UNFINISHED_DIRECTORY = STORE_DIRECTORY / "unfinished"
LOCK_DIRECTORY = STORE_DIRECTORY / "locks"
KEY_ALIAS_DIRECTORY = STORE_DIRECTORY / "kept"  # written by `storian store keep`
CHECKPOINT_SUFFIX = ".checkpoint"


class CacheType(StrEnum):
    """The subdirectories of the store. A cache entry's key is `<type>/<digest>`, and a run's key is a bare digest."""

    AUDIO = "audio"
    HYPOTHESES = "decoded"
    PSEUDO_LABELS = "labelled"
    HIDDEN_STATES = "states"
    LANGUAGE_MODEL = "tuned"
    LANGUAGE_PROFILE = "voices"


def has_entry(key: str) -> bool:
    """Return whether the entry exists. Entries are created atomically, so one that exists is complete."""
    return (STORE_DIRECTORY / key).is_dir()


def get_or_create_entry(key: str, create: Callable[[Path], None]) -> Path:
    """Return the entry's directory. If it is missing, `create` is called with an empty directory to fill."""
    if not has_entry(key):
        with _hold_entry_lock(key):
            if not has_entry(key):
                _create_entry(key, create)
            get_checkpoint_path(key).unlink(missing_ok=True)
    return STORE_DIRECTORY / key


def get_checkpoint_path(key: str) -> Path:
    return UNFINISHED_DIRECTORY / f"{Path(key).name}{CHECKPOINT_SUFFIX}"


def get_entry_lock(key: str) -> FileLock:
    """Return the lock for creating or deleting an entry. The operating system releases it if its holder dies."""
    LOCK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    return FileLock(LOCK_DIRECTORY / Path(key).name)


def write_key_alias(key: str, stored_key: str) -> None:
    """Make `key` resolve to the existing entry `stored_key`."""
    write_json(KEY_ALIAS_DIRECTORY / key, stored_key)


def resolve_key(key: str, release_keys: Iterable[str] = ()) -> str:
    """Return the key of the existing entry that holds the result for `key`, or `key` itself if there is none.

    `release_keys` are the keys that earlier releases gave to the same result. Each key is tried before its alias.
    """
    for candidate in (key, *release_keys):
        if has_entry(candidate):
            return candidate
        alias_path = KEY_ALIAS_DIRECTORY / candidate
        if alias_path.is_file() and has_entry(stored_key := str(read_json(alias_path))):
            return stored_key
    return key


def resolve_cache_key(
    cache_type: CacheType, inputs: tuple[Any, ...], versions: dict[str, int], release_digests: Iterable[str] = ()
) -> str:
    """Return the key of the result that the algorithms of `versions` compute from the JSON-serializable `inputs`.

    An earlier release's key had its source digest, one of `release_digests`, in place of `versions`.
    """
    key, *release_keys = (f"{cache_type}/{compute_digest(*inputs, code)}" for code in (versions, *release_digests))
    return resolve_key(key, release_keys)


def link_entries(destination: Path, *sources: Path) -> None:
    """Replace `destination` with hard links to the files of `sources`, except for their run records.

    Hard links take no space, and remain valid if the study is moved or copied, or if the store is deleted.
    """
    shutil.rmtree(destination, ignore_errors=True)
    ignore = shutil.ignore_patterns(RUN_RECORD_FILE_NAME)
    for source in sources:
        shutil.copytree(source, destination, ignore=ignore, copy_function=_link_or_copy, dirs_exist_ok=True)


def copy_run(destination: Path, run_directory: Path, *extra_sources: Path) -> None:
    """Replace `destination` with a run, linked as by `link_entries`, and a copy of its record."""
    link_entries(destination, run_directory, *extra_sources)
    shutil.copyfile(run_directory / RUN_RECORD_FILE_NAME, destination / RUN_RECORD_FILE_NAME)


def restore_run(run_directory: Path) -> None:
    """Add a study's run to the store if it is missing there, as it is when only the study's directory was copied."""
    record = RunRecord.load(run_directory / RUN_RECORD_FILE_NAME).remove_extra_text()

    def copy_trained_run(directory: Path) -> None:
        link_entries(directory, run_directory)
        shutil.rmtree(directory / EXTRA_TEXT_DIRECTORY_NAME, ignore_errors=True)
        record.save(directory / RUN_RECORD_FILE_NAME)

    if record.language_model is None and any(run_directory.glob("*model.safetensors*")):
        get_or_create_entry(record.key, copy_trained_run)


@contextmanager
def _hold_entry_lock(key: str) -> Iterator[None]:
    lock = get_entry_lock(key)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another job that is creating the store entry %s", key)
        lock.acquire(poll_interval=1)
    try:
        yield
    finally:
        lock.release()


def _create_entry(key: str, create: Callable[[Path], None]) -> None:
    prefix = f"{Path(key).name}.work-"
    for abandoned_directory in UNFINISHED_DIRECTORY.glob(f"{prefix}*"):
        shutil.rmtree(abandoned_directory, ignore_errors=True)
    work_directory = UNFINISHED_DIRECTORY / f"{prefix}{uuid.uuid4().hex}"
    try:
        with write_directory_atomic(STORE_DIRECTORY / key, work_directory) as temporary_directory:
            create(temporary_directory)
    finally:
        shutil.rmtree(work_directory, ignore_errors=True)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # the file system has no hard links
        shutil.copy2(source, destination)
