"""Praat TextGrids: text formats, duplicate tier names and trigraphs."""

import pytest
from praatio import textgrid

from storian.errors import StorianError
from storian.formats.readers.praat_trigraphs import decode_trigraphs
from tests.support.samples import (
    ANNOTATIONS,
    NORMALIZED_ANNOTATIONS,
    TRANSLATED_ANNOTATIONS,
    list_spans,
    read_sample_corpus,
)
from tests.support.transcript_writers import write_rows


def write_with_praatio(path, text_format="long_textgrid", **tiers):
    grid = textgrid.Textgrid()
    for name, annotations in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, annotations, 0, 3.5))
    grid.addTier(textgrid.PointTier("tones", [(0.5, "H")], 0, 3.5))
    grid.save(str(path), text_format, includeBlankSpaces=True)
    return path


def write_short_textgrid(path, tiers):
    """Write (name, annotations) pairs. Unlike praatio, this permits duplicate names and does not escape text."""
    tokens = ['"ooTextFile"', '"TextGrid"', 0, 3.5, "<exists>", len(tiers)]
    for name, annotations in tiers:
        tokens += ['"IntervalTier"', f'"{name}"', 0, 3.5, len(annotations)]
        tokens += [token for start, end, text in annotations for token in (start, end, f'"{text}"')]
    write_rows(path, [[token] for token in tokens])


@pytest.mark.parametrize("text_format", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_praatio_output(corpus_directory, text_format, encoding):
    annotations = [(start, end, f'"{text}" item [1]!') for start, end, text in ANNOTATIONS]
    turns = [(0.1, 1.1, "AA"), (1.2, 3.2, "BB")]
    path = write_with_praatio(corpus_directory / "a.TextGrid", text_format, Speaker=turns, Zelan=annotations)
    path.write_text(path.read_text("utf-8"), encoding)
    corpus = read_sample_corpus(corpus_directory)
    assert list_spans(corpus) == [(start, end, f"{text} item") for start, end, text in NORMALIZED_ANNOTATIONS]
    assert [utterance.speaker for utterance in corpus.utterances] == ["AA", "BB", "BB"]


def test_file_truncated_between_intervals_is_rejected(corpus_directory):
    path = write_with_praatio(corpus_directory / "a.TextGrid", Zelan=ANNOTATIONS)
    path.write_text(path.read_text("utf-8").partition("intervals [4]")[0], "utf-8")
    with pytest.raises(StorianError, match=r"a\.TextGrid.*truncated"):
        read_sample_corpus(corpus_directory)


@pytest.mark.parametrize("settings", [{}, {"tier": "Spoken"}])
def test_parallel_tiers_with_the_same_name_require_a_numbered_name(corpus_directory, settings):
    write_short_textgrid(corpus_directory / "a.TextGrid", [("Spoken", TRANSLATED_ANNOTATIONS), ("Spoken", ANNOTATIONS)])
    with pytest.raises(StorianError, match=r"(?s)Spoken#1: The meaning.*Spoken#2: Zela"):
        read_sample_corpus(corpus_directory, **settings)
    assert list_spans(read_sample_corpus(corpus_directory, tier="Spoken#2")) == NORMALIZED_ANNOTATIONS


@pytest.mark.parametrize("settings", [{}, {"tier": "Spoken"}])
def test_alternating_tiers_with_the_same_name_are_all_read(corpus_directory, settings):
    write_short_textgrid(corpus_directory / "a.TextGrid", [("Spoken", ANNOTATIONS[::2]), ("Spoken", ANNOTATIONS[1:2])])
    assert list_spans(read_sample_corpus(corpus_directory, **settings)) == NORMALIZED_ANNOTATIONS


def test_reader_decodes_trigraphs(corpus_directory):
    write_short_textgrid(corpus_directory / "a.TextGrid", [("tx", [(0.2, 1.0, r'\shema \ngo\:fri k\a""tu')])])
    assert list_spans(read_sample_corpus(corpus_directory)) == [(0.2, 1.0, "ʃema ŋoːri kätu")]


@pytest.mark.parametrize(
    ("encoded_text", "expected"),
    [
        (r"t\li\sh\^h\as\~^", "t\u0361ʃʰɑ\u0303"),
        (r"\e'\N~\c,\o/\al\?g", "éÑçøαʔ"),
        (r"\bssh 5\% ", "\\sh 5%"),
        ("rise/ fall\\ \\qq", "rise/ fall\\ \\qq"),
    ],
)
def test_decode_trigraphs(encoded_text, expected):
    assert decode_trigraphs(encoded_text) == expected
