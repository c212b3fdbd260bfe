"""Data augmentation: time shift, additive noise, speed perturbation and SpecAugment."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from storian.audio.constants import MAX_TRAINING_SECONDS, SAMPLE_RATE, Waveform

MAX_TRAINING_SAMPLES = int(MAX_TRAINING_SECONDS * SAMPLE_RATE)
SNR_RANGE_DB = (10, 30)
FREQUENCY_MASK_COUNT = 2
MAX_FREQUENCY_MASK_FRACTION = 0.19  # of the mel bins
TIME_MASKS_PER_FRAME = 0.015  # a frame is 10 ms
MAX_TIME_MASK_FRAMES = 10


def apply_time_shift(waveform: Waveform, max_shift_seconds: float, rng: np.random.Generator) -> Waveform:
    """Prepend a random duration of silence.

    The shift is never negative and never extends past `MAX_TRAINING_SAMPLES`: either would cut off labelled words.
    """
    max_shift_samples = min(int(max_shift_seconds * SAMPLE_RATE), MAX_TRAINING_SAMPLES - len(waveform))
    return pad(torch.as_tensor(waveform), (int(rng.integers(max_shift_samples + 1)), 0)).numpy()


def add_noise(
    waveform: Waveform, speech_rms: float, noise_segments: list[Tensor], rng: np.random.Generator
) -> Waveform:
    """Add a random concatenation of the unit-power `noise_segments`, at a random SNR relative to `speech_rms`."""
    gain = speech_rms * 10 ** (-rng.uniform(*SNR_RANGE_DB) / 20)
    sampled_segments, sample_count = [], 0
    while sample_count < len(waveform):
        sampled_segments.append(noise_segments[rng.integers(len(noise_segments))])
        sample_count += len(sampled_segments[-1])
    offset = rng.integers(sample_count - len(waveform) + 1)
    noise = torch.cat(sampled_segments)[offset : offset + len(waveform)]
    return torch.as_tensor(waveform).add(noise, alpha=gain).numpy()


def perturb_speed(waveform: Waveform, max_change: float, rng: np.random.Generator) -> Waveform:
    """Resample to between `1 - max_change` and `1 + max_change` times the duration. This also changes the pitch."""
    sample_count = int(min(len(waveform) * rng.uniform(1 - max_change, 1 + max_change), MAX_TRAINING_SAMPLES))
    signal = torch.as_tensor(waveform)[None, None]
    return interpolate(signal, max(sample_count, 1), mode="linear", align_corners=True)[0, 0].numpy()


def apply_spec_augment(features: Tensor, strength: float, rng: np.random.Generator) -> None:
    """Overwrite random frequency bands and time spans of `features`, shape (frames, mel bins), with its mean.

    `strength` scales the width of the frequency masks and the number of time masks.
    """
    time_axis, frequency_axis = 0, 1
    (frame_count, bin_count), mean_value = features.shape, features.mean()
    max_bins = int(MAX_FREQUENCY_MASK_FRACTION * strength * bin_count)
    max_frames = min(MAX_TIME_MASK_FRAMES, frame_count)
    masks = [(frequency_axis, rng.integers(max_bins + 1)) for _ in range(FREQUENCY_MASK_COUNT)]
    time_mask_count = rng.poisson(frame_count * TIME_MASKS_PER_FRAME * strength)
    masks += [(time_axis, rng.integers(max_frames + 1)) for _ in range(time_mask_count)]
    for axis, width in masks:
        features.narrow(axis, int(rng.integers(features.shape[axis] - width + 1)), int(width)).fill_(mean_value)
