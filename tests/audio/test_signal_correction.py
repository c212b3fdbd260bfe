"""Selection of channels and streams, and correction of the level."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from storian.audio.level import TARGET_SPEECH_DBFS
from storian.audio.table import AudioTable
from storian.corpus.manifest import Corpus
from storian.store.paths import StudyPaths
from storian.workflow.stages import ingest
from tests.support.audio_files import (
    decode_file,
    decode_with_ffmpeg,
    generate_music,
    generate_tone,
    load_speech,
    measure_correlation,
    write_audio,
)
from tests.support.samples import generate_noise, write_eaf

SPEECH, OTHER_SPEECH = load_speech(), load_speech(start=12)
SILENCE = np.zeros_like(SPEECH)
IS_FIRST_HALF = np.arange(len(SPEECH)) < len(SPEECH) // 2
UNADJUSTED_CHANNELS = {
    "mono": [SPEECH],
    "low level": [SPEECH / 10],
    "small DC offset": [SPEECH + 0.003],
    "dual mono": [SPEECH, SPEECH],
    "one silent channel": [SPEECH, SILENCE],
    "one unused input": [SPEECH + generate_noise(12, 1, 0.002), generate_noise(12, 2, 0.002)],
    "crosstalk": [SPEECH, np.roll(SPEECH, 200) / 100],
    "spaced microphones": [SPEECH, np.roll(SPEECH, 20)],
    "one speaker on each channel": [SPEECH * IS_FIRST_HALF, OTHER_SPEECH * ~IS_FIRST_HALF],
    "one brief speaker": [
        np.concatenate([np.tile(SPEECH, 6), SILENCE]),
        np.concatenate([generate_noise(82, level=0.0001), OTHER_SPEECH[:32000]]),
    ],
    "long pause": [np.concatenate([SPEECH[:48000], generate_noise(20, level=0.0003)])],
    "centre of 5.1": [SILENCE, SILENCE, SPEECH, SILENCE, SILENCE, SILENCE],
    "eight copies": [SPEECH] * 8,
}


def assert_has_default_conversion(path):
    samples, decoded = decode_file(path)
    np.testing.assert_array_equal(samples, decode_with_ffmpeg(path))
    assert (decoded.adjustments, decoded.describe_damage()) == ([], {})


def assert_is_speech_at_target_level(samples):
    """The mean level includes pauses, so it is a few dB below that of the speech."""
    assert measure_correlation(samples, SPEECH) > 0.995
    assert TARGET_SPEECH_DBFS - 10 < 20 * np.log10(samples.std() / 32768) < TARGET_SPEECH_DBFS


@pytest.mark.parametrize("name", UNADJUSTED_CHANNELS)
def test_ordinary_channels_get_the_default_conversion(name):
    assert_has_default_conversion(write_audio("a.wav", UNADJUSTED_CHANNELS[name]))


@pytest.mark.parametrize(
    ("name", "codec", "sample_rate"),
    [
        ("a.wav", "pcm_u8", 8000),
        ("a.wav", "pcm_s24le", 96000),
        ("a.wav", "pcm_f32le", 44100),
        ("a.flac", "flac", 44100),
        ("a.mp3", "libmp3lame", 48000),
        ("a.opus", "libopus", 48000),
        ("a.mp4", "aac", 48000),
        ("a.mkv", "flac", 22050),
    ],
)
def test_ordinary_formats_get_the_default_conversion(name, codec, sample_rate):
    has_video = name.endswith(("mp4", "mkv"))
    assert_has_default_conversion(
        write_audio(
            name, [SPEECH[:64000], SPEECH[:64000] / 2], codec=codec, sample_rate=sample_rate, has_video=has_video
        )
    )


@pytest.mark.parametrize(
    "right_channel",
    [-SPEECH, -0.7 * SPEECH + generate_noise(12, level=0.001), np.where(IS_FIRST_HALF, SPEECH, -SPEECH)],
    ids=["exact", "unequal", "second half"],
)
def test_anti_phase_channels_do_not_cancel(right_channel):
    samples, decoded = decode_file(write_audio("a.wav", [SPEECH, right_channel]))
    assert measure_correlation(samples, SPEECH) > 0.995
    assert samples.std() / 32768 > 0.8 * SPEECH.std()
    assert decoded.adjustments == ["channels 1, 2 of 2 read, with the polarity of channel 2 inverted"]


def test_anti_phase_speech_under_loud_in_phase_hum_does_not_cancel():
    hum = generate_tone(12, amplitude=0.2)
    samples, _ = decode_file(write_audio("a.wav", [hum + SPEECH, hum - SPEECH]))
    assert measure_correlation(samples, SPEECH) > 0.995


@settings(max_examples=30)
@given(sample_count=st.integers(1, 3).flatmap(lambda seconds: st.integers(seconds * 16000, seconds * 16000 + 30)))
def test_independent_channels_are_never_classified_as_anti_phase(sample_count):
    assert_has_default_conversion(
        write_audio("a.wav", np.random.default_rng(sample_count).normal(0, 0.1, (2, sample_count)))
    )


@pytest.mark.parametrize(("channel_count", "index"), [(8, 3), (8, 0), (6, 3), (10, 9)])
@pytest.mark.parametrize(
    "background", [SILENCE, generate_noise(12, level=0.2), generate_tone(12)], ids=["none", "hiss", "hum"]
)
def test_only_track_with_speech_is_selected(channel_count, index, background):
    channels = [SPEECH if channel == index else np.roll(background, channel) for channel in range(channel_count)]
    samples, decoded = decode_file(write_audio("a.wav", channels))
    np.testing.assert_array_equal(samples, decode_file(write_audio("mono.wav", SPEECH))[0])
    assert decoded.adjustments == [f"channel {index + 1} of {channel_count} read"]


def test_every_track_with_speech_is_mixed_and_music_is_not():
    first, second = SPEECH * IS_FIRST_HALF, OTHER_SPEECH * ~IS_FIRST_HALF
    samples, decoded = decode_file(write_audio("a.wav", [generate_music(12), first, SILENCE, second, SILENCE, SILENCE]))
    np.testing.assert_allclose(samples / 32768, (first + second) / 2, atol=1e-4)
    assert decoded.adjustments == ["channels 2, 4 of 6 read"]


def test_speaker_on_a_far_quieter_track_is_raised_to_the_level_of_the_other():
    first, second = SPEECH * IS_FIRST_HALF, OTHER_SPEECH * ~IS_FIRST_HALF
    samples, decoded = decode_file(write_audio("a.wav", [first, second / 300], codec="pcm_f32le"))
    assert measure_correlation(samples, first + second) > 0.98
    assert decoded.adjustments[0].endswith("dB on channel 2")


@pytest.mark.parametrize(
    ("first_stream", "expected_number"),
    [(SILENCE, 2), (generate_noise(12), 2), (generate_music(12), 2), (OTHER_SPEECH, 1)],
    ids=["silence", "noise", "music", "speech"],
)
def test_first_stream_with_speech_is_read(first_stream, expected_number):
    samples, decoded = decode_file(write_audio("a.mkv", first_stream, SPEECH, has_video=True))
    np.testing.assert_allclose(samples / 32768, [first_stream, SPEECH][expected_number - 1], atol=1e-4)
    assert decoded.adjustments == [f"audio stream {expected_number} of 2 read"]


@settings(max_examples=12)
@given(gain_db=st.integers(-140, -45) | st.integers(18, 100))
def test_float_samples_are_brought_to_the_target_level(gain_db):
    samples, decoded = decode_file(write_audio("a.wav", SPEECH * 10 ** (gain_db / 20), codec="pcm_f32le"))
    assert_is_speech_at_target_level(samples)
    (adjustment,) = decoded.adjustments
    assert abs(int(adjustment.split()[2]) + gain_db) < 6


def test_gain_is_applied_before_24_bit_samples_are_rounded():
    samples, _ = decode_file(write_audio("a.wav", SPEECH * 10 ** (-70 / 20), codec="pcm_s24le"))
    assert_is_speech_at_target_level(samples)


@pytest.mark.parametrize("noise", [np.full(800, 0.99), generate_tone(8, 1000)], ids=["click", "test tone"])
@pytest.mark.parametrize("gain", [1e-3, 1e-6])
def test_loud_noise_does_not_set_the_gain(noise, gain):
    samples, _ = decode_file(write_audio("a.wav", np.concatenate([SPEECH * gain, noise]), codec="pcm_f32le"))
    assert_is_speech_at_target_level(samples[: len(SPEECH)])


def test_invalid_samples_become_zero_and_are_counted():
    damaged = SPEECH.copy()
    damaged[[100, 50_000, 90_000]] = np.nan, np.inf, -1e30
    samples, decoded = decode_file(write_audio("a.wav", damaged, codec="pcm_f32le"))
    np.testing.assert_allclose(samples / 32768, np.where(np.abs(damaged) < 1, damaged, 0), atol=1e-4)
    assert decoded.adjustments == ["3 invalid samples (NaN or infinite) set to zero"]


def test_large_dc_offset_is_removed():
    samples, decoded = decode_file(write_audio("a.wav", SPEECH / 2 + 0.3))
    np.testing.assert_allclose(samples / 32768, SPEECH / 2, atol=1e-3)
    assert decoded.adjustments == ["DC offset removed"]


@pytest.mark.parametrize("sample_count", [1, 600, 32000])
def test_digital_silence_stays_silent(sample_count):
    samples, decoded = decode_file(write_audio("a.wav", [np.zeros(sample_count)] * 2))
    assert (samples.tolist(), decoded.adjustments) == ([0] * sample_count, [])


def test_ingest_stores_the_corrected_samples_and_logs_the_adjustments(tmp_path, monkeypatch):
    write_audio(tmp_path / "a.wav", [SPEECH / 1000, -SPEECH / 1000], codec="pcm_f32le")
    write_eaf(tmp_path / "a.eaf", {"default": [(0, 12, "zela moti varu tivo rem")]})
    messages, paths = [], StudyPaths("study")
    monkeypatch.setattr(
        "storian.utils.logging.logger.info", lambda template, *values: messages.append(template % values)
    )
    for _ in range(2):  # the second run finds the table in the store
        ingest.main(paths, "zelmo", {"path": str(tmp_path)}, False, "")
    (utterance,) = Corpus.load(paths.get_corpus_path("zelmo")).utterances
    assert_is_speech_at_target_level(AudioTable(paths.get_audio_directory("zelmo")).read_waveform(utterance.id) * 32768)
    expected = "zelmo: a.wav: channels 1, 2 of 2 read, with the polarity of channel 2 inverted; gain of +"
    assert sum(message.startswith(expected) for message in messages) == 2
