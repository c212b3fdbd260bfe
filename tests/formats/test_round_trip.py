"""Properties that every transcript format must satisfy."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from storian.errors import StorianError
from tests.support.samples import (
    ANNOTATIONS,
    NORMALIZED_ANNOTATIONS,
    list_exclusions,
    list_spans,
    read_sample_corpus,
    write_item,
)
from tests.support.transcript_writers import TRANSCRIPT_WRITERS

WORDS = st.sampled_from(["zela", "m̃oti", "ŋɯ", "é", "ʻa", "ta'o", "ñu"])
SENTENCES = st.lists(WORDS, min_size=1, max_size=6).map(" ".join)
# All examples of a test share one directory, and each overwrites the transcript.
SHARED_DIRECTORY_SETTINGS = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)


@pytest.mark.parametrize("file_name", TRANSCRIPT_WRITERS)
@SHARED_DIRECTORY_SETTINGS
@given(rows=st.lists(st.tuples(st.integers(0, 200), st.integers(800, 1000), SENTENCES), min_size=1, max_size=7))
def test_round_trip_preserves_times_and_text(corpus_directory, file_name, rows):
    annotations = [
        (round(second + start_ms / 1000, 3), round(second + end_ms / 1000, 3), text)
        for second, (start_ms, end_ms, text) in enumerate(rows)
    ]
    # A table without a recording column is paired by its stem.
    TRANSCRIPT_WRITERS[file_name](corpus_directory / file_name.replace("unicode", "a"), annotations)
    corpus = read_sample_corpus(corpus_directory)
    assert (list_spans(corpus), corpus.exclusions) == (annotations, [])


@pytest.mark.parametrize("file_name", TRANSCRIPT_WRITERS)
@SHARED_DIRECTORY_SETTINGS
@given(position=st.floats(0, 1), deleted_count=st.integers(0, 6000), inserted_bytes=st.binary(max_size=6))
def test_corrupt_file_is_read_or_reported_without_affecting_other_files(
    corpus_directory, file_name, position, deleted_count, inserted_bytes
):
    write_item(corpus_directory / "other", "intact")
    TRANSCRIPT_WRITERS[file_name](path := corpus_directory / file_name, ANNOTATIONS)
    data = path.read_bytes()
    offset = int(position * len(data))
    path.write_bytes(data[:offset] + inserted_bytes + data[offset + deleted_count :])
    try:
        corpus = read_sample_corpus(corpus_directory)
    except StorianError as error:  # corruption can also make the tier selection ambiguous
        assert file_name in str(error)
        return
    intact_texts = [utterance.text for utterance in corpus.utterances if utterance.recording == "intact.wav"]
    assert intact_texts == [text for *_, text in NORMALIZED_ANNOTATIONS]
    is_reported = any(file_name in exclusion.what for exclusion in corpus.exclusions)
    assert is_reported or len(corpus.utterances) > len(intact_texts)


def test_transcript_in_all_formats_is_counted_once(corpus_directory):
    for file_name, write_transcript in TRANSCRIPT_WRITERS.items():
        write_transcript(corpus_directory / file_name, ANNOTATIONS)
    corpus = read_sample_corpus(corpus_directory)
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS
    exclusions = list_exclusions(corpus)
    assert exclusions["recording not found"] == ["unicode.txt"]  # it has no media link and a different stem
    assert len(exclusions["transcribed more than once"]) == len(ANNOTATIONS) * (len(TRANSCRIPT_WRITERS) - 2)
