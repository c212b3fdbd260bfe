"""Normalization of encoding names, and strict decoding that never returns misdecoded text."""

import codecs
import re

import webencodings

from storian.errors import UnreadableFileError

ENCODING_ALIASES = {
    "mac-os-roman": "mac-roman",
    "utf-8-sig": "utf-8",
    "utf-8-bom": "utf-8",
    "utf-8-with-bom": "utf-8",
}
# Python registers these as text codecs, but no editor saves a file in them.
ESCAPE_CODECS = {"charmap", "idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape"}
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e\x0f\x1b]")  # occurs in UTF-16 and ISO-2022, and not in UTF-8 text


def normalize_encoding_name(name: str) -> str:
    """Return the Python codec name for `name`, which is a WHATWG label or a Python alias.

    As in a browser, a label means the superset that programs write under it: latin-1 is cp1252, and shift_jis cp932.
    Raise ValueError if `name` is not a character encoding.
    """
    label = re.sub(r"^(?:windows|win|cp)-?(?=\d)", "cp", re.sub(r"[\s_]+", "-", name.strip().lower()))
    label = ENCODING_ALIASES.get(label, label)
    try:
        web_encoding = webencodings.lookup(label) or webencodings.lookup(codecs.lookup(label).name)
        codec_name = codecs.lookup(web_encoding.codec_info.name if web_encoding else label).name
        if codec_name in ESCAPE_CODECS:
            raise LookupError(name)
        "a".encode(codec_name)  # raises LookupError for a binary codec such as hex
    except (LookupError, ValueError):
        examples = "utf-8, windows-1252, windows-1251, macintosh or utf-16le"
        raise ValueError(f"'{name}' is not a known character encoding. Use a name such as {examples}") from None
    return codec_name


def decode_text(data: bytes, encoding: str, invalid_byte_hint: str, utf8_conflict_hint: str) -> str:
    """Decode `data` according to its byte-order mark, or else as `encoding`.

    Raise UnreadableFileError with the line number if `data` is invalid; the message ends with `invalid_byte_hint`.
    If `data` is UTF-8 but `encoding` is another encoding, the message ends with `utf8_conflict_hint`.
    """
    default_encoding = webencodings.Encoding(encoding, codecs.lookup(encoding))
    try:
        text, actual_encoding = webencodings.decode(data, default_encoding, errors="strict")
    except UnicodeDecodeError as error:
        codec_name = error.encoding if error.encoding.startswith("utf") else encoding  # code pages report "charmap"
        line_number = _count_lines(error.object[: error.start].decode(codec_name, "replace"))
        invalid_byte = f"byte 0x{error.object[error.start]:02X}"
        raise UnreadableFileError(
            f"line {line_number} is not valid {codec_name.upper()} ({invalid_byte}); {invalid_byte_hint}"
        ) from None
    if "\0" in text.rstrip("\0"):
        line_number = _count_lines(text.partition("\0")[0])
        cause = "so the file is binary, corrupt, UTF-32, or UTF-16 with no byte-order mark"
        raise UnreadableFileError(f"line {line_number} has a NUL character, {cause}; {invalid_byte_hint}")
    if encoding != "utf-8" and actual_encoding is default_encoding and (line_number := _find_utf8_line(data, text)):
        raise UnreadableFileError(
            f"line {line_number} is UTF-8, which {encoding.upper()} would decode incorrectly; {utf8_conflict_hint}"
        )
    return str(text)


def _find_utf8_line(data: bytes, text: str) -> int:
    """Return the number of the first line in which `text` misdecodes `data` if `data` is mostly UTF-8, else 0.

    An 8-bit code page accepts almost any bytes, so strict decoding alone does not reject a UTF-8 file.
    """
    utf8_text = data.decode("utf-8", "replace")
    invalid_count = utf8_text.count("\ufffd")
    multibyte_count = len(utf8_text) - len(utf8_text.encode("ascii", "ignore")) - invalid_count
    if utf8_text == text or invalid_count > multibyte_count or CONTROL_BYTE.search(data):
        return 0
    mismatch_indices = (
        index
        for index, (utf8_character, character) in enumerate(zip(utf8_text, text, strict=False))
        if utf8_character not in (character, "\ufffd")
    )
    return _count_lines(utf8_text[: next(mismatch_indices, 0)])


def _count_lines(text: str) -> int:
    return 1 + text.count("\n") + text.count("\r") - text.count("\r\n")
