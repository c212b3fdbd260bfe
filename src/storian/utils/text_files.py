"""Size-limited reading of a file or zip member as bytes, text or XML."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from storian.errors import UnreadableFileError
from storian.utils.text_encoding import decode_text, normalize_encoding_name
from storian.utils.zip_paths import get_file_size, open_binary

MAX_FILE_BYTES = 100 * 10**6
MAX_TSV_BYTES = 2 * 10**9  # admits Common Voice's largest lists
MAX_XML_DEPTH = 100
XML_CHUNK_CHARACTERS = 2**16
XML_DECLARATION = re.compile(rb"""\s*<\?xml\s[^<>]*?encoding\s*=\s*["']([^"'<>]{1,40})["']""")
XML_UTF16_PREFIXES = {b"<\0": "utf-16-le", b"\0<": "utf-16-be"}  # XML 1.0, appendix F


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`. Raise UnreadableFileError if it exceeds the size limit for its suffix."""
    max_bytes = MAX_TSV_BYTES if path.suffix.lower() == ".tsv" else MAX_FILE_BYTES
    if (byte_count := get_file_size(path)) > max_bytes:
        raise UnreadableFileError(
            f"its size of {byte_count / 1e6:,.0f} MB exceeds the limit of {max_bytes // 10**6:,} MB; split the file"
        )
    with open_binary(path) as file:
        return file.read()


def read_text(path: Path, encoding: str | None = None) -> str:
    """Decode by its byte-order mark, else by `encoding`, else as UTF-8. Invalid text raises UnreadableFileError.

    `encoding` is the value of the config key, or None for a file to which that key does not apply.
    """
    invalid_byte_hint = "correct that line, or save the file as UTF-8"
    if encoding:
        invalid_byte_hint += ", or specify its encoding with the key `encoding` or with --encoding"
    utf8_conflict_hint = (
        "convert the other files to UTF-8 and remove `encoding`, or save this file with a byte-order mark"
    )
    return decode_text(read_bytes(path), encoding or "utf-8", invalid_byte_hint, utf8_conflict_hint)


def read_text_with_unix_newlines(path: Path, encoding: str | None = None) -> str:
    """Return the result of `read_text`, with CRLF and CR converted to LF."""
    return read_text(path, encoding).replace("\r\n", "\n").replace("\r", "\n")


def read_xml(path: Path, with_comments: bool = False) -> Element:
    """Return the root element of an XML file, with namespaces removed from all tags.

    The XML declaration determines the encoding. No DTD is fetched. Raise UnreadableFileError if the document is
    malformed, declares entities, or is nested deeper than MAX_XML_DEPTH.
    """
    data = read_bytes(path)
    text = decode_text(
        data,
        _detect_xml_encoding(data),
        invalid_byte_hint=(
            "correct that line, or the encoding in the XML declaration (the key `encoding` does not apply to XML)"
        ),
        utf8_conflict_hint='set encoding="UTF-8" in its XML declaration',
    ).lstrip()
    del data  # reduces peak memory while the tree is built
    if "<!ENTITY" in text:
        raise UnreadableFileError(
            "it declares XML entities, which are not expanded; save it without <!ENTITY> declarations"
        )
    builder = TreeBuilder(insert_comments=with_comments)
    wrapper = builder.start("wrapper", {})  # gives access to the partial tree during parsing
    parser = XMLParser(target=builder)
    try:
        for start in range(0, len(text), XML_CHUNK_CHARACTERS):
            parser.feed(text[start : start + XML_CHUNK_CHARACTERS])
            _check_xml_depth(wrapper, last_child_only=True)  # rejects a deep document before it is fully in memory
        parser.close()
    except (ParseError, ValueError) as error:
        raise UnreadableFileError(f"its XML is broken ({error}); restore it from a backup") from None
    _check_xml_depth(wrapper, last_child_only=False)
    if "xmlns" in text:
        for element in filter(_has_tag_name, wrapper.iter()):
            element.tag = element.tag.rpartition("}")[2]
    return next(filter(_has_tag_name, wrapper))


def get_element_text(element: Element | None) -> str:
    """Return the text of `element` and its descendants with whitespace collapsed, or "" for None."""
    return "" if element is None else " ".join("".join(element.itertext()).split())


def _detect_xml_encoding(data: bytes) -> str:
    if not (declaration := XML_DECLARATION.match(data)):
        return XML_UTF16_PREFIXES.get(data[:2], "utf-8")
    try:
        encoding = normalize_encoding_name(declaration[1].decode("ascii", "replace"))
    except ValueError as error:
        raise UnreadableFileError(f"its XML declaration is invalid: {error}") from None
    # A declaration that is readable as ASCII is not UTF-16. .NET programs write UTF-8 files with this declaration.
    return "utf-8" if encoding.startswith("utf-16") else encoding


def _has_tag_name(element: Element) -> bool:
    """Return False for a comment, whose `tag` is a function."""
    return isinstance(element.tag, str)


def _check_xml_depth(wrapper: Element, last_child_only: bool) -> None:
    """Raise UnreadableFileError if `wrapper` has descendants more than MAX_XML_DEPTH levels below it."""
    elements = [wrapper]
    for _ in range(MAX_XML_DEPTH + 1):
        elements = [child for element in elements for child in (element[-1:] if last_child_only else element)]
        if not elements:
            return
    raise UnreadableFileError(f"its XML is nested more than {MAX_XML_DEPTH} levels deep, which exceeds the limit")
