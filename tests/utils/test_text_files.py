"""Size and nesting limits: a file that exceeds them is excluded, and the other files are read."""

import zipfile

import pytest

from storian.formats.readers import excel
from storian.utils import text_files
from tests.support.samples import (
    NORMALIZED_ANNOTATIONS,
    list_exclusions,
    list_spans,
    read_sample_corpus,
    write_eaf,
    write_item,
    write_wav,
)


def get_exclusion_detail(directory, file_name):
    """Read `directory` together with a valid transcript, and return the reason for excluding `file_name`."""
    write_item(directory, "valid")
    corpus = read_sample_corpus(directory)
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS
    assert list_exclusions(corpus)["transcript not read"] == [file_name]
    return next(exclusion.detail for exclusion in corpus.exclusions if exclusion.what == file_name)


@pytest.mark.parametrize(
    "document",
    ["<a>" * 200_000, "<TEXT>" + "<W>" * 101 + "</W>" * 101 + "<S/></TEXT>"],
    ids=["unclosed elements", "nesting before the last child"],
)
def test_deeply_nested_xml_is_excluded(tmp_path, document):
    (tmp_path / "a.xml").write_text(document)
    assert "nested more than 100" in get_exclusion_detail(tmp_path, "a.xml")


def test_xml_entities_are_not_expanded(tmp_path):
    write_wav(tmp_path / "a.wav")
    document = write_eaf(tmp_path / "a.eaf").read_text("utf-8").replace("Tivo", "&word;")
    (tmp_path / "a.eaf").write_text(f'<!DOCTYPE x [<!ENTITY word "expanded">]>{document}', "utf-8")
    assert "XML entities" in get_exclusion_detail(tmp_path, "a.eaf")


def test_file_above_size_limit_is_excluded(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_FILE_BYTES", 10**6)
    (tmp_path / "a.srt").write_bytes(bytes(10**6 + 1))
    assert "exceeds the limit of 1 MB" in get_exclusion_detail(tmp_path, "a.srt")


def test_workbook_above_size_limit_when_decompressed_is_excluded(tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "MAX_FILE_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as workbook:
        workbook.writestr("xl/sharedStrings.xml", bytes(10**6 + 1))
    assert "uncompressed size exceeds the limit of 1 MB" in get_exclusion_detail(tmp_path, "a.xlsx")
