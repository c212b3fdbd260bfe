"""Parser for ELAN annotation files (.eaf)."""

from bisect import bisect_right
from collections import defaultdict
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from storian.errors import UnreadableFileError
from storian.formats.transcript import NOT_ALIGNED_MESSAGE, Annotation, MediaLink, Tier, Transcript

OptionalTimeSpan = tuple[float | None, float | None]  # start and end in seconds; None for an unaligned time slot


def parse_elan(root: Element) -> Transcript:
    try:
        document = ElanDocument(root)
        return Transcript([document.build_tier(element) for element in root.iterfind("TIER")], _parse_media_links(root))
    except (KeyError, ValueError, RecursionError) as error:
        raise UnreadableFileError(
            f"it has a missing or invalid reference ({error}); open and save it in ELAN"
        ) from None


def _parse_media_links(root: Element) -> list[MediaLink]:
    return [
        MediaLink(unquote(url).removeprefix("file:"), float(descriptor.get("TIME_ORIGIN") or 0) / 1000)
        for descriptor in root.iterfind("HEADER/MEDIA_DESCRIPTOR")
        for url in (descriptor.get("RELATIVE_MEDIA_URL"), descriptor.get("MEDIA_URL"))
        if url
    ]


class ElanDocument:
    """An index of an EAF tree that resolves the references between its time slots, tiers and annotations."""

    def __init__(self, root: Element) -> None:
        self.tier_elements = {tier.attrib["TIER_ID"]: tier for tier in root.iterfind("TIER")}
        self._seconds_by_slot_id = {
            slot.attrib["TIME_SLOT_ID"]: float(value) / 1000 if (value := slot.get("TIME_VALUE")) else None
            for slot in root.iter("TIME_SLOT")
        }
        self._annotations_by_id = {
            annotation.attrib["ANNOTATION_ID"]: annotation
            for tier in root.iterfind("TIER")
            for annotation in _list_annotations(tier)
        }
        self._constraints_by_type_id = {
            linguistic_type.get("LINGUISTIC_TYPE_ID"): linguistic_type.get("CONSTRAINTS")
            for linguistic_type in root.iterfind("LINGUISTIC_TYPE")
        }
        self._parents_by_word: dict[Element, Element] = {}  # time-aligned words have no ANNOTATION_REF
        for tier in self.tier_elements.values():
            self._link_words_to_parents(tier)

    def build_tier(self, tier: Element) -> Tier:
        """Convert a TIER element. Annotations that subdivide the same time-aligned annotation are concatenated."""
        groups = defaultdict(list)
        for element in _list_annotations(tier):
            groups[self.find_aligned_element(element)].append(element)
        annotations = []
        for aligned_element, elements in groups.items():
            text = " ".join(map(_get_value, _sort_words(elements))) if len(elements) > 1 else _get_value(elements[0])
            start, end = self.get_time_span(aligned_element)
            if start is None or end is None:
                annotations.append(Annotation(text, error_message=NOT_ALIGNED_MESSAGE))
            else:
                annotations.append(Annotation(text, start, end))
        return Tier(
            tier.attrib["TIER_ID"],
            annotations,
            type=tier.get("LINGUISTIC_TYPE_REF", ""),
            parent=tier.get("PARENT_REF", ""),
            speaker=self._find_participant(tier),
            has_joined_words=max(map(len, groups.values()), default=0) > 1,
        )

    def get_time_span(self, annotation: Element) -> OptionalTimeSpan:
        """Return the times of an ALIGNABLE_ANNOTATION element."""
        return (
            self._seconds_by_slot_id[annotation.attrib["TIME_SLOT_REF1"]],
            self._seconds_by_slot_id[annotation.attrib["TIME_SLOT_REF2"]],
        )

    def find_aligned_element(self, annotation: Element) -> Element:
        """Return the ALIGNABLE_ANNOTATION that provides the times of `annotation`: itself or an ancestor."""
        if annotation.tag == "REF_ANNOTATION":
            return self.find_aligned_element(self._annotations_by_id[annotation.attrib["ANNOTATION_REF"]])
        if annotation in self._parents_by_word:
            return self.find_aligned_element(self._parents_by_word[annotation])
        return annotation

    def _find_participant(self, tier: Element) -> str:
        """Return the participant of `tier`, or else of its nearest ancestor that has a participant."""
        parent_tier = self.tier_elements.get(tier.get("PARENT_REF", ""))
        participant = tier.get("PARTICIPANT", "").strip()
        return participant or (self._find_participant(parent_tier) if parent_tier is not None else "")

    def _link_words_to_parents(self, tier: Element) -> None:
        """If `tier` subdivides its parent tier into time-aligned words, record each word's parent annotation."""
        parent_tier = self.tier_elements.get(tier.get("PARENT_REF", ""))
        constraint = self._constraints_by_type_id.get(tier.get("LINGUISTIC_TYPE_REF"))
        if parent_tier is None or constraint not in ("Time_Subdivision", "Included_In"):
            return
        annotations = tier.findall("ANNOTATION/ALIGNABLE_ANNOTATION")
        is_fully_aligned = all(None not in self.get_time_span(annotation) for annotation in annotations)
        if is_fully_aligned and any(" " in _get_value(annotation) for annotation in annotations):
            return  # time-aligned phrases remain separate annotations
        parents = parent_tier.findall("ANNOTATION/ALIGNABLE_ANNOTATION")
        if constraint == "Included_In":
            self._link_by_time(annotations, parents)
        else:
            self._link_by_time_slots(annotations, parents)

    def _link_by_time(self, words: list[Element], parents: list[Element]) -> None:
        def get_start(annotation: Element) -> float:
            return self.get_time_span(annotation)[0] or 0.0

        parents = sorted(parents, key=get_start)
        for word in words:
            index = bisect_right(parents, get_start(word), key=get_start) - 1
            if index >= 0 and get_start(word) < (self.get_time_span(parents[index])[1] or 0):
                self._parents_by_word[word] = parents[index]

    def _link_by_time_slots(self, words: list[Element], parents: list[Element]) -> None:
        """In a time subdivision, consecutive words share a time slot, and the first starts at the parent's slot."""
        words_by_start_slot = {word.attrib["TIME_SLOT_REF1"]: word for word in words}
        for parent in parents:
            slot_id = parent.attrib["TIME_SLOT_REF1"]
            while slot_id != parent.attrib["TIME_SLOT_REF2"] and slot_id in words_by_start_slot:
                word = words_by_start_slot.pop(slot_id)
                self._parents_by_word[word] = parent
                slot_id = word.attrib["TIME_SLOT_REF2"]


def _list_annotations(tier: Element) -> list[Element]:
    # Several times faster than the path "ANNOTATION/*".
    return [annotation for wrapper in tier.findall("ANNOTATION") for annotation in wrapper]


def _get_value(annotation: Element) -> str:
    return (annotation.findtext("ANNOTATION_VALUE") or "").strip()


def _sort_words(words: list[Element]) -> list[Element]:
    """Order `words` by PREVIOUS_ANNOTATION, since a word that was inserted later can occur anywhere in the file.

    If the references do not form a single chain, return `words` in document order.
    """
    words_by_previous_id = {word.get("PREVIOUS_ANNOTATION"): word for word in words}
    sorted_words = [word for word in words if not word.get("PREVIOUS_ANNOTATION")]
    if len(sorted_words) != 1:
        return words
    while (next_word := words_by_previous_id.pop(sorted_words[-1].attrib["ANNOTATION_ID"], None)) is not None:
        sorted_words.append(next_word)
    return sorted_words if len(sorted_words) == len(words) else words
