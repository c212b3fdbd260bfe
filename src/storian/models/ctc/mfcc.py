"""Mel-frequency cepstral coefficients, and SpecAugment masks for them."""

from functools import cache

import torch
from torch import Tensor

from storian.models.mel_filters import FFT_SAMPLES, HOP_SAMPLES, get_window_and_mel_filters

COEFFICIENT_COUNT, MEL_BIN_COUNT = 40, 64
MASKS_PER_AXIS = 2
MAX_COEFFICIENT_MASK_WIDTH = 8
MAX_TIME_MASK_FRACTION = 0.05  # of the clip's frames


def compute_mfcc(samples: Tensor) -> Tensor:
    """Return (frames, coefficients), with each coefficient normalized to mean 0 and variance 1 over the clip."""
    window, mel_filters = get_window_and_mel_filters(MEL_BIN_COUNT, samples.device)
    with torch.autocast(samples.device.type, enabled=False):
        spectrum = torch.stft(samples, FFT_SAMPLES, HOP_SAMPLES, window=window, center=False, return_complex=True)
        log_mel = (spectrum.abs().square().T @ mel_filters).clamp(min=1e-10).log10()
        log_mel = torch.maximum(log_mel, log_mel.max() - 8)  # digital silence would dominate the variance
        cepstra = log_mel @ _get_dct_matrix(samples.device)
    return (cepstra - cepstra.mean(0)) / (cepstra.std(0, correction=0) + 1e-5)


def mask_mfcc(features: Tensor) -> Tensor:
    """Return a copy of `features` with random ranges of frames and of coefficients set to zero."""
    features = features.clone()
    for axis, max_width in enumerate((int(MAX_TIME_MASK_FRACTION * len(features)), MAX_COEFFICIENT_MASK_WIDTH)):
        for width in torch.randint(max_width + 1, (MASKS_PER_AXIS,)).tolist():
            features.narrow(axis, int(torch.randint(features.shape[axis] - width + 1, ())), width).zero_()
    return features


@cache
def _get_dct_matrix(device: torch.device) -> Tensor:
    bin_centers = torch.arange(MEL_BIN_COUNT)[:, None] + 0.5
    return torch.cos(torch.pi / MEL_BIN_COUNT * bin_centers * torch.arange(COEFFICIENT_COUNT)).to(device)
