"""Reader for Toolbox texts, in Standard Format (backslash markers) or as Toolbox's XML export."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from storian.errors import UnreadableFileError
from storian.formats.media_types import MEDIA_SUFFIXES
from storian.formats.timestamps import build_timed_annotation
from storian.formats.transcript import SentenceRecord, Transcript
from storian.utils.text_files import get_element_text, read_text_with_unix_newlines

ToolboxField = tuple[str, str]  # the lowercase marker and its value

# Markers of metadata. Every other marker becomes a tier.
ROLE_BY_MARKER = {
    **dict.fromkeys(("elanbegin", "begin", "start", "as"), "start"),
    **dict.fromkeys(("elanend", "end", "ae"), "end"),
    **dict.fromkeys(("aud", "audio", "snd", "sound", "wav", "sf"), "audio"),
    **dict.fromkeys(("elanparticipant", "sp", "spk", "spkr", "speaker"), "speaker"),
    **dict.fromkeys(("elanmediaurl", "elanmediamime", "elanmediaextracted", "elanmediaorigin"), "header"),
}
RECORD_MARKERS = {"ref", "id", "itm"}  # each starts a record
# An optional recording name, a start and an end. An integer after two decimal times is a sentence number.
AUDIO_REFERENCE = re.compile(
    r"(?:(.*?[^\s,;])[\s,;]+)??(?:(\d*[:.][\d:.]+)[\s,;–-]+(\d*[:.][\d:.]+)(?:[\s,;]+\d+)?|([\d:.]+)[\s,;]+([\d:.]+))"
)
MAX_AUDIO_REFERENCE_CHARACTERS = 300  # bounds the backtracking of AUDIO_REFERENCE
NUMBERED_NAME = re.compile(r"(?:(.*?[^\s,;])[\s,;]+)?([a-zA-Z#]?\d[\d:.]*[a-z]?)")  # an optional name, then a number
MAX_SENTENCE_OVERLAP_SECONDS = 0.5


def is_toolbox(text: str) -> bool:
    return bool(re.match(r"\s*\\\w", text) or re.search(r"(?m)^\\(_sh|ref|tx) ", text))


def read_toolbox(path: Path, encoding: str) -> Transcript:
    return parse_toolbox(read_text_with_unix_newlines(path, encoding))


def parse_toolbox(text: str) -> Transcript:
    if not is_toolbox(text):
        raise UnreadableFileError("it has no Toolbox marker such as \\_sh or \\ref")
    return _build_transcript(split_fields(text))


def parse_toolbox_xml(root: Element) -> Transcript:
    return _build_transcript(list_xml_fields(root))


def split_fields(text: str) -> list[ToolboxField]:
    tokenized_fields = (field_text.split() for field_text in re.split(r"(?m)^[ \t]*\\(?=\w)", text)[1:])
    return [(marker.lower(), " ".join(words)) for marker, *words in tokenized_fields if not marker.startswith("_")]


def list_xml_fields(root: Element) -> list[ToolboxField]:
    return [(element.tag.lower(), get_element_text(element)) for element in root.iter() if not len(element)]


def _build_transcript(fields: list[ToolboxField]) -> Transcript:
    # A recording can be named without times, above the sentences that it applies to or at the end of the file.
    media_names = {value for marker, value in fields if marker == "elanmediaurl" or _is_media_name(marker, value)}
    media_url = min(media_names, key=lambda name: (not name.lower().endswith(".wav"), name), default="")
    has_multiple_recordings = len({Path(name).stem for name in media_names}) > 1
    records, current_media_name = [], ""
    for record_fields in _group_fields_by_record(fields):
        names = (value for marker, value in record_fields if _is_media_name(marker, value))
        current_media_name = next(names, current_media_name)
        records.append(_parse_record(record_fields, current_media_name if has_multiple_recordings else ""))
    transcript = Transcript.from_records(_remove_sentence_numbers(records), unquote(media_url).removeprefix("file:"))
    if origin_ms := next((value for marker, value in fields if marker == "elanmediaorigin" and value.isdecimal()), ""):
        transcript.media_links = [replace(link, offset=int(origin_ms) / 1000) for link in transcript.media_links]
    return transcript


def _group_fields_by_record(fields: list[ToolboxField]) -> list[list[ToolboxField]]:
    """Split `fields` at each of RECORD_MARKERS. If none occurs, the file's first marker is the record marker."""
    markers = [marker for marker, _ in fields]
    record_markers = RECORD_MARKERS.intersection(markers) or set(markers[:1])
    groups: list[list[ToolboxField]] = [[]]
    for marker, value in fields:
        if marker in record_markers:
            groups.append([])
        else:
            groups[-1].append((marker, value))
    return groups


def _parse_record(fields: Iterable[ToolboxField], media_path: str) -> SentenceRecord:
    """Concatenate repeated markers: a long sentence wraps over several \\tx lines, with its glosses between them."""
    values_by_marker, metadata = defaultdict(list), {}
    for marker, value in fields:
        if marker in ROLE_BY_MARKER:
            metadata[ROLE_BY_MARKER[marker]] = value
        else:
            values_by_marker[marker].append(value)
    start, end = metadata.get("start"), metadata.get("end")
    if match := _match_audio_reference(metadata.get("audio", "")):
        media_path, start, end = match[1] or media_path, match[2] or match[4], match[3] or match[5]
    annotation = build_timed_annotation(start, end, speaker=metadata.get("speaker", ""), media_path=media_path)
    return annotation, {marker: " ".join(values).strip() for marker, values in values_by_marker.items()}


def _match_audio_reference(value: str) -> re.Match[str] | None:
    return AUDIO_REFERENCE.fullmatch(value[-MAX_AUDIO_REFERENCE_CHARACTERS:])


def _is_media_name(marker: str, value: str) -> bool:
    """Return whether a field names a recording and has no times."""
    return ROLE_BY_MARKER.get(marker) == "audio" and bool(value) and not _match_audio_reference(value)


def _remove_sentence_numbers(records: list[SentenceRecord]) -> list[SentenceRecord]:
    """Remove the sentence number from each `media_path` that was parsed from a field like `\\aud a.wav 001 0.2 1.4`.

    Without a file extension, the number in `tape 2` may belong to the name. It is a sentence number only if it changes
    between consecutive records while the times continue to increase.
    """
    numbered_annotations = [
        (annotation, match) for annotation, _ in records if (match := NUMBERED_NAME.fullmatch(annotation.media_path))
    ]
    continuation_count = sum(
        match[1] == next_match[1]
        and match[2] != next_match[2]
        and annotation.start < (annotation.end or 0) <= next_annotation.start + MAX_SENTENCE_OVERLAP_SECONDS
        for (annotation, match), (next_annotation, next_match) in pairwise(numbered_annotations)
    )
    are_sentence_numbers = continuation_count > max(len(numbered_annotations) - 1, 0) / 2
    corrected_paths = {
        annotation.media_path: name
        for annotation, match in numbered_annotations
        if (name := match[1] or "").strip('"').lower().endswith(MEDIA_SUFFIXES) or are_sentence_numbers
    }
    corrected_records = []
    for annotation, texts in records:
        media_path = corrected_paths.get(annotation.media_path, annotation.media_path).strip('"')
        corrected_records.append((replace(annotation, media_path=media_path), texts))
    return corrected_records
