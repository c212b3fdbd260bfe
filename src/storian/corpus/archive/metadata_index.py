"""An index of archive items, which finds the item that a file belongs to."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from storian.corpus.archive.item import (
    ARCHIVE_FILE_NAME,
    COPY_SUFFIX,
    ArchiveItem,
    derive_identifier,
    fold_file_name,
    get_part_key,
)
from storian.corpus.archive.metadata_readers import read_metadata
from storian.corpus.symlinks import SymlinkResolver

# The positions at which an identifier can end. XX1-001_b-A.wav belongs to the item XX1-001_b, not to XX1-001.
IDENTIFIER_END = re.compile(r"[^\w]|_(?=[^-]*$)")
OBJECT_STORES = {".git", ".dvc"}  # a file under these directories has no meaningful name or directory


@dataclass(frozen=True)
class Ownership:
    owners: list[ArchiveItem] = field(default_factory=list)  # the items that the file belongs to
    possible_owners: list[ArchiveItem] = field(default_factory=list)  # if it has no owner: those that it may belong to
    missing_item: str = ""  # the archive item that it belongs to, if that item's metadata is absent


NO_OWNERSHIP = Ownership()


class MetadataIndex:
    def __init__(self, metadata_files: list[Path], symlinks: SymlinkResolver | None = None) -> None:
        self.symlinks = symlinks or SymlinkResolver()
        self.items: dict[tuple[Path, str | frozenset[str]], ArchiveItem] = {}
        for item in (item for path in metadata_files for item in read_metadata(path)):
            # Two crates with no identifier describe one item only if they list the same files.
            key = item.directory, frozenset(item.parts) if item.parts and not item.identifier else item.name.lower()
            if self.items.setdefault(key, item) is not item:
                self.items[key].merge(item)
        self._by_directory: dict[Path, list[ArchiveItem]] = defaultdict(list)
        self._by_identifier: dict[str, list[ArchiveItem]] = defaultdict(list)
        self._by_part: dict[str, dict[Path, list[ArchiveItem]]] = defaultdict(dict)
        for item in self.items.values():
            self._by_directory[item.directory].append(item)
            self._by_identifier[fold_file_name(item.name)].append(item)
            for part_key in set(map(get_part_key, item.parts)):
                self._by_part[part_key].setdefault(item.directory, []).append(item)
        for directory, items in self._by_directory.items():
            if len(items) == 1:
                items[0].aliases |= {derive_identifier(directory), f"{directory.parent.name}/{directory.name}"}
        self._collection_identifiers = {
            key.partition("-")[0] for key, items in self._by_identifier.items() if items[0].identifier
        }
        self._get_enclosing_items = cache(self._find_enclosing_items)
        self._list_file_names = cache(lambda directory: {path.name for path in directory.rglob("*")})
        self._get_ownership = cache(self._find_ownership)

    def get_item(self, path: Path) -> ArchiveItem | None:
        """Return the item of the file `path`, or of the file that it links to."""
        return next(iter(self.get_ownership(path).owners), None)

    def get_ownership(self, path: Path) -> Ownership:
        return self._get_ownership(path) if self.items else NO_OWNERSHIP

    def get_item_in_name(self, file_name: str) -> ArchiveItem | None:
        """Return the item whose identifier starts `file_name`."""
        return next((item for item in self._match_identifier(file_name) if not item.is_collection), None)

    def _find_ownership(self, path: Path) -> Ownership:
        targets = [target for target in self.symlinks.get_targets(path) if OBJECT_STORES.isdisjoint(target.parts)]
        results = [self._find_direct_ownership(alias) for alias in reversed([path, *targets])]
        # The target's result comes first: the directory that holds a link does not show the target to be open.
        ownership = next((result for result in results if result != NO_OWNERSHIP), NO_OWNERSHIP)
        owners = list(dict.fromkeys(item for result in results for item in result.owners))
        return Ownership(owners, ownership.possible_owners, ownership.missing_item) if targets else ownership

    def _find_direct_ownership(self, path: Path) -> Ownership:
        """Assign `path` to the item that lists it or whose identifier starts its name, else to its directory's item."""
        enclosing_items, named_items = self._get_enclosing_items(path.parent), self._match_identifier(path.name)
        listing_items = self._find_listing_items(path, enclosing_items)
        if owners := [item for item in dict.fromkeys([*listing_items, *named_items]) if not item.is_collection]:
            owners.sort(key=lambda item: item not in enclosing_items)
            # Metadata with neither an identifier nor a list of files, as when it is damaged, may describe any file.
            owners += [item for item in enclosing_items if not (item.identifier or item.parts or item in owners)]
            return Ownership(owners)
        items = [item for item in enclosing_items if not item.is_collection]
        identifier = self._parse_archive_identifier(path.name, items)
        collection = next(
            (item for item in [*listing_items, *named_items, *enclosing_items] if item.is_collection), None
        )
        if collection and (identifier or not items):
            if listing_items or collection.restriction or collection.has_public_license:
                return Ownership([collection])
            return Ownership(missing_item=identifier or derive_identifier(path.parent))
        if identifier and items:
            return Ownership(missing_item=identifier)
        if len({item.name for item in items}) == 1 and sum(bool(item.parts) for item in items) <= 1:
            return Ownership(items)
        return Ownership(possible_owners=items or self._find_items_missing_file(path))

    def _find_listing_items(self, path: Path, enclosing_items: list[ArchiveItem]) -> list[ArchiveItem]:
        """Return the nearest items above `path` that list its name. The search ends at `enclosing_items`."""
        items_by_directory = self._by_part.get(get_part_key(path.name), {})
        for directory in path.parents if items_by_directory else []:
            if directory in items_by_directory or (enclosing_items and directory == enclosing_items[0].directory):
                return items_by_directory.get(directory, [])
        return []

    def _parse_archive_identifier(self, file_name: str, neighbor_items: list[ArchiveItem]) -> str:
        """Return the COLLECTION-ITEM that starts `file_name`, if it is a known collection's or beside an item."""
        components = file_name.split("-")
        if len(components) > 2 and components[0].lower() in self._collection_identifiers:
            return "-".join(components[:2])
        match = ARCHIVE_FILE_NAME.match(file_name)
        has_collection_code = match and re.fullmatch(r"[A-Z]{2,4}\d\d?", components[0])
        return match[1] if match and has_collection_code and any(item.identifier for item in neighbor_items) else ""

    def _find_items_missing_file(self, path: Path) -> list[ArchiveItem]:
        """Return the closed items that list `path` and lack it, as when the metadata is in a sibling directory."""
        items_by_directory = self._by_part.get(get_part_key(path.name), {})
        return [
            item
            for items in items_by_directory.values()
            for item in items
            if item.restriction and path.name in item.parts
            if item.directory.is_dir() and path.name not in self._list_file_names(item.directory)
        ]

    def _match_identifier(self, file_name: str) -> list[ArchiveItem]:
        """Return the items with the longest identifier that starts `file_name`."""
        name = fold_file_name(file_name)
        prefixes = [name[: match.start()] for match in IDENTIFIER_END.finditer(name)]
        return next((self._by_identifier[prefix] for prefix in reversed(prefixes) if prefix in self._by_identifier), [])

    def _find_enclosing_items(self, directory: Path, is_ancestor: bool = False) -> list[ArchiveItem]:
        """Return the items of the nearest directory that has metadata, or whose name is an identifier."""
        items = [item for item in self._by_directory.get(directory, []) if item.owns_subdirectories or not is_ancestor]
        names = (COPY_SUFFIX.sub("", fold_file_name(name)) for name in (directory.stem, derive_identifier(directory)))
        named_items = [item for name in names for item in self._by_identifier.get(name, []) if item.identifier]
        items = items or [item for item in named_items if not item.is_collection]
        if items or directory == directory.parent:
            return items
        return self._get_enclosing_items(directory.parent, True)
