"""Text is decoded as it is declared, or is rejected with its file, its line and the key to set."""

import codecs

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from storian.config.sections import ExtraTextConfig, SourceConfig
from storian.config.yaml_loader import read_config_file
from storian.corpus.extra_text import read_extra_text
from storian.corpus.manifest import Corpus
from storian.errors import StorianError, UnreadableFileError
from storian.utils.text_files import read_text, read_xml
from tests.support.samples import (
    ANNOTATIONS,
    NORMALIZED_ANNOTATIONS,
    list_spans,
    read_sample_corpus,
    write_item,
    write_wav,
)
from tests.support.transcript_writers import TRANSCRIPT_WRITERS

PLAIN_TEXT_FILES = ["a.TextGrid", "toolbox.txt", "a.srt", "a.vtt", "a.txt", "a.tsv"]
LEGACY_TEXTS = {
    "macintosh": "tésa ñaru",
    "windows-1251": "зела моти",
    "windows-1252": "tésa œñu",
    "shift_jis": "山へいく",
}


def write_transcript(directory, name, text, encoding):
    write_wav(directory / "a.wav")
    TRANSCRIPT_WRITERS[name](path := directory / name, [(0.2, 1.4, text)])
    path.write_bytes(path.read_text("utf-8").encode(encoding))


def get_exclusion_details(corpus):
    return {exclusion.what: exclusion.detail for exclusion in corpus.exclusions}


@pytest.mark.parametrize("name", PLAIN_TEXT_FILES)
@pytest.mark.parametrize(("encoding", "text"), LEGACY_TEXTS.items())
def test_legacy_file_is_rejected_until_encoding_is_set(tmp_path, name, encoding, text):
    write_transcript(tmp_path, name, text, encoding)
    with pytest.raises(StorianError, match=rf"{name} \(line \d+ is not valid UTF-8 .*`encoding`.*--encoding"):
        read_sample_corpus(tmp_path)
    assert list_spans(read_sample_corpus(tmp_path, encoding=encoding)) == [(0.2, 1.4, text)]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("byte_order_mark", [b"", codecs.BOM_UTF8])
def test_error_names_the_line_and_the_byte(tmp_path, newline, byte_order_mark):
    (path := tmp_path / "a.txt").write_bytes(byte_order_mark + newline.join(["p̃a".encode(), b"", b"\x93nus", b"rem"]))
    with pytest.raises(UnreadableFileError, match=r"line 3 is not valid UTF-8 \(byte 0x93\)"):
        read_text(path, "utf-8")


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "mac-roman", "utf-16-le"])
@pytest.mark.parametrize("stray_byte", [b"", b"\x93"])
def test_utf8_file_is_never_decoded_as_another_encoding(tmp_path, encoding, stray_byte):
    (path := tmp_path / "a.txt").write_bytes("tésa ñaru\nélau".encode() + stray_byte)
    with pytest.raises(UnreadableFileError, match=r"line 1 is (UTF-8, which|not valid UTF-16)"):
        read_text(path, encoding)


def test_encoding_applies_only_to_files_that_declare_none(tmp_path):
    encodings_by_stem = {"legacy": "cp1252", "marked": "utf-8-sig", "wide": "utf-16", "unmarked": "utf-8"}
    for stem, encoding in encodings_by_stem.items():
        write_wav(tmp_path / f"{stem}.wav")
        (tmp_path / f"{stem}.txt").write_text(f"0.2\t1.4\ttésa {stem}\n", encoding)
    write_item(tmp_path, "xml")
    write_transcript(tmp_path, "a.cha", "tésa chat", "utf-8")
    corpus = read_sample_corpus(tmp_path, encoding="windows-1252")
    expected = {"tésa legacy", "tésa marked", "tésa wide", "tésa chat", *(text for *_, text in NORMALIZED_ANNOTATIONS)}
    assert {utterance.text for utterance in corpus.utterances} == expected
    assert "remove `encoding`" in get_exclusion_details(corpus)["unmarked.txt"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_byte_order_mark_requires_the_encoding_key(tmp_path, encoding):
    write_wav(tmp_path / "a.wav")
    (tmp_path / "a.txt").write_text("zela moti", encoding)
    with pytest.raises(StorianError, match="UTF-16 with no byte-order mark"):
        read_sample_corpus(tmp_path)
    assert list_spans(read_sample_corpus(tmp_path, encoding=encoding)) == [(0, 3.5, "zela moti")]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], derandomize=True, max_examples=60)
