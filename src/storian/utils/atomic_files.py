"""Atomic writes of files and directories, and JSON input and output."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def write_file_atomic(path: Path, durable: bool = False, temporary_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds and is deleted otherwise.

    With `durable`, the contents reach the disk before the rename. `temporary_directory` defaults to the parent of
    `path`, and must be on the same file system.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = _create_temporary_name(temporary_directory or path.parent)
    try:
        yield temporary_path
        if durable:
            fsync_file(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_directory_atomic(
    directory: Path, temporary_directory: Path | None = None, last: str | None = None
) -> Iterator[Path]:
    """Yield a temporary directory, which becomes `directory` if the block succeeds and is deleted otherwise.

    `directory` must be missing or empty. An existing one may be a working directory or a mount point, so it is filled
    file by file. The file named `last` is then moved last, and its presence shows that the directory is complete.
    """
    temporary_path = _create_temporary_name(temporary_directory or directory.absolute().parent)
    temporary_path.mkdir(parents=True)
    try:
        yield temporary_path
        for path in filter(Path.is_file, temporary_path.rglob("*")):
            fsync_file(path)
        if not directory.is_dir():
            directory.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.rename(directory)
        elif any(directory.iterdir()):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), str(directory))
        else:
            for path in sorted(temporary_path.iterdir(), key=lambda path: path.name == last):
                shutil.move(path, directory / path.name)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


def fsync_file(path: Path) -> None:
    """Flush `path` to disk. Without this, a power failure after a rename can leave a file with unwritten contents."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_text_atomic(path: Path, text: str) -> None:
    with write_file_atomic(path) as temporary_path:
        temporary_path.write_bytes(text.encode(errors="replace"))


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_text_atomic(path, json.dumps(value, indent=indent) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _create_temporary_name(directory: Path) -> Path:
    return directory / f".{uuid.uuid4().hex}"
