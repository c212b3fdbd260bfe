"""Copies of a recording are detected under other paths, names and formats."""

import shutil
import zipfile

import pytest

from storian.corpus.duplicates import DuplicateDetector
from storian.corpus.manifest import ExclusionReason
from tests.support.samples import (
    ANNOTATIONS,
    NORMALIZED_ANNOTATIONS,
    convert_to_flac,
    generate_noise,
    list_exclusions,
    list_recordings,
    list_spans,
    read_sample_corpus,
    write_eaf,
    write_item,
    write_wav,
)


@pytest.mark.parametrize("copy_name", ["backup/a.wav", "backup/renamed.wav", "export/a.flac"])
def test_duplicate_recording_is_merged_into_its_original(tmp_path, copy_name):
    write_item(tmp_path)
    write_item(tmp_path / "another speaker", "b")
    (path := tmp_path / copy_name).parent.mkdir()
    (convert_to_flac if path.suffix == ".flac" else shutil.copy)(tmp_path / "a.wav", path)
    write_eaf(path.with_suffix(".eaf"), {"default": [*ANNOTATIONS[:2], (2.4, 3.0, "Tivo ram?")]})
    corpus = read_sample_corpus(tmp_path)
    assert (list_spans(corpus), list_recordings(corpus)) == (NORMALIZED_ANNOTATIONS * 2, ["a.wav", "b.wav"])
    assert list_exclusions(corpus)[ExclusionReason.RECORDING_DUPLICATE] == [copy_name]


@pytest.mark.parametrize(
    ("file_name", "seconds", "seed", "is_copy"),
    [
        ("renamed.wav", 2, 0, True),
        ("A.wav", 2.1, 1, True),
        ("a.wav", 3, 0, False),
        ("same-size.wav", 2, 1, False),
    ],
)
def test_copy_has_the_same_contents_or_the_same_stem_and_duration(tmp_path, file_name, seconds, seed, is_copy):
    original_path = write_wav(tmp_path / "a.wav", samples=generate_noise(2, 0))
    path = write_wav(tmp_path / "backup" / file_name, samples=generate_noise(seconds, seed))
    assert DuplicateDetector([original_path]).has_copy_of(path) == is_copy


def test_detector_ignores_deleted_files_and_zip_members(tmp_path):
    path = write_wav(tmp_path / "audio" / "a.wav")
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    assert not DuplicateDetector([tmp_path / "a.wav", tmp_path / "empty.zip" / "a.wav"]).has_copy_of(path)
