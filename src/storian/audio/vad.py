"""Voice activity detection (VAD) with Silero's ONNX model. This module imports neither torch nor `av`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from threading import Lock
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from storian.audio.buffer import AudioBuffer
from storian.audio.constants import SAMPLE_RATE, Waveform

MODEL_PATH = "silero_vad/data/silero_vad_16k_sequence.onnx"  # in the distribution silero-vad
FRAME_SAMPLES, CONTEXT_SAMPLES = 512, 64
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
LSTM_STATE_SHAPE = (1, 1, 128)
MAX_FRAMES_PER_CALL = 512  # bounds the memory of the model's activations

# `detect_speech` resets the model's state for each block, and starts WARMUP_FRAMES before the block.
BLOCK_FRAMES, WARMUP_FRAMES = 1000, 60
TARGET_PEAK, MAX_GAIN = 0.5, 30.0  # the model misses speech that was recorded at a low level

# `detect_speech_frames` scales its input to this level. Its callers pass about CHUNK_SAMPLES at a time.
MODEL_INPUT_RMS = 0.1
CHUNK_SAMPLES = 256 * FRAME_SAMPLES
# Music passes the threshold briefly at the start of a note, so only a run of frames counts as speech.
MIN_SPEECH_PROBABILITY, MIN_SPEECH_FRAMES = 0.85, 6


@dataclass(frozen=True)
class VadOutput:
    """One value per frame of FRAME_SAMPLES."""

    speech_probabilities: NDArray[np.float32]
    frame_powers: NDArray[np.float32]  # mean square of the samples, before any gain


@cache
def _load_model() -> Any:
    """Load the model without importing the package `silero_vad`, which imports torch and sets its thread count."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    path = distribution("silero-vad").locate_file(MODEL_PATH)
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def compute_speech_probabilities(waveform: Waveform) -> NDArray[np.float32]:
    """Return the speech probability of each frame. The length of `waveform` is a positive multiple of FRAME_SAMPLES."""
    padded = np.pad(waveform, (CONTEXT_SAMPLES, 0))
    frames = sliding_window_view(padded, CONTEXT_SAMPLES + FRAME_SAMPLES)[::FRAME_SAMPLES]
    hidden_state = cell_state = np.zeros(LSTM_STATE_SHAPE, np.float32)
    outputs = []
    for start in range(0, len(frames), MAX_FRAMES_PER_CALL):
        inputs = {"input": frames[start : start + MAX_FRAMES_PER_CALL].copy(), "h": hidden_state, "c": cell_state}
        probabilities, hidden_state, cell_state = _load_model().run(["speech_probs", "hn", "cn"], inputs)
        outputs.append(probabilities.ravel())
    return np.concatenate(outputs)


def detect_speech(audio: AudioBuffer, thread_count: int = 1) -> VadOutput:
    """Run the model over a whole recording, for segmentation. The result does not depend on `thread_count`."""
    frame_count = -(-audio.sample_count // FRAME_SAMPLES)
    probabilities, powers = np.zeros(frame_count, np.float32), np.zeros(frame_count, np.float32)
    read_lock = Lock()

    def process_block(start: int) -> None:
        warmup, end = min(start, WARMUP_FRAMES), min(start + BLOCK_FRAMES, frame_count)
        with read_lock:
            waveform = audio.read_waveform((start - warmup) * FRAME_SAMPLES, end * FRAME_SAMPLES)
        waveform = np.pad(waveform, (0, -len(waveform) % FRAME_SAMPLES))
        gain = np.clip(TARGET_PEAK / max(float(np.abs(waveform).max()), 1e-9), 1, MAX_GAIN)
        probabilities[start:end] = compute_speech_probabilities(waveform * np.float32(gain))[warmup:]
        powers[start:end] = np.square(waveform).reshape(-1, FRAME_SAMPLES).mean(1)[warmup:]

    _load_model()  # before the threads start, so that only one loads it
    with ThreadPoolExecutor(thread_count) as executor:
        list(executor.map(process_block, range(0, frame_count, BLOCK_FRAMES)))
    return VadOutput(probabilities, powers)


def detect_speech_frames(waveform: Waveform) -> NDArray[np.bool_]:
    """Return whether each whole frame is clearly speech, at any level. It decides a recording's channels and gain."""
    frames = waveform[: len(waveform) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    if len(frames) < MIN_SPEECH_FRAMES or not (rms := np.quantile(frames.std(1), 0.95)):
        return np.zeros(len(frames), bool)
    scaled = np.clip((frames.ravel() - np.median(frames.mean(1))) / rms * MODEL_INPUT_RMS, -1, 1, dtype=np.float32)
    is_above_threshold = compute_speech_probabilities(scaled) > MIN_SPEECH_PROBABILITY
    starts_run = sliding_window_view(is_above_threshold, MIN_SPEECH_FRAMES).all(1)
    return np.convolve(starts_run, np.ones(MIN_SPEECH_FRAMES)) > 0
