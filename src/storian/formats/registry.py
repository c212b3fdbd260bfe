"""The reader for each transcript format.

To add a format, write a module in `readers/` and register its function in READERS. An XML format that shares a
suffix with others, such as .xml, is registered in XML_PARSERS instead.
"""

from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element

from storian.errors import UnreadableFileError
from storian.formats.readers import (
    chat,
    delimited,
    elan,
    eopas,
    excel,
    flex,
    librispeech,
    pangloss,
    plain_text,
    praat,
    subtitles,
    toolbox,
    transcriber,
)
from storian.formats.transcript import Transcript
from storian.utils.text_files import read_xml

# Keyed by the tag of the root element.
XML_PARSERS: dict[str, Callable[[Element], Transcript]] = {
    "ANNOTATION_DOCUMENT": elan.parse_elan,
    "Trans": transcriber.parse_transcriber,
    "eopas": eopas.parse_eopas,
    "document": flex.parse_flextext,
    "database": toolbox.parse_toolbox_xml,
    "TEXT": pangloss.parse_pangloss,
    "WORDLIST": pangloss.parse_pangloss,
}


def _read_xml_transcript(path: Path, encoding: str) -> Transcript:
    """Dispatch on the root element. `encoding` is ignored, since an XML file declares its encoding."""
    if (root := read_xml(path)).tag not in XML_PARSERS:
        raise UnreadableFileError("it is not an ELAN, Transcriber, EOPAS, FLEx, Toolbox or Pangloss document")
    return XML_PARSERS[root.tag](root)


# Keyed by lowercase suffix, in order of priority: if two files transcribe the same speech, the earlier format is used.
# A reader takes a path and the configured encoding, and raises UnreadableFileError for an invalid file.
READERS: dict[str, Callable[[Path, str], Transcript]] = {
    ".eaf": _read_xml_transcript,
    ".textgrid": praat.read_textgrid,
    ".trs": _read_xml_transcript,
    ".flextext": _read_xml_transcript,
    ".xml": _read_xml_transcript,
    ".ixt": _read_xml_transcript,
    ".cha": chat.read_chat,
    **dict.fromkeys((".tbt", ".tbx", ".sht"), toolbox.read_toolbox),
    ".xlsx": excel.read_excel,
    ".csv": delimited.read_delimited,
    ".tsv": delimited.read_delimited,
    ".trans.txt": librispeech.read_librispeech,
    ".txt": plain_text.read_plain_text,
    ".lab": plain_text.read_plain_text,
    ".vtt": subtitles.read_subtitles,
    ".srt": subtitles.read_subtitles,
}


def read_aligned_transcript(path: Path, suffix: str, encoding: str) -> Transcript:
    """Read `path` with the reader of `suffix`. Raise UnreadableFileError if its format has times, and it has none."""
    if (transcript := READERS[suffix](path, encoding)).is_unaligned:
        raise UnreadableFileError("it has no timestamps; align it with its recording, or list it under `extra_text`")
    return transcript


def get_format_suffix(path: Path) -> str | None:
    """Return the first key of READERS that ends the name of `path`, or None if the format is unsupported."""
    file_name = path.name.lower()
    return next((suffix for suffix in READERS if file_name.endswith(suffix)), None)
