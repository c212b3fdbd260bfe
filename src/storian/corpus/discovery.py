"""List the media, metadata and document files of a corpus, including those in zips and behind symbolic links."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from storian.corpus.symlinks import SymlinkResolver
from storian.errors import StorianError, UnreadableFileError
from storian.formats.media_types import AUDIO_SUFFIXES, MEDIA_SUFFIXES
from storian.store.paths import STORE_DIRECTORY
from storian.utils.zip_paths import get_disk_path, is_zip, list_zip_members

IGNORED_PREFIXES = (".", "~$", "__MACOSX")
IGNORED_SUFFIXES = (
    # ELAN writes preferences and backups whenever it opens a file.
    *(".pfsx", ".pfs", ".eaf.001", ".eaf.002", ".eaf.003", ".eaf.004", ".eaf.005"),
    *("thumbs.db", "desktop.ini"),
)
# Searched for, not matched: the catalogue's download link adds a prefix, and a browser may add a suffix.
METADATA_FILE_NAME = re.compile(r"ro[-_]crate[-_]metadata.*\.json|pdsc_admin.*\.xml", re.I)


@dataclass(frozen=True)
class FileListing:
    media_files: list[Path] = field(default_factory=list)
    metadata_files: list[Path] = field(default_factory=list)
    document_files: list[Path] = field(default_factory=list)  # all other files, any of which may be a transcript
    damaged_zips: dict[Path, str] = field(default_factory=dict)  # path → error message
    symlinks: SymlinkResolver = field(default_factory=SymlinkResolver)

    def get_disk_paths(self) -> set[Path]:
        """Return the files on disk, with a zip in place of its members. A broken link to metadata is omitted."""
        metadata_paths = filter(Path.exists, map(get_disk_path, self.metadata_files))
        return {*metadata_paths, *map(get_disk_path, [*self.media_files, *self.document_files, *self.damaged_zips])}


def is_metadata_file(path: Path) -> bool:
    return bool(METADATA_FILE_NAME.search(path.name))


def is_media(path: Path) -> bool:
    return path.suffix.lower() in MEDIA_SUFFIXES


def is_video(media_path: Path) -> bool:
    return media_path.suffix.lower() not in AUDIO_SUFFIXES


def normalize_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` as an absolute path with no `..`. Symbolic links are not resolved."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def require_path(path_argument: str) -> Path:
    """Return the normalized path, or raise StorianError if it does not exist."""
    path = normalize_path(path_argument)
    if not path.exists():
        raise StorianError(
            f"'{path_argument}' does not exist. Paths are relative to the working directory, {Path.cwd()}."
        )
    return path


def get_common_directory(paths: list[Path]) -> Path:
    """Return the deepest directory that contains all of `paths`."""
    try:
        return Path(os.path.commonpath({path.parent for path in paths}))
    except ValueError:  # `paths` is empty, or spans two Windows drives
        return Path()


def list_corpus_files(paths: Sequence[str], audio_paths: Sequence[str] = ()) -> FileListing:
    """List the files under `paths`, and only the media and metadata under `audio_paths`.

    For a path that is a single transcript, the media and metadata under its directory are listed too.
    """
    listing = FileListing()
    roots = dict.fromkeys(map(require_path, audio_paths), False) | dict.fromkeys(map(require_path, paths), True)
    file_links = listing.symlinks.file_links
    file_links.update(root for root in roots if root.is_symlink())
    files: set[Path] = set()
    transcript_directories: set[Path] = set()
    for root, includes_documents in roots.items():
        if root.is_dir() or is_zip(root):
            root_files = _expand_zips(walk_files(root, file_links) if root.is_dir() else [root], listing.damaged_zips)
            files.update(root_files if includes_documents else filter(_is_media_or_metadata, root_files))
        else:
            files.add(root)
            if not is_media(root):
                transcript_directories.add(root.parent)
    for directory in transcript_directories:
        files.update(filter(_is_media_or_metadata, walk_files(directory, file_links)))
    files.update(_find_ancestor_metadata(list(roots), files, listing.symlinks))
    for path in sorted(files):
        if is_media(path):
            listing.media_files.append(path)
        elif is_metadata_file(path):
            listing.metadata_files.append(path)
        else:
            listing.document_files.append(path)
    return listing


def list_applicable_metadata(files: list[Path]) -> FileListing:
    """Return a listing of only the metadata that may apply to `files`."""
    listing = FileListing()
    listing.symlinks.file_links.update(filter(Path.is_symlink, files))
    listing.metadata_files.extend(sorted(set(_find_ancestor_metadata(files, set(files), listing.symlinks))))
    return listing


def _find_ancestor_metadata(roots: list[Path], files: set[Path], symlinks: SymlinkResolver) -> Iterator[Path]:
    """Yield the metadata above `roots` and above each link's target: a path into an item keeps its conditions."""
    directories = {root.parent for root in roots}
    directories.update(target.parent for link in symlinks.file_links for target in symlinks.get_targets(link))
    for directory_name in {os.path.dirname(path) for path in files}:  # noqa: PTH120 (Path.parent is slower)
        directories.update(symlinks.get_directory_targets(Path(directory_name)))
    for directory in directories.union(*(directory.parents for directory in directories)):
        yield from filter(is_metadata_file, list_directory(directory))


