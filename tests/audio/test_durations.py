"""Durations of recordings, and the decoding of concatenated, truncated and damaged files."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from storian.audio.durations import estimate_duration, measure_duration
from storian.audio.reader import HAS_GAPS, TRUNCATED
from storian.corpus.audio_cache import decode_corpus_audio
from storian.corpus.manifest import ExclusionReason
from storian.errors import UnreadableFileError
from tests.support.audio_files import decode_file, find_offset, load_speech, write_audio
from tests.support.samples import read_sample_corpus, write_eaf

SPEECH = load_speech()
RANDOM_BYTES = np.random.default_rng(0).bytes(40_000)
ID3V1_TAG = b"TAG" + bytes(125)
ID3V2_TAG_WITH_PICTURE = b"ID3\3\0\0\0\2\0\0" + RANDOM_BYTES[: 2**15]
NO_MP3_HEADERS = {"write_xing": "0", "id3v2_version": "0"}
ENCODER_SETTINGS = {
    "a.wav": {},
    "a.aiff": {"codec": "pcm_s16be"},
    "a.flac": {"codec": "flac"},
    "a.mp3": {"codec": "libmp3lame", "bit_rate": 64000},
    "a.opus": {"codec": "libopus", "bit_rate": 24000},
    "a.m4a": {"codec": "aac", "options": {"movflags": "faststart"}},
    "a.mkv": {"codec": "flac", "has_video": True},
}
ANNOTATIONS = [(0.5, 2.0, "zela moti"), (5.0, 7.5, "varu tivo"), (9.0, 11.0, "rem zela")]


def encode_mp3(samples, bit_rate=96_000, **settings):
    return write_audio("encoded.mp3", samples, codec="libmp3lame", bit_rate=bit_rate, **settings).read_bytes()


def write_bytes(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def truncate_file(path):
    return write_bytes(path, path.read_bytes()[: path.stat().st_size // 2])


def overwrite_middle(path, data):
    """Overwrite a twelfth of the file."""
    contents = bytearray(path.read_bytes())
    start, count = len(contents) // 2, len(contents) // 12
    contents[start : start + count] = data[:count]
    return write_bytes(path, contents)


@pytest.mark.parametrize("bit_rates", [(160_000, 24_000), (8000, 128_000)])
def test_variable_rate_mp3_without_a_header_has_its_true_duration(bit_rates):
    halves = zip(np.split(SPEECH, 2), bit_rates, strict=True)
    encoded_halves = (encode_mp3(samples, bit_rate, options=NO_MP3_HEADERS) for samples, bit_rate in halves)
    path = write_bytes("a.mp3", b"".join(encoded_halves))
    samples, decoded = decode_file(path)
    assert estimate_duration(path) == measure_duration(path) == pytest.approx(len(samples) / 16000, abs=0.001)
    assert 12 <= estimate_duration(path) < 12.25
    assert decoded.describe_damage() == {}


@pytest.mark.parametrize("tags", [b"", ID3V1_TAG, ID3V1_TAG + ID3V2_TAG_WITH_PICTURE], ids=["none", "v1", "v2"])
@pytest.mark.parametrize(("sample_rate", "channel_count"), [(44100, 1), (44100, 2), (22050, 2)])
def test_concatenated_mp3_files_are_decoded_completely(tags, sample_rate, channel_count):
    first, second = SPEECH[:64000], SPEECH[64000:128000]
    path = write_bytes(
        "a.mp3",
        encode_mp3(first, sample_rate=44100) + tags + encode_mp3([second] * channel_count, sample_rate=sample_rate),
    )
    samples, decoded = decode_file(path)
    assert find_offset(samples, second) == pytest.approx(4, abs=0.1)  # each encoder adds a delay
    assert measure_duration(path) == pytest.approx(len(samples) / 16000, abs=0.002) == pytest.approx(8, abs=0.15)
    assert (decoded.adjustments, decoded.describe_damage()) == ([], {})


@pytest.mark.parametrize("name", ENCODER_SETTINGS)
@pytest.mark.parametrize("trailer", [RANDOM_BYTES, bytes(40_000)], ids=["random", "zeros"])
def test_trailing_bytes_are_not_damage(name, trailer):
    path = write_audio(name, SPEECH[:48000], **ENCODER_SETTINGS[name])
    expected, _ = decode_file(path)
    samples, decoded = decode_file(write_bytes(name, path.read_bytes() + trailer))
    np.testing.assert_array_equal(samples[:47000], expected[:47000])
    assert len(samples) == pytest.approx(len(expected), abs=800)
    assert decoded.describe_damage() == {}


@pytest.mark.parametrize("name", ["a.flac", "a.mp3", "a.opus", "a.m4a"])
@pytest.mark.parametrize("data", [RANDOM_BYTES, bytes(40_000)], ids=["random", "zeros"])
def test_damage_is_reported_and_does_not_shift_later_times(name, data):
    samples, decoded = decode_file(overwrite_middle(write_audio(name, SPEECH, **ENCODER_SETTINGS[name]), data))
    assert find_offset(samples, SPEECH[160_000:]) == pytest.approx(10, abs=0.04)
    assert list(decoded.describe_damage()) == [HAS_GAPS]
    assert 4.5 < decoded.gaps[0][0] < decoded.gaps[-1][1] < 9


@pytest.mark.parametrize(("removed_count", "inserted_count"), [(5000, 0), (0, 5000)])
def test_frame_count_of_an_mp3_restores_times_after_lost_or_inserted_bytes(removed_count, inserted_count):
    contents = encode_mp3(SPEECH)
    path = write_bytes("a.mp3", contents[:50_000] + RANDOM_BYTES[:inserted_count] + contents[50_000 + removed_count :])
    samples, decoded = decode_file(path)
    assert find_offset(samples, SPEECH[160_000:]) == pytest.approx(10, abs=0.05)
    assert (measure_duration(path), list(decoded.describe_damage())) == (pytest.approx(12, abs=0.05), [HAS_GAPS])


def test_mp3_whose_download_left_zeros_at_its_end_is_truncated():
    contents = encode_mp3(SPEECH)
    _, decoded = decode_file(write_bytes("a.mp3", contents[: len(contents) // 2].ljust(len(contents), b"\0")))
    assert (decoded.is_truncated, decoded.duration) == (True, pytest.approx(6, abs=0.1))


@pytest.mark.parametrize("name", ENCODER_SETTINGS)
def test_truncated_recording_is_reported_with_the_decoded_duration(name):
    path = write_audio(name, SPEECH, **ENCODER_SETTINGS[name])
    expected, _ = decode_file(path)
    samples, decoded = decode_file(truncate_file(path))
    np.testing.assert_array_equal(samples[:64000], expected[:64000])
    assert measure_duration(path) == pytest.approx(len(samples) / 16000, abs=0.002) == pytest.approx(6, abs=1.1)
    assert decoded.describe_damage()[TRUNCATED].startswith(f"{len(samples) / 16000:.2f} s were read")


@pytest.mark.parametrize("declared_size", [0, 64_000, 0x7FFFF000, 0xFFFFFFFF])
def test_wav_whose_header_was_never_finalised_is_decoded_completely(declared_size):
    contents = bytearray(write_audio("a.wav", SPEECH).read_bytes())
    index = contents.index(b"data") + 4
    contents[index : index + 4] = declared_size.to_bytes(4, "little")
    samples, decoded = decode_file(path := write_bytes("a.wav", contents))
    assert (len(samples), measure_duration(path), decoded.describe_damage()) == (len(SPEECH), 12, {})


def test_chunk_after_the_samples_is_not_decoded():
    contents = write_audio("a.wav", SPEECH).read_bytes()
    peak_chunk = b"levl" + (40_000).to_bytes(4, "little") + contents[-40_000:]
    assert len(decode_file(write_bytes("a.wav", contents + peak_chunk))[0]) == len(SPEECH)


def test_recording_with_no_decodable_packet_is_unreadable():
    contents = write_audio("a.m4a", SPEECH, **ENCODER_SETTINGS["a.m4a"]).read_bytes()
    start = contents.index(b"mdat") + 4
    with pytest.raises(UnreadableFileError):
        decode_file(write_bytes("a.m4a", contents[:start] + bytes(len(contents) - start)))


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3"])
@pytest.mark.parametrize("is_zipped", [False, True])
def test_ingest_keeps_the_utterances_before_a_truncation_and_reports_the_recording(tmp_path, name, is_zipped):
    files = [
        truncate_file(write_audio(name, SPEECH, **ENCODER_SETTINGS[name])),
        write_eaf(Path("a.eaf"), {"default": ANNOTATIONS}),
    ]
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in files:
            archive.write(path)
    corpus = decode_corpus_audio(read_sample_corpus(tmp_path / "a.zip" if is_zipped else Path("a.eaf")))
    assert [utterance.text for utterance in corpus.utterances] == ["zela moti"]
    (exclusion,) = corpus.group_exclusions()[ExclusionReason.RECORDING_TRUNCATED]
    assert exclusion.what == name
    assert exclusion.detail.startswith(
        f"{len(decode_file(files[0])[0]) / 16000:.2f} s were read; its header declares 12."
    )


def test_ingest_excludes_only_the_utterance_that_damage_overlaps(tmp_path):
    overwrite_middle(write_audio(tmp_path / "a.flac", SPEECH, codec="flac"), RANDOM_BYTES)
    write_eaf(tmp_path / "a.eaf", {"default": ANNOTATIONS})
    corpus = decode_corpus_audio(read_sample_corpus(tmp_path))
    assert [utterance.text for utterance in corpus.utterances] == ["zela moti", "rem zela"]
    assert {exclusion.what: exclusion.reason for exclusion in corpus.exclusions} == {
        "a.flac": ExclusionReason.RECORDING_HAS_GAPS,
        "a_00005000-7500": ExclusionReason.RECORDING_DAMAGED,
    }


def test_ingest_excludes_the_utterances_after_a_gap_of_unknown_length(tmp_path):
    contents = encode_mp3(SPEECH, options=NO_MP3_HEADERS)
    write_bytes(tmp_path / "a.mp3", contents[:40_000] + RANDOM_BYTES[:3000] + contents[50_000:])
    write_eaf(tmp_path / "a.eaf", {"default": ANNOTATIONS})
    corpus = decode_corpus_audio(read_sample_corpus(tmp_path))
    assert [utterance.text for utterance in corpus.utterances] == ["zela moti"]
    assert {exclusion.what for exclusion in corpus.exclusions} == {"a.mp3", "a_00005000-7500", "a_00009000-11000"}


def test_truncated_clip_is_not_paired_with_its_full_text(tmp_path):
    for name in ("complete", "truncated"):
        write_audio(tmp_path / f"{name}.wav", SPEECH[:64000])
        (tmp_path / f"{name}.txt").write_text(f"zela moti {name}")
    truncate_file(tmp_path / "truncated.wav")
    assert [utterance.id for utterance in decode_corpus_audio(read_sample_corpus(tmp_path)).utterances] == ["complete"]
