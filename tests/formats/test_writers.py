from pathlib import Path
from xml.etree import ElementTree

import pytest
from praatio import textgrid

from storian.config.sections import SourceConfig
from storian.corpus.loader import read_corpus
from storian.errors import StorianError
from storian.formats.elan_writer import ElanDocumentEditor, has_empty_annotations
from storian.formats.readers.elan import parse_elan
from storian.formats.segment import Draft, Segment
from storian.formats.writers import WRITERS
from tests.support.samples import list_spans, read_sample_corpus, write_eaf, write_wav

SEGMENTS = [Segment(0.2, 1.0, "zela m̃oti", 0.9), Segment(1.0, 2.1, "ta'o ŋɯ", 0.25)]


def write_draft(format_name, segments):
    writer, recording = WRITERS[format_name], write_wav(Path("it's é.wav").absolute())
    path = recording.with_name(recording.stem + writer.suffix)
    path.write_text(writer.format_draft(Draft(segments, recording, 3.5, "transcription", path)), "utf-8")
    return path


def mark_as_corrected(path):
    """Follow the review instructions for the first segment, or else the whole file. Return the number of segments."""
    if ".draft" in path.name:
        path.rename(path.with_name(path.name.replace(".draft", "")))
        return len(SEGMENTS)
    path.write_text(path.read_text("utf-8").replace("0.90", ""), "utf-8")
    return 1


@pytest.mark.parametrize("format_name", WRITERS)
def test_draft_round_trips_but_is_not_a_transcript_until_it_is_corrected(format_name):
    path = write_draft(format_name, SEGMENTS)
    expected = [(segment.start, segment.end, segment.text) for segment in SEGMENTS]
    assert list_spans(read_corpus(SourceConfig(path="."), include_drafts=True)) == expected
    with pytest.raises(StorianError, match=r"unchecked machine draft: .*2 lines"):
        read_sample_corpus(".")
    corrected_count = mark_as_corrected(path)
    assert list_spans(read_sample_corpus(".")) == expected[:corrected_count]


def test_textgrid_escapes_quotes_and_has_an_interval_for_each_gap():
    path = write_draft("textgrid", [Segment(0.2, 1.0, 'a "b" c', 0.9), Segment(1.5, 2.0, "d", 0.25)])
    assert 'text = "a ""b"" c"' in path.read_text("utf-8")
    tiers = textgrid.openTextgrid(str(path), includeEmptyIntervals=True).tiers
    assert {tier.name: list(map(tuple, tier.entries)) for tier in tiers} == {
        "transcription": [(0, 0.2, ""), (0.2, 1, 'a "b" c'), (1, 1.5, ""), (1.5, 2, "d"), (2, 3.5, "")],
        "draft-confidence": [(0, 0.2, ""), (0.2, 1, "0.90"), (1, 1.5, ""), (1.5, 2, "0.25"), (2, 3.5, "")],
    }


def test_textgrid_without_segments_has_one_empty_interval_per_tier():
    tiers = textgrid.openTextgrid(str(write_draft("textgrid", [])), includeEmptyIntervals=True).tiers
    assert [list(map(tuple, tier.entries)) for tier in tiers] == [[(0, 3.5, "")]] * 2


@pytest.mark.parametrize(
    ("text", "is_aligned", "expected"), [("", True, True), (" ", True, True), ("", False, False), ("rem", True, False)]
)
def test_has_empty_annotations_agrees_with_the_editor(text, is_aligned, expected):
    path = write_eaf(Path("a.eaf"), {"tx": [(0.2, 1.0, "zela"), (1.3, 2.1, text)]})
    if not is_aligned:
        path.write_text(path.read_text().replace(' TIME_VALUE="2100"', ""))
    assert has_empty_annotations(path.name, parse_elan(ElementTree.parse(path).getroot()), ["tx"]) == expected
    assert bool(ElanDocumentEditor.read(path, ["tx"]).empty_annotations) == expected
