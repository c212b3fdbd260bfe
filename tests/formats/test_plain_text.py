"""Detection of timed and untimed text in .txt files."""

import pytest

from tests.support.samples import (
    ANNOTATIONS,
    NORMALIZED_ANNOTATIONS,
    list_spans,
    read_sample_corpus,
    write_item,
    write_wav,
)


def test_untimed_text_is_used_only_for_a_short_clip_with_the_same_stem(tmp_path):
    write_item(tmp_path, "aligned")
    for stem, duration in (("clip", 1), ("tape", 61)):
        write_wav(tmp_path / "audio" / f"{stem}.wav", duration)
    for stem in ("aligned", "clip", "tape", "README"):
        (tmp_path / f"{stem}.txt").write_text("Audio, he said.\nZela!")
    corpus = read_sample_corpus(tmp_path)
    assert list_spans(corpus) == [*NORMALIZED_ANNOTATIONS, (0, 1, "audio he said zela")]
    excluded_files = {exclusion.what for exclusion in corpus.exclusions}
    assert excluded_files == {"aligned.txt", "tape.txt", "README.txt", "audio/tape.wav"}


@pytest.mark.parametrize(
    "row_template",
    [
        "{};{};{}",
        "{},{},{}",
        '"{}"\t"{}"\t"{}"',
        "{} {} {}",
        "{:e}\t{:e}\t{}",
        "tx\tAA\t{}\t{}\t{}",  # ELAN's tab-delimited export
    ],
)
def test_timed_rows_are_not_read_as_untimed_text(corpus_directory, row_template):
    text = "\n".join(row_template.format(*annotation) for annotation in ANNOTATIONS)
    (corpus_directory / "a.txt").write_text(text, "utf-8")
    assert list_spans(read_sample_corpus(corpus_directory)) == NORMALIZED_ANNOTATIONS