def list_directory(directory: Path) -> list[Path]:
    """Return the visible files directly in `directory`, or an empty list if it cannot be listed."""
    _, _, file_names = next(os.walk(directory), ("", [], []))
    return [directory / name for name in file_names if not _is_hidden(name)]


def list_neighbors(listing: FileListing) -> list[Path]:
    """Return the files that are not in `listing`, but share a directory with its media or their link targets."""
    link_targets = (target for path in listing.media_files for target in listing.symlinks.get_targets(path))
    directories = {path.parent for path in (*listing.media_files, *link_targets)}
    files = {path for directory in directories for path in list_directory(directory)}
    unlisted_files = files.difference(listing.media_files, listing.document_files, listing.metadata_files)
    return sorted(filter(Path.is_file, unlisted_files))


def walk_files(root: Path, file_links: set[Path] | None = None) -> Iterator[Path]:
    """Yield the visible files under `root`. Those that are symbolic links are also added to `file_links`.

    Each real directory is visited once, and Storian's own results directory is skipped.
    """

    def raise_user_error(error: OSError) -> None:
        raise StorianError(f"'{error.filename}' cannot be opened ({error.strerror}). Check its permissions.")

    visited_directories = set()
    for directory_name, subdirectory_names, file_names in os.walk(root, onerror=raise_user_error, followlinks=True):
        directory = Path(directory_name)
        is_results = directory.name == STORE_DIRECTORY.parent.name and STORE_DIRECTORY.name in subdirectory_names
        if (real_directory := directory.resolve()) in visited_directories or is_results:
            subdirectory_names.clear()
            continue
        visited_directories.add(real_directory)
        subdirectory_names[:] = sorted(name for name in subdirectory_names if not _is_hidden(name))
        for path in (directory / name for name in file_names if not _is_hidden(name)):
            if stat.S_ISREG(path.lstat().st_mode):
                yield path
            elif path.is_file() or is_metadata_file(path):  # a broken link to metadata must not make its item open
                if file_links is not None:
                    file_links.add(path)
                yield path


def _expand_zips(files: Iterable[Path], damaged_zips: dict[Path, str]) -> Iterator[Path]:
    """Yield `files`, with each zip replaced by its visible members. Add an unreadable zip to `damaged_zips`."""
    for path in files:
        if not is_zip(path):
            yield path
            continue
        try:
            members = list_zip_members(path)
        except UnreadableFileError as error:
            damaged_zips[path] = str(error)
        else:
            yield from (member for member in members if not any(map(_is_hidden, member.relative_to(path).parts)))


def _is_media_or_metadata(path: Path) -> bool:
    return is_media(path) or is_metadata_file(path)


def _is_hidden(name: str) -> bool:
    return name.startswith(IGNORED_PREFIXES) or name.lower().endswith(IGNORED_SUFFIXES)
