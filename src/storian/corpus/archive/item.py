"""An archive item: its access conditions, participants, languages and files."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

# The suffix that a browser or a file manager appends to the stem of a second download.
COPY_SUFFIX = re.compile(r" ?\(\d{1,2}\)$")
# COLLECTION-ITEM at the start of a PARADISEC file name.
ARCHIVE_FILE_NAME = re.compile(r"([A-Z][A-Za-z]*\d+-\w+|[A-Z]{2,}-\w+)-(?=\w)")


def fold_file_name(name: str) -> str:
    """Return `name` in NFC and lower case: macOS decomposes accents, and both macOS and Windows ignore case."""
    return unicodedata.normalize("NFC", name).lower()


def get_part_key(file_name: str) -> str:
    """Return the key that a listed file shares with its second download and its conversion to another format."""
    return COPY_SUFFIX.sub("", fold_file_name(file_name.rpartition(".")[0] or file_name))


def derive_identifier(directory: Path) -> str:
    """Return the identifier that the layout COLLECTION/ITEM implies."""
    if directory.suffix.lower() == ".zip":
        return directory.stem
    return f"{directory.parent.name.removesuffix('.zip')}-{directory.name}"


@dataclass(eq=False)
class ArchiveItem:
    directory: Path
    identifier: str = ""  # as the metadata states it
    is_collection: bool = False
    owns_subdirectories: bool = True  # whether unlisted files in the subdirectories of `directory` belong to it
    aliases: set[str] = field(default_factory=set)  # further names that `permitted` and `without_items` accept
    restriction: str = ""  # empty only if the item is shown to be open
    conditions: list[str] = field(default_factory=list)
    has_public_license: bool = False
    speakers: set[str] = field(default_factory=set)  # display names of the participants with the role speaker
    participants: set[tuple[str, ...]] = field(default_factory=set)  # the names of each person who may be audible
    content_languages: set[str] = field(default_factory=set)  # codes of the languages spoken
    subject_languages: set[str] = field(default_factory=set)  # codes of the languages studied
    parts: set[str] = field(default_factory=set)  # the file names that the metadata lists (`hasPart` in an RO-Crate)
    part_restrictions: dict[str, str] = field(default_factory=dict)  # by part key, for a file with its own conditions
    annotated_recordings: dict[str, list[str]] = field(default_factory=dict)  # by the transcript's part key

    @property
    def name(self) -> str:
        return self.identifier or derive_identifier(self.directory)

    @property
    def languages(self) -> set[str]:
        """The codes that are both content and subject languages, or else the content languages, or else the subject.

        Neither set suffices: a Nafsan story also lists the English of its translation as a content language, and a
        Bislama story may have Nafsan as its subject language.
        """
        return self.content_languages & self.subject_languages or self.content_languages or self.subject_languages

    def get_all_names(self) -> set[str]:
        return {self.name, self.name.replace("-", "/", 1), *self.aliases}

    def merge(self, duplicate: "ArchiveItem") -> None:
        """Add what another metadata file states about this item. A restriction in either file applies."""
        self.identifier = self.identifier or duplicate.identifier
        self.restriction = self.restriction or duplicate.restriction
        self.owns_subdirectories |= duplicate.owns_subdirectories
        self.has_public_license &= duplicate.has_public_license
        self.conditions = list(dict.fromkeys([*self.conditions, *duplicate.conditions]))
        self.speakers |= duplicate.speakers
        self.participants |= duplicate.participants
        self.content_languages |= duplicate.content_languages
        self.subject_languages |= duplicate.subject_languages
        self.parts |= duplicate.parts
        self.part_restrictions |= duplicate.part_restrictions
        self.annotated_recordings |= duplicate.annotated_recordings
