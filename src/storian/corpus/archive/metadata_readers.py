"""Readers for an archive's metadata files: RO-Crates and PARADISEC's catalogue XML."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from storian.corpus.archive.conditions import is_open_condition, is_public_license
from storian.corpus.archive.item import ARCHIVE_FILE_NAME, ArchiveItem, get_part_key
from storian.errors import UnreadableFileError
from storian.utils.text_files import get_element_text, read_text, read_xml

CrateNode = dict[str, Any]
AccessCondition = tuple[str, str, str]  # its name, its URL, and the text of its terms

CONTENT_LANGUAGE_KEYS = ("inLanguage", "contentLanguages")
SUBJECT_LANGUAGE_KEYS = ("ldac:subjectLanguage", "subjectLanguage", "subjectLanguages")
# Properties that can restrict an item, but cannot show that it is open.
ACCESS_KEYS = ("conditionsOfAccess", "accessRights", "dct:accessRights", "dcterms:accessRights")
UNRESTRICTED_ACCESS = re.compile(r"public|(.*[/#:])?open[ _]?access", re.I)
AUDIBLE_ROLE = re.compile(
    r"speaker|singer|performer|narrator|storyteller|consultant|interviewe[er]|responder|(research_?)?participant", re.I
)
# The catalogue's download link puts the identifier before the file name.
DOWNLOAD_NAME = re.compile(r"([A-Za-z0-9]+(?:-\w+)?)-(?:ro-crate-metadata|CAT-PDSC_ADMIN)", re.I)
REPOSITORY_URL = re.compile(r"(?:repository|collections|paradisec\.org\.au)/(\w+)(?:/(?:items/)?(\w+))?/?$")
MAX_TERMS_CHARACTERS = 200


def read_metadata(path: Path) -> list[ArchiveItem]:
    """Return the item or collection that `path` describes, then its members. A damaged file gives a closed item."""
    try:
        items = [_read_admin_xml(path)] if ".xml" in path.name.lower() else _CrateReader(path).read_items()
    except (UnreadableFileError, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f" ({error})" if isinstance(error, UnreadableFileError | json.JSONDecodeError) else ""
        restriction = f"{path.name} is damaged{cause}, so its access conditions are unknown; download it again"
        items = [ArchiveItem(path.parent, restriction=restriction, conditions=["unknown: its metadata is damaged"])]
    root_item, download_name = items[0], DOWNLOAD_NAME.match(path.name)
    if not root_item.identifier and download_name and ("-" in download_name[1] or root_item.is_collection):
        root_item.identifier = download_name[1]
    for item in items:
        prefixes = {match[1] if (match := ARCHIVE_FILE_NAME.match(name)) else "" for name in item.parts}
        if not item.identifier and not item.is_collection and len(prefixes) == 1:
            item.identifier = prefixes.pop()
    # A single download may be in any directory, such as Downloads, above the user's own recordings.
    directory_name = path.parent.name.lower().removesuffix(".zip")
    is_in_item_directory = f"-{root_item.identifier.lower()}".endswith(f"-{directory_name}")
    root_item.owns_subdirectories = not (download_name and root_item.parts) or is_in_item_directory
    return items


def _is_true(value: Any) -> bool:
    return str(value).strip().lower() not in ("none", "", "false", "0", "no", "f", "[]", "[false]")


def _find_restriction(is_private: bool, conditions: list[AccessCondition]) -> str:
    for name, url, terms in conditions:
        if not is_open_condition(name, url):
            return f"{name}: {terms[:MAX_TERMS_CHARACTERS]}" if terms else name
    return "private" if is_private else ""


def _set_conditions(item: ArchiveItem, is_private: bool, conditions: list[AccessCondition]) -> None:
    conditions = [(" ".join(name.split()), url, " ".join(terms.split())) for name, url, terms in conditions]
    conditions = [condition for condition in conditions if condition[0]]
    item.conditions = ["private"] * is_private + [name for name, _, _ in conditions]
    item.has_public_license = bool(conditions) and all(is_public_license(name, url) for name, url, _ in conditions)
    item.restriction = _find_restriction(is_private, conditions)
    if not conditions and not is_private:
        item.restriction = "its metadata states no access conditions"


def _read_admin_xml(path: Path) -> ArchiveItem:
    # Direct children only: the nested <collection> repeats these fields with its own values.
    root = read_xml(path)
    item = ArchiveItem(path.parent, get_element_text(root.find("identifier")), is_collection=root.tag == "collection")
    if item.identifier and "-" not in item.identifier and not item.is_collection:
        collection = get_element_text(root.find("collection/identifier"))
        item.identifier = f"{collection}-{item.identifier}" if collection else ""
    terms = get_element_text(root.find("adminInfo/dataAccessNarrative"))
    conditions = [(get_element_text(element), "", terms) for element in root.iterfind("adminInfo/dataAccessConditions")]
    _set_conditions(item, _is_true(root.findtext("private")), conditions)
    for agent in root.iterfind("agents/agent"):
        _add_participant(item, agent.get("role", ""), [get_element_text(agent)])
    for codes, tag in ((item.content_languages, "contentLanguages"), (item.subject_languages, "subjectLanguages")):
        for language in root.iterfind(f"{tag}/*"):
            codes |= _parse_language_code(language.get("code") or language.findtext("code") or language.text or "")
    item.parts = {get_element_text(name) for name in root.iterfind("files/file/name")} - {""}
    return item


def _add_participant(item: ArchiveItem, role: str, names: list[str]) -> None:
    """Add a participant if `role` implies that they are audible. The first of `names` is the display name."""
    role, names = role.strip().lower(), [name.strip() for name in names if name.strip()]
    if names and AUDIBLE_ROLE.fullmatch(role):
        item.participants.add(tuple(dict.fromkeys(names)))
        if role == "speaker":
            item.speakers.add(names[0])


def _parse_language_code(text: str) -> set[str]:
    """Return the ISO 639 code in text such as "erk", "Efate, South - erk", or a URL that ends in the code."""
    return set(re.findall(r"(?<![^\s/(\[#])[a-z]{2,3}(?=[)\]/]?$)|^[a-z]{3}(?= -)", text.strip()))


def _wrap_in_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _get_name(node: CrateNode) -> str:
    name = next(iter(_wrap_in_list(node.get("name") or node.get("@value") or node.get("@id"))), "")
    return _get_name(name) if isinstance(name, dict) else str(name)


def _get_file_name(node: CrateNode) -> str:
    return str(node.get("filename") or unquote(node["@id"]).rpartition("/")[2])


def _has_type(node: CrateNode, suffix: str) -> bool:
    types = _wrap_in_list(node.get("@type")) + _wrap_in_list(node.get("additionalType"))
    return any(str(name).lower().endswith(suffix) for name in types)


class _CrateReader:
    def __init__(self, path: Path) -> None:
        self.directory = path.parent
        self.nodes: dict[str, CrateNode] = {node["@id"]: node for node in json.loads(read_text(path))["@graph"]}

    def read_items(self) -> list[ArchiveItem]:
        descriptors = [node for key, node in self.nodes.items() if "ro-crate-metadata" in key and "about" in node]
        root = self.nodes[self._get_linked_nodes(descriptors[0], "about")[0]["@id"]]
        root_item = self._read_item(root)
        if not root_item.is_collection:
            return [root_item]
        members = [node for node in self.nodes.values() if node is not root and self._is_member(node)]
        # A public licence covers a collection's members. PARADISEC's "Open" does not: each item has its own.
        inherited = root if root_item.has_public_license else {}
        defaults = {key: inherited[key] for key in ("license", "private", *ACCESS_KEYS) if key in inherited}
        items = [self._read_item(defaults | node) for node in members]
        for item in items:
            item.owns_subdirectories = False
        return [root_item, *items]

    def _is_member(self, node: CrateNode) -> bool:
        return "hasPart" in node and (_has_type(node, "object") or _has_type(node, "item"))

    def _get_linked_nodes(self, node: CrateNode, *keys: str) -> list[CrateNode]:
        """Return the values of the properties `keys` of `node`, with each reference resolved in the graph."""
        values = (value for key in keys for value in _wrap_in_list(node.get(key)))
        references = [value if isinstance(value, dict) else {"@id": value} for value in values]
        return [reference | self.nodes.get(reference.get("@id", ""), {}) for reference in references]

    def _read_item(self, node: CrateNode) -> ArchiveItem:
        is_collection = _has_type(node, "collection") and not _has_type(node, "item")
        item = ArchiveItem(self.directory, self._get_identifier(node, is_collection), is_collection)
        _set_conditions(item, _is_true(node.get("private")), self._get_licenses(node))
        item.restriction = item.restriction or self._find_node_restriction(node)
        for role, person in self._iter_participants(node):
            full_name = " ".join(str(person.get(key) or "") for key in ("givenName", "familyName"))
            display_name = full_name if full_name.strip() and not person.get("name") else _get_name(person)
            _add_participant(
                item, role, [display_name, full_name, *map(str, _wrap_in_list(person.get("alternateName")))]
            )
        item.content_languages = self._get_language_codes(node, CONTENT_LANGUAGE_KEYS)
        item.subject_languages = self._get_language_codes(node, SUBJECT_LANGUAGE_KEYS)
        for file_node in self._get_linked_nodes(node, "hasPart"):
            if name := _get_file_name(file_node):
                item.parts.add(name)
                if restriction := self._find_node_restriction(file_node):
                    item.part_restrictions[get_part_key(name)] = f"{name}: {restriction}"
                if recordings := self._get_linked_nodes(file_node, "annotationOf", "ldac:annotationOf"):
                    item.annotated_recordings[get_part_key(name)] = list(map(_get_file_name, recordings))
        return item

    def _get_language_codes(self, node: CrateNode, keys: tuple[str, ...]) -> set[str]:
        languages = self._get_linked_nodes(node, *keys)
        values = (language.get("code") or language.get("iso639-3") or language.get("@id") for language in languages)
        return {code for value in values for code in _parse_language_code(str(value))}

    def _get_identifier(self, node: CrateNode, is_collection: bool) -> str:
        identifiers = self._get_linked_nodes(node, "identifier")
        values = {_get_name(identifier): str(identifier.get("value", "")) for identifier in identifiers}
        components = [values.get("collectionIdentifier"), values.get("itemIdentifier")]
        if url := next(filter(None, map(REPOSITORY_URL.search, [node["@id"], *values.values()])), None):
            components = [value or url_value for value, url_value in zip(components, url.groups(), strict=True)]
        if is_collection:
            return components[0] or ""
        return f"{components[0]}-{components[1]}" if all(components) else ""

    def _get_licenses(self, node: CrateNode) -> list[AccessCondition]:
        return [
            (_get_name(license_node), str(license_node.get("@id", "")), str(license_node.get("description") or ""))
            for license_node in self._get_linked_nodes(node, "license")
        ]

    def _find_node_restriction(self, node: CrateNode) -> str:
        """Return the restriction that `node` itself states. A node that states nothing has none."""
        names = map(_get_name, self._get_linked_nodes(node, *ACCESS_KEYS))
        conditions = [(name, "", "") for name in names if not UNRESTRICTED_ACCESS.fullmatch(name.strip())]
        return _find_restriction(_is_true(node.get("private")), [*self._get_licenses(node), *conditions])

    def _iter_participants(self, node: CrateNode) -> Iterator[tuple[str, CrateNode]]:
        for key in node:
            if AUDIBLE_ROLE.fullmatch(role := key.removeprefix("ldac:")):
                yield from ((role, person) for person in self._get_linked_nodes(node, key))
        # Older crates list contributors, each with its roles.
        for contributor in self._get_linked_nodes(node, "contributor"):
            for role_node in self._get_linked_nodes(contributor, "role", "roleName"):
                for person in self._get_linked_nodes(contributor, "contributor") or [contributor]:
                    yield re.split(r"[#/:]", _get_name(role_node))[-1], person
