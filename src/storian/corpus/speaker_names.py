"""Parse speaker names, and decide which of them denote the same person."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache

PLACEHOLDER = re.compile(r"|unknown|unk|unspecified|unidentified|none|anon(ymous)?|x{3,}")
# Labels that denote a different person in each file: template defaults and roles.
GENERIC_NAME = re.compile(
    r"\w|\w? ?\d{1,2}|(sp|spk|spkr|speaker|participant|par|voice|locuteur|loc|hablante) ?(\d{1,3}|\w)?"
    r"|chi|mot|fat|inv|int|adu|exp|sis|bro|(target )?(child|adult)|mother|father|investigator|interviewe[er]"
    r"|researcher|consultant|narrator|linguist|main|default"
)
TITLES = {"mr", "mrs", "ms", "miss", "dr", "prof", "chief", "pastor", "rev"}
LABEL_SEPARATOR = re.compile(r"\s*[+&/;|]\s*|\s+and\s+")
MIN_SPELLING_SIMILARITY = 0.85
MAX_CODE_CHARACTERS = 4


@dataclass(frozen=True)
class SpeakerName:
    """A name whose equality ignores case, accents, punctuation and word order."""

    key: str
    words: tuple[str, ...] = field(compare=False)
    text: str = field(compare=False)

    @property
    def is_generic(self) -> bool:
        return bool(GENERIC_NAME.fullmatch(" ".join(self.words)) or PLACEHOLDER.fullmatch(self.key))

    @property
    def is_proper(self) -> bool:
        """Whether this is a personal name or initials, which match approximately. Numbered ids match exactly."""
        return "".join(self.words).isalpha() and not self.is_generic

    @property
    def is_full(self) -> bool:
        return len(self.words) > 1 and self.is_proper

    def is_abbreviated_by(self, short_name: "SpeakerName") -> bool:
        """Return whether `short_name` is the initials of this name, or one of its words."""
        if not self.is_full or len(short_name.words) != 1 or not short_name.is_proper:
            return False
        initials = "".join(word[0] for word in self.words)
        return short_name.key in (initials, initials[0] + initials[-1], initials[:2], *self.words)


SpeakerAliases = frozenset[SpeakerName]  # the names that one file gives one person


@lru_cache(maxsize=4096)
def parse_name(text: str) -> SpeakerName:
    # Only Latin diacritics are dropped: in other scripts, combining marks are vowels.
    folded_text = re.sub("[\u0300-\u036f'’ʻʼ]", "", unicodedata.normalize("NFKD", text)).casefold()
    family_name, _, given_names = folded_text.partition(",")
    reordered_text = f"{given_names} {family_name}"
    characters = (character if unicodedata.category(character)[0] in "LMN" else " " for character in reordered_text)
    words = "".join(characters).split()
    if len(words) > 1 and text != text.upper():
        words = [word for word in words if word not in TITLES] or words
    if all(len(word) == 1 for word in words):  # A.L.
        words = ["".join(words)]
    is_ordered = any(map(str.isdigit, "".join(words)))
    return SpeakerName(" ".join(words if is_ordered else sorted(words)), tuple(words), " ".join(text.split()))


def parse_aliases(texts: Iterable[str]) -> SpeakerAliases:
    """Parse the names of one person, omitting placeholders such as "unknown"."""
    return frozenset(name for name in map(parse_name, texts) if not PLACEHOLDER.fullmatch(name.key))


def split_speaker_label(label: str) -> list[str]:
    """Return `label`, then each name in it if it joins several, as AL+BB does. "Lee, Ann" is a single name."""
    names = []
    for component in LABEL_SEPARATOR.split(label):
        fields = [text.strip() for text in component.split(",")]
        are_codes = all(text.isupper() and len(text) <= MAX_CODE_CHARACTERS for text in fields)
        are_full_names = all(" " in text for text in fields)
        names += fields if are_codes or are_full_names else [component]
    return [label, *names] if len(names) > 1 else [label]


def _are_variants(first: SpeakerName, second: SpeakerName) -> bool:
    """Return whether two full names can be one person's: Ann Lee, A. Lee, Ann Marie Lee."""
    shorter_words, longer_words = sorted((first.words, second.words), key=len)
    unmatched_words = list(longer_words)
    for word in sorted(shorter_words, key=lambda word: word not in longer_words):
        matches = [
            candidate for candidate in unmatched_words if word in (candidate, candidate[0]) or candidate == word[0]
        ]
        if not matches:
            return False
        unmatched_words.remove(word if word in matches else matches[0])
    return any(len(word) > 1 and word in longer_words for word in shorter_words)


