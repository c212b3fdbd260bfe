"""Parser for the XML texts and word lists of the Pangloss Collection."""

from xml.etree.ElementTree import Element

from storian.formats.timestamps import build_timed_annotation
from storian.formats.transcript import SentenceRecord, Transcript
from storian.utils.text_files import get_element_text


def parse_pangloss(root: Element) -> Transcript:
    """A tier's name is its tag and `kindOf` attribute, as in FORM-phono. Its `type` is the tag."""
    sound_file = root.find("HEADER/SOUNDFILE")
    media_path = "" if sound_file is None else sound_file.get("href", "")
    units = root.iterfind("S" if root.tag == "TEXT" else "W")
    transcript = Transcript.from_records(map(_parse_unit, units), media_path)
    for tier in transcript.tiers:
        tier.type = tier.name.partition("-")[0]
    return transcript


def _parse_unit(unit: Element) -> SentenceRecord:
    """Parse a sentence (S) of a text or a word (W) of a word list."""
    audio = unit.find("AUDIO")
    times = {} if audio is None else audio.attrib
    annotation = build_timed_annotation(times.get("start"), times.get("end"), speaker=unit.get("who", ""))
    return annotation, _collect_forms(unit) | {"TRANSL": get_element_text(unit.find("TRANSL"))}


def _collect_forms(unit: Element) -> dict[str, str]:
    """Return the FORM texts of `unit` by tier name. If it has none, concatenate those of its words or morphemes."""
    forms = {
        "-".join(filter(None, ("FORM", form.get("kindOf")))): get_element_text(form) for form in unit.iterfind("FORM")
    }
    if any(forms.values()):
        return forms
    forms_by_child = [_collect_forms(child) for child in unit if child.tag in ("W", "M")]
    separator = "" if unit.tag == "W" else " "
    return {
        tier_name: separator.join(child_forms.get(tier_name, "").strip("-=") for child_forms in forms_by_child)
        for tier_name in dict.fromkeys(tier_name for child_forms in forms_by_child for tier_name in child_forms)
    }
