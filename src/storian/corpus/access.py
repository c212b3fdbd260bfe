"""The access check for a file, and each recording's access conditions in a form that may be published."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from storian.corpus.archive.item import ARCHIVE_FILE_NAME, derive_identifier, fold_file_name, get_part_key
from storian.corpus.archive.metadata_index import MetadataIndex
from storian.corpus.discovery import is_media, list_applicable_metadata
from storian.corpus.manifest import Exclusion, ExclusionReason
from storian.errors import StorianError

UNSTATED_CONDITIONS = "no metadata: ask whoever made the recordings"
LICENSE_WORDS = {"cc", "by", "nc", "nd", "sa", "to", "the", "of", "and"}  # never redacted, even if someone's initials


def check_access(path: Path, metadata: MetadataIndex, permitted: list[str]) -> Exclusion | None:
    """Return an exclusion if the file `path` is restricted and not `permitted`. Every command decides access here."""
    for restriction, permit_names in _iter_restrictions(path, metadata):
        if not set(map(fold_file_name, permit_names)) & set(map(fold_file_name, permitted)):
            advice = f"if you may use it, list {permit_names[0]} under `permitted`, or with --permitted"
            return Exclusion(permit_names[0], ExclusionReason.ITEM_NOT_OPEN, f"{restriction}; {advice}")
    return None


def require_access(paths: list[Path], permitted: list[str]) -> None:
    """Raise StorianError if `check_access` excludes any of `paths`, which are absolute and need not be in a corpus."""
    listing = list_applicable_metadata(paths)
    metadata = MetadataIndex(listing.metadata_files, listing.symlinks)
    for path in paths:
        if exclusion := check_access(path, metadata, permitted):
            raise StorianError(f"'{path}' is not used, because its {exclusion.reason}: {exclusion.detail}.")


def _iter_restrictions(path: Path, metadata: MetadataIndex) -> Iterator[tuple[str, list[str]]]:
    """Yield each restriction on `path`, with the values of `permitted` that lift it, the recommended value first."""
    ownership = metadata.get_ownership(path)
    for item in ownership.owners:
        restriction = item.restriction
        if item.part_restrictions and not restriction:
            aliases = [path, *metadata.symlinks.get_targets(path)]
            restriction = max(item.part_restrictions.get(get_part_key(alias.name), "") for alias in aliases)
        if restriction and item.is_collection:
            member = match[1] if (match := ARCHIVE_FILE_NAME.match(path.name)) else derive_identifier(path.parent)
            names = [item.name, member] if path.parent == item.directory and not match else [member, item.name]
            yield f"its collection {item.name} is {restriction}", [*names, *item.get_all_names()]
        elif restriction:
            yield restriction, [item.name, *item.get_all_names()]
    if identifier := ownership.missing_item:
        yield "its own metadata is missing; download it into the same directory", [identifier]
    # A transcript that no item lists is the user's own, and the conditions of its recording apply to it.
    for item in ownership.possible_owners if is_media(path) else []:
        if item.restriction:
            advice = "if it does not, move it to a directory of its own"
            yield f"it may belong to {item.name} ({item.restriction}); {advice}", [path.name, *item.get_all_names()]


def get_publishable_conditions(
    paths_by_name: dict[str, Path], speakers: Iterable[str], metadata: MetadataIndex
) -> dict[str, tuple[str, str]]:
    """Return the item name and the access conditions of each recording that belongs to an item, by recording name.

    An item may be named for its speaker, so the names of `speakers` and of the items' participants are redacted.
    """
    item_by_name = {name: item for name, path in paths_by_name.items() if (item := metadata.get_item(path))}
    items = set(item_by_name.values())
    personal_names = {*speakers, *(name for item in items for names in item.participants for name in names)}
    redacted_words = {word.lower() for name in personal_names for word in re.findall(r"[^\W\d_]{2,}", name)}
    redacted_words -= LICENSE_WORDS

    def redact_names(text: str) -> str:
        return re.sub(r"[^\W\d_]+", lambda word: "…" if word[0].lower() in redacted_words else word[0], text)

    conditions = {
        item: (redact_names(item.name), redact_names("; ".join(item.conditions) or "none stated")) for item in items
    }
    return {name: conditions[item] for name, item in item_by_name.items()}
