"""Write a draft as a new ELAN file, or fill the empty annotations of an existing one."""

import mimetypes
import os
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from storian.formats.draft_markers import DRAFT_TIER_NAME
from storian.formats.readers.elan import ElanDocument, parse_elan
from storian.formats.segment import Draft, Segment, format_confidence
from storian.formats.tiers.selection import select_tiers_to_fill
from storian.formats.transcript import Transcript
from storian.utils.text_files import read_xml

ELAN_SUFFIX = ".eaf"
SCHEMA_ATTRIBUTES = {
    "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd"
}
# The schema requires the root's children in this order.
ELEMENT_ORDER = ("LICENSE", "HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE", "LOCALE", "LANGUAGE", "CONSTRAINT")
SYMBOLIC_ASSOCIATION = "Symbolic_Association"


@dataclass(frozen=True)
class EmptyAnnotation:
    tier_name: str
    element: Element
    start: float  # seconds on the document's timeline, which excludes TIME_ORIGIN
    end: float


def has_empty_annotations(file_name: str, transcript: Transcript, tier_patterns: list[str]) -> bool:
    """Return whether `ElanDocumentEditor.read` would find an annotation to fill in the file of this `transcript`."""
    return any(
        not annotation.text and not annotation.error_message
        for tier in select_tiers_to_fill(file_name, transcript, tier_patterns)
        for annotation in tier.annotations
    )


def format_elan(draft: Draft) -> str:
    """Return a new document with one tier of text and one of confidences."""
    date = datetime.now().astimezone().isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", SCHEMA_ATTRIBUTES, AUTHOR="", DATE=date, FORMAT="3.0", VERSION="3.0")
    SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    time_order = SubElement(root, "TIME_ORDER")
    tier = SubElement(root, "TIER", ANNOTATOR="Storian", LINGUISTIC_TYPE_REF="utterance", TIER_ID=draft.tier_name)
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="utterance", TIME_ALIGNABLE="true")
    annotations = []
    for number, segment in enumerate(draft.segments, start=1):
        element = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{number}")
        for attribute, time in (("TIME_SLOT_REF1", segment.start), ("TIME_SLOT_REF2", segment.end)):
            element.set(attribute, slot_id := f"ts{len(time_order) + 1}")
            SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot_id, TIME_VALUE=str(round(time * 1000)))
        annotations.append(EmptyAnnotation(draft.tier_name, element, segment.start, segment.end))
    editor = ElanDocumentEditor(root, annotations, draft.output_path.parent)
    editor.fill_annotations(draft.segments)
    return editor.serialize(draft.recording, draft.output_path)


