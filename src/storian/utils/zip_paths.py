"""Paths that pass through a zip archive as if it were a directory, such as download.zip/NT1/001/a.wav.

Members are decompressed as streams and are never extracted to disk.
"""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO

from storian.errors import StorianError, UnreadableFileError

MAX_UNCOMPRESSED_BYTES = 2 * 10**12
MAX_COMPRESSION_RATIO = 200  # audio and transcripts compress far less
RATIO_EXEMPT_BYTES = 10**9  # uncompressed bytes to which MAX_COMPRESSION_RATIO does not apply
UTF8_FILENAME_FLAG = 0x800
# zipfile raises RuntimeError for an encrypted member, and its subclass NotImplementedError for an unknown method.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeDecodeError)


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def list_zip_members(archive_path: Path) -> list[Path]:
    """Return the path of each file in the archive, prefixed with `archive_path`."""
    _, members_by_path = _open_archive(archive_path, archive_path.stat().st_mtime_ns)
    return list(members_by_path)


def get_disk_path(path: Path) -> Path:
    """Return the zip archive that contains `path`, or `path` itself if it is not a zip member."""
    return next(filter(is_zip, path.parents), path) if ".zip" in str(path).lower() else path


def get_file_size(path: Path) -> int:
    """Return the size in bytes of a regular file, or the uncompressed size of a zip member."""
    if (disk_path := get_disk_path(path)) == path:
        return path.stat().st_size
    _, member = _get_member(disk_path, path)
    return member.file_size


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes]]:
    """Open a regular file or a zip member for reading. Decompression errors are raised as UnreadableFileError."""
    if (disk_path := get_disk_path(path)) == path:
        with path.open("rb") as file:
            yield file
        return
    archive, member = _get_member(disk_path, path)
    try:
        with archive.open(member) as file:
            yield file
    except ZIP_ERRORS as error:
        raise UnreadableFileError(f"it cannot be decompressed ({error}); unzip {disk_path.name} manually") from None


def _get_member(archive_path: Path, member_path: Path) -> tuple[zipfile.ZipFile, zipfile.ZipInfo]:
    archive, members_by_path = _open_archive(archive_path, archive_path.stat().st_mtime_ns)
    return archive, members_by_path[member_path]


@lru_cache(maxsize=16)
def _open_archive(archive_path: Path, mtime_ns: int) -> tuple[zipfile.ZipFile, dict[Path, zipfile.ZipInfo]]:
    """Return the open archive and its files by path. `mtime_ns` only invalidates the cache."""
    try:
        archive = zipfile.ZipFile(archive_path)
    except (*ZIP_ERRORS, OSError) as error:
        raise UnreadableFileError(f"it is an incomplete or corrupt zip archive ({error}); download it again") from None
    uncompressed_bytes = sum(member.file_size for member in archive.infolist())
    max_bytes = min(MAX_UNCOMPRESSED_BYTES, RATIO_EXEMPT_BYTES + MAX_COMPRESSION_RATIO * archive_path.stat().st_size)
    if uncompressed_bytes > max_bytes:
        raise StorianError(
            f"'{archive_path}' would unpack to {uncompressed_bytes / 1e9:,.0f} GB. The limit is "
            f"{MAX_UNCOMPRESSED_BYTES // 10**12} TB, and {MAX_COMPRESSION_RATIO} times the compressed size. "
            "If you trust the archive, unzip it and specify the resulting directory."
        )
    members = (member for member in archive.infolist() if not member.is_dir())
    return archive, {archive_path.joinpath(*_split_member_name(member)): member for member in members}


def _split_member_name(member: zipfile.ZipInfo) -> list[str]:
    """Return the components of the member's name, sanitized so that the joined path stays inside the archive."""
    name = member.filename
    if not member.flag_bits & UTF8_FILENAME_FLAG:  # macOS writes UTF-8 names without setting the flag
        with suppress(UnicodeError):  # otherwise the name is in cp437, as the zip format specifies
            name = name.encode("cp437").decode("utf-8")
    components = name.replace("\\", "/").split("/")
    return [component.replace(":", "_") for component in components if component not in ("", ".", "..")]