class _SpeakerIdentity:
    """The names that have been linked to one person so far."""

    def __init__(self, names: Iterable[SpeakerName], rosters: set[frozenset[SpeakerName]]) -> None:
        self.names, self._rosters = set(names), rosters
        self._proper_names = [name for name in self.names if name.is_proper]
        full_names = [name for name in self._proper_names if name.is_full]
        # Matching is not transitive through initials: A. Lee matches Ann Lee, but must not then match Alan Lee.
        self._full_names = [name for name in full_names if min(map(len, name.words)) > 1] or full_names

    def shares_name_with(self, aliases: SpeakerAliases) -> bool:
        return any(not self._is_coincidence(name, aliases) for name in aliases & self.names)

    def has_similar_name(self, aliases: SpeakerAliases) -> bool:
        """Return whether one of `aliases` is a variant, an abbreviation or an expansion of a linked name."""
        proper_names = [name for name in aliases if name.is_proper] if self._proper_names else []
        if not proper_names or self._is_on_roster_with(aliases):
            return False
        if self._full_names and (full_names := [name for name in proper_names if name.is_full]):
            return any(map(self._is_variant, full_names))
        return any(
            name.is_abbreviated_by(linked_name)
            or linked_name.is_abbreviated_by(name)
            or "".join(name.words) == "".join(linked_name.words)
            for name in proper_names
            for linked_name in self._proper_names
        )

    def _is_variant(self, full_name: SpeakerName) -> bool:
        return any(_are_variants(full_name, linked_name) for linked_name in self._full_names)

    def _is_respelling(self, name: SpeakerName) -> bool:
        """Return whether `name` is a close spelling of a linked full name.

        This is evidence only together with a shared code: by itself, Maria Sope is not Mario Sope.
        """
        ratios = (SequenceMatcher(None, name.key, linked_name.key).ratio() for linked_name in self._full_names)
        return name.is_full and (self._is_variant(name) or max(ratios) >= MIN_SPELLING_SIMILARITY)

    def _is_coincidence(self, shared_name: SpeakerName, aliases: SpeakerAliases) -> bool:
        """Return whether `aliases` denote a different person, although they include the linked name `shared_name`."""
        unlinked_names = [name for name in aliases - self.names if not name.is_generic]
        if shared_name.is_generic:
            return bool(unlinked_names)
        if shared_name.is_full or not self._full_names or any(map(self._is_respelling, unlinked_names)):
            return False
        if any(
            name.is_abbreviated_by(shared_name) for name in unlinked_names
        ):  # AL is Alan Long here, and Ann Lee elsewhere
            return True
        is_personal = not shared_name.text.islower() or any(
            name.is_abbreviated_by(shared_name) for name in self._full_names
        )
        return bool(unlinked_names) and not is_personal  # the suffix of ft@en

    def _is_on_roster_with(self, aliases: SpeakerAliases) -> bool:
        """Return whether some file gives a linked name and one of `aliases` to different people."""
        return any(roster & self.names and roster & (aliases - self.names) for roster in self._rosters)


def find_matching_aliases(
    names: SpeakerAliases, alias_groups: set[SpeakerAliases], rosters: set[frozenset[SpeakerName]]
) -> set[SpeakerAliases]:
    """Return the `alias_groups` that denote, or may denote, the person called `names`.

    Each of `rosters` holds names that one file gives to different people. Stated links are followed before initials
    and short forms, so that a known full name can rule out another person with the same initials.
    """
    matches: set[SpeakerAliases] = set()
    while True:
        identity, unmatched = _SpeakerIdentity(names.union(*matches), rosters), alias_groups - matches
        new_matches = set(filter(identity.shares_name_with, unmatched))
        new_matches = new_matches or set(filter(identity.has_similar_name, unmatched))
        if not new_matches:
            return matches
        matches |= new_matches
