import errno
import shutil
from unittest.mock import Mock

import numpy as np
import pytest

from storian.audio.table import AudioTable, AudioTableWriter
from storian.config.algorithm_versions import ALGORITHM_VERSIONS
from storian.corpus import audio_cache
from storian.corpus.audio_cache import decode_corpus_audio
from storian.corpus.manifest import ExclusionReason
from storian.store.paths import STORE_DIRECTORY
from tests.support.samples import list_exclusions, read_sample_corpus, write_eaf, write_item, write_wav


def ingest_directory(directory):
    return decode_corpus_audio(read_sample_corpus(directory))


def generate_sine(sample_rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(3.5 * sample_rate)) / sample_rate)


def test_stereo_master_becomes_16_khz_mono_aligned_with_its_annotations(tmp_path):
    write_wav(tmp_path / "a.wav", samples=generate_sine(96_000), sample_rate=96_000, channels=2)
    write_eaf(tmp_path / "a.eaf")
    corpus, expected = ingest_directory(tmp_path), generate_sine(16_000)
    table, utterance_id = AudioTable(STORE_DIRECTORY / corpus.audio_key), corpus.utterances[1].id
    np.testing.assert_allclose(table.read_waveform(utterance_id), expected[20_800:33_600], atol=2e-3)
    np.testing.assert_allclose(table.read_following_pause(utterance_id), expected[33_600:38_400], atol=2e-3)


def test_correcting_a_transcript_decodes_nothing(tmp_path, monkeypatch):
    transcript_path = write_item(tmp_path)
    ingest_directory(tmp_path)
    transcript_path.write_text(transcript_path.read_text("utf-8").replace("Tivo", "Tavo"), "utf-8")
    monkeypatch.delattr(audio_cache, "open_decoded_recording")
    assert ingest_directory(tmp_path).utterances[2].text == "tavo rem"


def test_replacing_a_recording_changes_the_audio_digests(tmp_path):
    write_item(tmp_path)
    original_digest = ingest_directory(tmp_path).utterances[0].audio_digest
    write_wav(tmp_path / "b.wav").replace(tmp_path / "a.wav")
    assert ingest_directory(tmp_path).utterances[0].audio_digest != original_digest


def test_raising_the_algorithm_version_changes_the_cache_key(tmp_path, monkeypatch):
    write_item(tmp_path)
    original_key = ingest_directory(tmp_path).audio_key
    monkeypatch.setitem(ALGORITHM_VERSIONS, "audio_decoding", ALGORITHM_VERSIONS["audio_decoding"] + 1)
    assert ingest_directory(tmp_path).audio_key != original_key


def test_silent_utterance_is_excluded(tmp_path):
    write_item(tmp_path)
    write_wav(tmp_path / "a.wav", samples=np.where(np.arange(56_000) < 36_000, 0.1, 0))
    assert list_exclusions(ingest_directory(tmp_path)) == {ExclusionReason.SILENT_SPAN: ["a_00002400-3000"]}


def test_thread_count_does_not_change_the_result(tmp_path):
    for number in range(6):
        write_wav(tmp_path / f"{number}.wav", samples=np.random.default_rng(number).uniform(-0.5, 0.5, 56_000))
        write_eaf(tmp_path / f"{number}.eaf")
    corpus = read_sample_corpus(tmp_path)
    (tmp_path / "3.wav").write_bytes(b"damaged since it was read")

    def decode_without_cache(thread_count):
        shutil.rmtree(STORE_DIRECTORY, ignore_errors=True)
        decoded = decode_corpus_audio(corpus, thread_count)
        table = AudioTable(STORE_DIRECTORY / decoded.audio_key)
        waveform_bytes = [table.read_waveform(utterance.id).tobytes() for utterance in decoded.utterances]
        return decoded.utterances, decoded.exclusions, waveform_bytes

    utterances, exclusions, _ = expected = decode_without_cache(1)
    assert (len(utterances), len(exclusions)) == (15, 3)
    assert decode_without_cache(4) == expected


def test_error_in_one_thread_stops_decoding_and_stores_nothing(tmp_path, monkeypatch):
    write_item(tmp_path)
    monkeypatch.setattr(AudioTableWriter, "write_row", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(OSError, match="No space"):
        decode_corpus_audio(read_sample_corpus(tmp_path), 2)
    assert not list(STORE_DIRECTORY.rglob("*.arrow"))
