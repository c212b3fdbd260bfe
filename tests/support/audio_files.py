"""Encode test recordings in any container, and decode them with FFmpeg's default conversion."""

from functools import cache
from pathlib import Path

import av
import numpy as np

from storian.audio.reader import open_decoded_recording
from tests.support.studies import DEMO_CORPUS

CHANNEL_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1", 10: "10 channels"}


def decode_with_ffmpeg(path):
    with av.open(path) as container:
        resampler = av.AudioResampler("s16", "mono", 16000)
        frames = [*container.decode(audio=0), None]
        return np.concatenate([chunk.to_ndarray()[0] for frame in frames for chunk in resampler.resample(frame)])


@cache
def load_speech(seconds=12, start=0):
    """Return synthetic speech at 16 kHz, with full scale 1."""
    samples = decode_with_ffmpeg(DEMO_CORPUS / "005" / "SYN1-005-A.opus") / np.float32(32768)
    return samples[start * 16000 : (start + seconds) * 16000]


def generate_music(seconds):
    time = np.arange(8000) / 16000
    chords = 220 * 2 ** (np.random.default_rng(0).choice([0, 2, 4, 7, 9, 12], (2 * seconds, 3)) / 12)
    notes = [
        sum(np.sin(2 * np.pi * pitch * harmonic * time) / harmonic for pitch in chord for harmonic in (1, 2, 3))
        for chord in chords
    ]
    return 0.1 * (np.array(notes) * np.exp(-3 * time)).ravel()


def generate_tone(seconds, frequency=50, amplitude=0.1):
    return amplitude * np.sin(2 * np.pi * frequency * np.arange(seconds * 16000) / 16000)


def write_audio(path, *streams, codec="pcm_s16le", sample_rate=16000, bit_rate=None, has_video=False, options=None):
    """Each of `streams` is 16 kHz samples, or a list of them with one for each channel."""
    with av.open(path := Path(path), "w", options=options) as container:
        video_stream = container.add_stream("mjpeg", 1, width=16, height=16, pix_fmt="yuvj420p") if has_video else None
        arrays = [np.atleast_2d(np.array(stream, np.float32)) for stream in streams]
        audio_streams = [
            container.add_stream(codec, sample_rate, layout=CHANNEL_LAYOUTS[len(array)]) for array in arrays
        ]
        for audio_stream in audio_streams if bit_rate else []:
            audio_stream.codec_context.bit_rate = bit_rate
        if video_stream:
            container.mux(video_stream.encode(av.VideoFrame(16, 16, "yuvj420p")))
        for audio_stream, array in zip(audio_streams, arrays, strict=True):
            for start in range(0, array.shape[1], 4000):
                interleaved = array[:, start : start + 4000].T.reshape(1, -1).copy()
                frame = av.AudioFrame.from_ndarray(interleaved, "flt", CHANNEL_LAYOUTS[len(array)])
                frame.sample_rate, frame.pts = 16000, start
                container.mux(audio_stream.encode(frame))
            container.mux(audio_stream.encode(None))
    return path


def decode_file(path):
    """Return the int16 samples, and the DecodedRecording."""
    with open_decoded_recording(path) as decoded:
        return decoded.samples.read_samples(0, None), decoded


def measure_correlation(samples, expected):
    """Return the absolute correlation over the length that both have."""
    length = min(len(samples), len(expected))
    return abs(np.corrcoef(samples[:length], expected[:length])[0, 1])


def find_offset(samples, excerpt):
    """Return the time, in seconds, at which `excerpt` best matches `samples`."""
    length = len(samples) + len(excerpt)
    return np.fft.irfft(np.fft.rfft(samples, length) * np.fft.rfft(excerpt, length).conj(), length).argmax() / 16000
