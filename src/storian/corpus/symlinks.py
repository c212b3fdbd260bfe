"""Resolve symbolic links to every path of a file, and not only its real path."""

import os
from functools import cache
from pathlib import Path

MAX_LINK_DEPTH = 40  # Linux's limit


def _read_link(link: Path) -> Path:
    return Path(os.path.normpath(link.parent.resolve() / link.readlink()))


class SymlinkResolver:
    """Intermediate paths matter, because an item's file may itself be a link, to git-annex or another disk."""

    def __init__(self) -> None:
        self.file_links: set[Path] = set()  # filled by the directory walk, which saves a system call for each file
        self.get_directory_targets = cache(self._follow_links)

    def get_targets(self, path: Path) -> list[Path]:
        """Return the other paths of the file `path`. The last is the real path. Empty if there is no link."""
        if self.file_links and path in self.file_links:
            return self._follow_links(path)
        return [directory / path.name for directory in self.get_directory_targets(path.parent)]

    def _follow_links(self, path: Path, depth: int = 0) -> list[Path]:
        if path == path.parent or depth > MAX_LINK_DEPTH:
            return []
        targets = [directory / path.name for directory in self.get_directory_targets(path.parent)]
        if path.is_symlink():
            target = _read_link(path)
            targets += [target, *self._follow_links(target, depth + 1)]
        return targets
