"""The STFT parameters and mel filter bank that Whisper's log-mel features and the MFCCs share."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from transformers.audio_utils import mel_filter_bank

from storian.audio.constants import SAMPLE_RATE
from storian.models.device import copy_to_device

FFT_SAMPLES, HOP_SAMPLES = 400, 160  # 25 ms windows, 10 ms apart


@cache
def get_window_and_mel_filters(mel_bin_count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the Hann window, and Slaney's mel filter bank as (frequency bins, `mel_bin_count`)."""
    filters = mel_filter_bank(
        FFT_SAMPLES // 2 + 1, mel_bin_count, 0, SAMPLE_RATE / 2, SAMPLE_RATE, norm="slaney", mel_scale="slaney"
    )
    return torch.hann_window(FFT_SAMPLES, device=device), copy_to_device(device, filters.astype(np.float32))