@given(
    text=st.text(st.characters(categories=["L", "M", "Zs"]), max_size=20),
    file_encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    configured_encoding=st.sampled_from(["utf-8", "cp1252", "cp1251", "cp932", "mac-roman", "utf-16-le"]),
)
def test_unicode_file_is_decoded_exactly_or_rejected(tmp_path, text, file_encoding, configured_encoding):
    (path := tmp_path / "a.txt").write_text(text, file_encoding)
    try:
        assert read_text(path, configured_encoding) == text
    except UnreadableFileError:
        assert file_encoding == "utf-8" != configured_encoding


@pytest.mark.parametrize(
    ("declared", "actual", "text"),
    [
        ("ISO-8859-13", "iso8859-13", "tēnā"),
        ("ISO-8859-1", "cp1252", "ta’é"),
        ("Shift_JIS", "cp932", "山へいく"),
        ("UTF-16", "utf-16", "p̃a"),
        ("UTF-16BE", "utf-16-be", "p̃a"),
        ("utf-16", "utf-8", "p̃a"),
        ("ISO-8859-1", "utf-8-sig", "p̃a"),
    ],
)
def test_xml_is_decoded_as_declared(tmp_path, declared, actual, text):
    (path := tmp_path / "a.xml").write_text(f"<?xml version='1.0' encoding='{declared}'?>\n<a>{text}</a>", actual)
    assert read_xml(path).text == text


@pytest.mark.parametrize(
    ("declared", "actual", "message"),
    [
        ("UTF-8", "cp1252", "line 2 is not valid UTF-8"),
        ("ISO-8859-1", "utf-8", 'line 2 is UTF-8.*encoding="UTF-8"'),
        ("hex", "utf-8", "'hex' is not a known character encoding"),
    ],
)
def test_xml_that_contradicts_its_declaration_is_excluded(tmp_path, declared, actual, message):
    (path := tmp_path / "a.xml").write_text(f'<?xml version="1.0" encoding="{declared}"?>\n<a>tésa</a>', actual)
    with pytest.raises(UnreadableFileError, match=message):
        read_xml(path)


def test_invalid_file_does_not_affect_other_files(tmp_path):
    write_item(tmp_path, "a")
    path = write_item(tmp_path, "b", ANNOTATIONS[:2])
    path.write_bytes(path.read_bytes().replace(b"Kodi", b"K\xe9di"))
    corpus = read_sample_corpus(tmp_path, encoding="windows-1252")
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS
    assert "not valid UTF-8" in get_exclusion_details(corpus)["b.eaf"]


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("utf-8", ["UTF8", " utf 8", "utf-8-sig", "UTF-8 with BOM"]),
        ("cp1252", ["Windows 1252", "win1252", "CP-1252", "1252", "Latin 1", "ISO_8859-1"]),
        ("mac-roman", ["MacRoman", "Mac OS Roman", "macintosh", "x-mac-roman"]),
        ("utf-16-le", ["UTF-16LE", "utf-16"]),
        ("cp850", ["cp850", "IBM850"]),
        ("cp874", ["windows-874", "TIS-620"]),
    ],
)
def test_encoding_names_are_normalized(expected, names):
    assert {SourceConfig(path="x", encoding=name).encoding for name in names} == {expected}
    assert SourceConfig(path="x", encoding=expected).encoding == expected


@pytest.mark.parametrize("name", ["hex", "rot13", "zlib", "unicode_escape", "idna", "ANSI", "replacement", "a\0"])
def test_name_that_is_not_a_character_encoding_is_rejected(name):
    with pytest.raises(ValidationError, match="not a known character encoding"):
        SourceConfig(path="x", encoding=name)


def test_extra_text_uses_the_encoding_of_its_language(tmp_path):
    (path := tmp_path / "story.txt").write_text("Zela.\nTésa ñaru.", "mac-roman")
    entries, corpus = [ExtraTextConfig(path=str(path))], Corpus([], [])
    with pytest.raises(StorianError, match=r"story\.txt.*line 2 is not valid UTF-8.*`encoding`"):
        read_extra_text(entries, SourceConfig(path=str(tmp_path)), corpus)
    (text_source,), _ = read_extra_text(entries, SourceConfig(path=str(tmp_path), encoding="macintosh"), corpus)
    assert text_source.lines == ["zela", "tésa ñaru"]


def test_config_in_a_code_page_is_rejected(tmp_path):
    (path := tmp_path / "c.yaml").write_text("name: s\nlanguages: {né: {path: .}}", "cp1252")
    with pytest.raises(StorianError, match=r"c\.yaml.*line 2 is not valid UTF-8.*save the file as UTF-8\.$"):
        read_config_file(path)
