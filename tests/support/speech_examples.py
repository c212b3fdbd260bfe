"""Utterances of the demo archive's synthetic speech, in languages that Whisper knows."""

from pathlib import Path

import numpy as np

from storian.audio.constants import convert_pcm_to_waveform
from storian.audio.reader import iter_audio_chunks

DEMO_ARCHIVE = Path(__file__).parents[2] / "demo" / "archive"


def load_waveform(path):
    return convert_pcm_to_waveform(np.concatenate(list(iter_audio_chunks(Path(path)))))


def load_english_waveform(index):
    """Utterance 0 contains the word "rain", and utterance 1 the word "box"."""
    return load_waveform(DEMO_ARCHIVE / "synthetic-en" / f"en-{index:02}.opus")
