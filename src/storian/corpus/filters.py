"""Apply a source's `without_items`, `permitted` and `item_language` to files."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from storian.config.sections import SourceConfig
from storian.corpus.access import check_access
from storian.corpus.archive.item import ARCHIVE_FILE_NAME
from storian.corpus.archive.metadata_index import MetadataIndex
from storian.corpus.manifest import Exclusion, ExclusionReason
from storian.errors import StorianError, suggest_match

MAX_SUGGESTION_CANDIDATES = 2000
MAX_SUGGESTION_CHARACTERS = 300


def fold_name(name: str) -> str:
    """Return `name` without differences of case, Unicode composition, spacing or path separator."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\\", "/").strip("/").lower().split())


class SourceFilter:
    def __init__(self, source: SourceConfig, metadata: MetadataIndex, files: list[Path], root: Path) -> None:
        """Raise StorianError for a value that matches nothing, because a misspelled value would exclude nothing.

        `root` is the common directory of `files`.
        """
        self._source, self._metadata, self._root = source, metadata, root
        self._excluded_names = set(map(fold_name, source.without_items))
        self._languages = set(map(fold_name, source.item_language))
        if self._excluded_names:
            item_names = {fold_name(name) for item in metadata.items.values() for name in item.get_all_names()}
            known_names = item_names.union(*map(self._get_names, files))
            _require_known_names("without_items", source.without_items, known_names, "item, directory and file names")
        if self._languages:
            codes = {code for item in metadata.items.values() for code in item.languages}
            _require_known_names("item_language", source.item_language, codes, "language codes")

    def check_file(self, path: Path) -> Exclusion | None:
        """Return an exclusion if the config or the access conditions forbid the use of `path`."""
        if excluded_name := self.find_excluded_name(path):
            return Exclusion(excluded_name, ExclusionReason.EXCLUDED_BY_CONFIG)
        if exclusion := check_access(path, self._metadata, self._source.permitted):
            return exclusion
        if self._languages and (item := self._metadata.get_item(path)) and not item.languages & self._languages:
            codes = ", ".join(sorted(item.languages)) or "none stated"
            return Exclusion(item.name, ExclusionReason.OTHER_LANGUAGE, codes)
        return None

    def find_excluded_name(self, path: Path) -> str | None:
        """Return the value of `without_items` that covers `path`."""
        if self._excluded_names and (matches := self._excluded_names & self._get_names(path)):
            return next(name for name in self._source.without_items if fold_name(name) in matches)
        return None

    def is_language_unstated(self, *paths: Path) -> bool:
        """Return whether `item_language` is set and none of `paths` has metadata to compare it with."""
        return bool(self._languages) and not any(map(self._metadata.get_item, paths))

    def _get_names(self, path: Path) -> set[str]:
        """Return the folded names that cover `path`: its items, its stem, and each run of its path components."""
        components = path.parts[max(len(self._root.parts) - 2, 0) :]
        subpaths = ("/".join(components[start:end]) for end in range(len(components) + 1) for start in range(end))
        names = {path.stem, *subpaths}
        names.update(name for item in self._metadata.get_ownership(path).owners for name in item.get_all_names())
        for alias in (path, *self._metadata.symlinks.get_targets(path)):
            if match := ARCHIVE_FILE_NAME.match(alias.name):
                names.add(match[1])
        return set(map(fold_name, names))


def _require_known_names(config_key: str, names: list[str], known_names: Iterable[str], description: str) -> None:
    known_names = set(known_names) - {""}
    for name in names:
        if fold_name(name) not in known_names:
            raise_unknown_name(config_key, name, known_names, description)


def raise_unknown_name(config_key: str, name: str, known_names: set[str], description: str) -> NoReturn:
    """Report that `name` is not in `known_names`, which `description` names in the plural."""
    message = f"`{config_key}` has '{name}', which matches none of the {len(known_names)} {description} in the corpus."
    suggestion = suggest_match(name, sorted(known_names, key=len)[:MAX_SUGGESTION_CANDIDATES]) if known_names else ""
    raise StorianError(f"{message} Correct or remove the value. {suggestion[:MAX_SUGGESTION_CHARACTERS]}".rstrip())