@dataclass(frozen=True)
class ElanDocumentEditor:
    """Edits an ELAN document in memory, and preserves everything that it does not fill."""

    root: Element
    empty_annotations: list[EmptyAnnotation]
    source_directory: Path  # the base of the document's relative URLs

    @classmethod
    def read(cls, path: Path, tier_patterns: list[str]) -> Self:
        """Find the empty, time-aligned annotations of the tiers in `tier_patterns`, or else of the inferred tiers."""
        root = read_xml(path, with_comments=True)
        tier_names = {tier.name for tier in select_tiers_to_fill(path.name, parse_elan(root), tier_patterns)}
        document, annotations = ElanDocument(root), []
        for tier_name in sorted(tier_names):
            for element in document.tier_elements[tier_name].iterfind("ANNOTATION/*"):
                start, end = document.get_time_span(document.find_aligned_element(element))
                if not (element.findtext("ANNOTATION_VALUE") or "").strip() and start is not None and end is not None:
                    annotations.append(EmptyAnnotation(tier_name, element, start, end))
        return cls(root, annotations, path.parent)

    def fill_annotations(self, segments: list[Segment]) -> None:
        """Write each segment's text and confidence to the corresponding element of `empty_annotations`."""
        last_id = self._find_last_annotation_id()
        tier_names = dict.fromkeys(annotation.tier_name for annotation in self.empty_annotations)
        confidence_tiers = {name: self._get_or_create_confidence_tier(name) for name in tier_names}
        # An annotation that was drafted before and then emptied may still have its confidence annotation.
        existing_confidences = {
            element.get("ANNOTATION_REF"): element
            for tier in confidence_tiers.values()
            for element in tier.iterfind("ANNOTATION/*")
        }
        for annotation, segment in zip(self.empty_annotations, segments, strict=True):
            if not segment.text:
                continue
            annotation_id = annotation.element.attrib["ANNOTATION_ID"]
            if (confidence := existing_confidences.get(annotation_id)) is None:
                last_id += 1
                wrapper = SubElement(confidence_tiers[annotation.tier_name], "ANNOTATION")
                confidence = SubElement(
                    wrapper, "REF_ANNOTATION", ANNOTATION_ID=f"a{last_id}", ANNOTATION_REF=annotation_id
                )
            _get_or_create_child(annotation.element, "ANNOTATION_VALUE").text = segment.text
            _get_or_create_child(confidence, "ANNOTATION_VALUE").text = format_confidence(segment)
        header = _get_or_create_child(self.root, "HEADER")
        _get_or_create_child(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(last_id)

    def serialize(self, recording: Path, output_path: Path, time_origin: float = 0.0) -> str:
        """Link the document to `recording`, rebase its URLs for `output_path`, and return its XML. Call it once."""
        header = _get_or_create_child(self.root, "HEADER")
        for element in header:
            for attribute in ("RELATIVE_MEDIA_URL", "RELATIVE_LINK_URL"):
                if url := element.get(attribute):
                    linked_path = self.source_directory / url.removeprefix("file:")
                    element.set(attribute, format_relative_url(linked_path, output_path.parent))
        _link_recording(header, recording, output_path.parent, time_origin)
        indent(self.root, "    ")
        return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(self.root, "unicode")}\n'

    def _find_last_annotation_id(self) -> int:
        """Return the highest number among ids of the form that ELAN generates, such as a12."""
        ids = (element.get("ANNOTATION_ID", "") for element in self.root.iterfind("TIER/ANNOTATION/*"))
        return max((int(id_[1:]) for id_ in ids if re.fullmatch(r"a\d+", id_)), default=0)

    def _get_or_create_confidence_tier(self, parent_name: str) -> Element:
        confidence_tiers = [
            tier for tier in self.root.iterfind("TIER") if tier.attrib["TIER_ID"].lower().startswith(DRAFT_TIER_NAME)
        ]
        for tier in confidence_tiers:
            if tier.get("PARENT_REF") == parent_name:
                return tier
        linguistic_type = _get_or_create_child(self.root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=DRAFT_TIER_NAME)
        linguistic_type.attrib |= {"CONSTRAINTS": SYMBOLIC_ASSOCIATION, "TIME_ALIGNABLE": "false"}
        _get_or_create_child(self.root, "CONSTRAINT", STEREOTYPE=SYMBOLIC_ASSOCIATION)
        name = f"{DRAFT_TIER_NAME}@{parent_name}" if confidence_tiers else DRAFT_TIER_NAME
        return _get_or_create_child(
            self.root, "TIER", TIER_ID=name, PARENT_REF=parent_name, LINGUISTIC_TYPE_REF=DRAFT_TIER_NAME
        )


def format_relative_url(path: Path, base_directory: Path) -> str:
    try:
        url = Path(os.path.relpath(path, base_directory)).as_posix()
    except ValueError:  # the two are on different Windows drives
        return path.as_posix()
    return url if url.startswith("../") else f"./{url}"


def _link_recording(header: Element, recording: Path, output_directory: Path, time_origin: float) -> None:
    """Point the media descriptor that has the recording's file name to `recording`. Add one if there is none."""
    descriptors = header.findall("MEDIA_DESCRIPTOR")
    urls = (unquote(descriptor.get("MEDIA_URL", "")).replace("\\", "/") for descriptor in descriptors)
    file_names = [PurePosixPath(url).name for url in urls]
    if recording.name in file_names:
        descriptor = descriptors[file_names.index(recording.name)]
    else:
        mime_type = "audio/x-wav" if recording.suffix.lower() == ".wav" else mimetypes.guess_type(recording.name)[0]
        header.insert(0, descriptor := Element("MEDIA_DESCRIPTOR", MIME_TYPE=mime_type or "unknown"))
        if time_origin:
            descriptor.set("TIME_ORIGIN", str(round(time_origin * 1000)))
    # ELAN itself writes these URLs without percent-encoding.
    descriptor.set("MEDIA_URL", unquote(recording.absolute().as_uri()))
    descriptor.set("RELATIVE_MEDIA_URL", format_relative_url(recording, output_directory))


def _get_or_create_child(parent: Element, tag: str, **attributes: str) -> Element:
    """Return the child with this `tag` and these `attributes`. A new one is inserted where the schema requires it."""
    for child in parent.iterfind(tag):
        if attributes.items() <= child.attrib.items():
            return child
    index = len(parent)
    if tag in ELEMENT_ORDER:
        preceding_tags = ELEMENT_ORDER[: ELEMENT_ORDER.index(tag) + 1]
        index = max((position for position, child in enumerate(parent, 1) if child.tag in preceding_tags), default=0)
    parent.insert(index, child := Element(tag, attributes))
    return child
