"""Toolbox's audio references."""

import pytest

from tests.support.samples import ANNOTATIONS, NORMALIZED_ANNOTATIONS, list_spans, read_sample_corpus, write_wav
from tests.support.transcript_writers import format_annotations


@pytest.mark.parametrize(
    "template",
    [
        "a.wav {number:03d} {start} {end}",
        "a.mp3, 7:{number}, {start}, {end}",
        '"a.wav" s{number} {start} {end}',
        "a {number} {start} {end}",
        "{number:03d} {start} {end}",
        "a.wav {start} {end} {number}",
        "a.wav {start}-{end}",
        "a.wav\n\\as {start}\n\\ae {end}",
    ],
)
def test_audio_reference_notations(corpus_directory, template):
    text = format_annotations(f"\\ref {{number}}\n\\aud {template}\n\\tx {{text}}\n", ANNOTATIONS)
    (corpus_directory / "a.txt").write_text(text, "utf-8")
    assert list_spans(read_sample_corpus(corpus_directory)) == NORMALIZED_ANNOTATIONS


@pytest.mark.parametrize(
    ("references", "expected_recordings"),
    [
        (["tape 2 0.2 1.0", "tape 2 1.3 2.1"], ["tape 2.wav", "tape 2.wav"]),
        (["tape 1 0 1", "tape 2 0 1"], ["tape 1.wav", "tape 2.wav"]),
    ],
)
def test_number_in_recording_name_is_retained(tmp_path, references, expected_recordings):
    for stem in ("tape", "tape 1", "tape 2"):
        write_wav(tmp_path / f"{stem}.wav")
    records = (f"\\ref {index}\n\\aud {value}\n\\tx zela {'a' * index}\n" for index, value in enumerate(references))
    (tmp_path / "texts.txt").write_text("".join(records))
    assert [utterance.recording for utterance in read_sample_corpus(tmp_path).utterances] == expected_recordings
