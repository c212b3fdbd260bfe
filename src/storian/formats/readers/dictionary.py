"""Readers for the vernacular text of LIFT and Toolbox dictionaries. Neither returns a gloss or a translation."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from storian.formats.readers.toolbox import ToolboxField
from storian.utils.text_files import get_element_text

HEADWORD_MARKER = "lx"
# In MDF: the lexeme, its citation form, a subentry, a variant, an example, and the forms of a paradigm.
VERNACULAR_MARKERS = {HEADWORD_MARKER, "lc", "se", "va", "xv", "pdv", "sg", "pl"}
TOOLBOX_STYLE_CODE = re.compile(r"\|[a-z]{1,4}\{([^{}]*)\}|(?<!\w)fv:|\|[bir]")
LIFT_FORM_PATHS = ("lexical-unit/form", "citation/form", "variant/form")
LIFT_AFFIX_TYPE = re.compile(r"(?:pre|suf|in|circum|simul|supra)fix|\w+ing interfix")
AUDIO_WRITING_SYSTEM = re.compile(r"-x-audio", re.I)  # its text is a file name
PHONETIC_WRITING_SYSTEM = re.compile(r"fonipa|-x-[ep]\w*ic\b|\bipa\b", re.I)
AFFIX_MARKS = tuple("-=‑–")


@dataclass
class Dictionary:
    """A field is a marker in Toolbox, and a writing system in LIFT."""

    default_fields: set[str] = field(default_factory=set)  # those that are read unless `tier` selects others
    texts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by field
    affix_counts: Counter[str] = field(default_factory=Counter)  # by field; an affix is not a word, so not in `texts`

    def add_text(self, field_name: str, text: str, is_affix: bool = False) -> None:
        texts = self.texts[field_name]
        if is_affix or (" " not in text and (text.startswith(AFFIX_MARKS) or text.endswith(AFFIX_MARKS))):
            self.affix_counts[field_name] += 1
        elif text:
            texts.append(text)


def parse_lift(root: Element) -> Dictionary:
    """The default field is the writing system of most headwords, and a phonetic one only if there is no other."""
    dictionary, headword_counts = Dictionary(), Counter[str]()
    for entry in root.iterfind("entry"):
        if entry.get("dateDeleted"):
            continue
        morph_types = (trait.get("value", "") for trait in entry.iterfind("trait[@name='morph-type']"))
        is_affix = any(map(LIFT_AFFIX_TYPE.fullmatch, morph_types))
        for path in (*LIFT_FORM_PATHS, ".//example/form"):
            for form in entry.iterfind(path):
                writing_system, text = form.get("lang", ""), get_element_text(form.find("text"))
                if text and not AUDIO_WRITING_SYSTEM.search(writing_system):
                    dictionary.add_text(writing_system, text, is_affix and path in LIFT_FORM_PATHS)
                    if path in LIFT_FORM_PATHS:
                        headword_counts[writing_system] += 1
    ranked = sorted(
        headword_counts, key=lambda name: (bool(PHONETIC_WRITING_SYSTEM.search(name)), -headword_counts[name])
    )
    dictionary.default_fields = set(ranked[:1])
    return dictionary


def is_toolbox_dictionary(fields: list[ToolboxField]) -> bool:
    """An interlinear text may also have lexemes, below its \\tx line."""
    markers = {marker for marker, _ in fields}
    return HEADWORD_MARKER in markers and "tx" not in markers


def parse_toolbox_dictionary(fields: Iterable[ToolboxField]) -> Dictionary:
    dictionary = Dictionary(VERNACULAR_MARKERS)
    for marker, value in fields:
        dictionary.add_text(marker, TOOLBOX_STYLE_CODE.sub(r"\1", value))
    return dictionary
