"""Files are found in zips and under the `audio` paths."""

import zipfile
from dataclasses import replace

import pytest

from storian.corpus.audio_cache import decode_corpus_audio
from storian.corpus.manifest import ExclusionReason
from storian.errors import StorianError
from storian.utils import zip_paths
from tests.support.samples import (
    NORMALIZED_ANNOTATIONS,
    TRANSLATED_ANNOTATIONS,
    convert_to_flac,
    list_exclusions,
    list_spans,
    read_sample_corpus,
    write_crate,
    write_eaf,
    write_item,
)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zip_gives_the_same_utterances_and_audio_as_its_directory(tmp_path, compression):
    directory = tmp_path / "XX1"
    for item in ("001", "002", "003"):
        write_item(directory / item, f'l\'été "{item}"')
    convert_to_flac(wav_path := next((directory / "002").glob("*.wav")), wav_path.with_suffix(".flac"))
    wav_path.unlink()
    write_crate(directory / "003", "Closed")
    with zipfile.ZipFile(tmp_path / "download.ZIP", "w", compression) as archive:
        for path in directory.rglob("*"):
            archive.write(path, path.relative_to(tmp_path))
        archive.writestr("__MACOSX/XX1/._a.eaf", "x")
        archive.writestr("../../escaped.doc", "x")
    unzipped, zipped = (
        decode_corpus_audio(read_sample_corpus(path)) for path in (directory, tmp_path / "download.ZIP")
    )
    assert [replace(utterance, path="") for utterance in zipped.utterances] == [
        replace(utterance, path="") for utterance in unzipped.utterances
    ]
    assert list_exclusions(zipped) == {
        ExclusionReason.ITEM_NOT_OPEN: ["XX1-003"],
        ExclusionReason.UNSUPPORTED_FORMAT: ["escaped.doc"],
    }
    assert not list(tmp_path.parent.rglob("escaped.doc"))
    # A zip beside its extracted directory adds no utterance.
    assert len(read_sample_corpus(tmp_path).utterances) == len(unzipped.utterances) == 6


def test_damaged_zip_is_excluded_and_oversized_zip_is_rejected(tmp_path, monkeypatch):
    write_item(tmp_path)
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04 and no more")
    assert list_exclusions(read_sample_corpus(tmp_path)) == {ExclusionReason.ZIP_UNREADABLE: ["cut.zip"]}
    monkeypatch.setattr(zip_paths, "MAX_UNCOMPRESSED_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("b.wav", bytes(10**6 + 1))
    with pytest.raises(StorianError, match=r"big\.zip' would unpack to"):
        read_sample_corpus(tmp_path)


def test_audio_paths_provide_recordings_and_metadata_but_no_transcripts(tmp_path):
    for name in ("a", "b"):
        write_eaf(tmp_path / "texts" / f"{name}.eaf")
        write_item(tmp_path / "disk" / "XX1" / name, name, TRANSLATED_ANNOTATIONS)
    write_crate(tmp_path / "disk" / "XX1" / "b", "Closed")
    corpus = read_sample_corpus(tmp_path / "texts", audio=str(tmp_path / "disk"))
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS
    assert list_exclusions(corpus) == {ExclusionReason.ITEM_NOT_OPEN: ["XX1-b"]}
