"""Decide whether FFmpeg's default downmix keeps a recording's speech, and how to mix the channels if it does not."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import av
import numpy as np
from numpy.typing import NDArray

from storian.audio.constants import SAMPLE_RATE
from storian.audio.speech_counter import count_channel_speech
from storian.audio.stream import MonoResampler, convert_to_float

ANALYSIS_SAMPLE_RATE = 3000  # decimation without a filter aliases, but preserves power and correlation
WINDOWS_PER_BLOCK = 10
MIN_SPEECH_SECONDS = 1.0
MIN_CORRELATION = 0.5  # channels above it carry the same source
MIN_SPEECH_WEIGHT = 0.25  # the share of the default downmix that the channels with speech must have
MIN_EXCLUSIVE_SHARE = 0.25  # of a channel's active blocks, for it to carry a separate speaker
# Ratios of power.
MAX_IMBALANCE_RATIO = 10**2.5  # of one speaker's channel to another's
MAX_ADDED_NOISE_RATIO = 10**-2.5  # of a channel's noise floor, after its gain, to the speech
MAX_STATIONARY_RATIO = 2.0  # of the loudest window to the median, in hiss or hum
NEGLIGIBLE_NOISE_RATIO = 10**-3.5  # of the channels without speech to the speech
ACTIVE_RATIO = 0.05  # of a block to the loud blocks
PARTIAL_CANCELLATION_RATIO, FULL_CANCELLATION_RATIO = 3.0, 20.0  # of two signals' difference to their sum
MIN_CANCELLED_BLOCKS, MIN_CANCELLED_SHARE = 5, 0.05  # either suffices


@dataclass(frozen=True)
class Downmix:
    weights: NDArray[np.float32]  # shape (blocks, channels)
    description: str = ""  # empty for the default downmix


@cache
def measure_default_weights(layout: str, channel_count: int) -> NDArray[np.float32]:
    """Return each channel's weight in FFmpeg's downmix to integers, from its response to one impulse per channel."""
    impulses = av.AudioFrame("s16", layout, channel_count)
    impulses.sample_rate = SAMPLE_RATE
    samples = np.frombuffer(impulses.planes[0], np.int16)  # type: ignore[call-overload]
    samples[: channel_count**2] = np.eye(channel_count).ravel() * 2**14
    resampler = MonoResampler("s16")
    try:
        return np.concatenate(resampler.resample(impulses) + resampler.flush()) / np.float32(2**14)
    except av.FFmpegError:  # FFmpeg has no downmix for this layout
        return np.zeros(channel_count, np.float32)


class ChannelStatistics:
    """The covariance of each block, and the power of each window, for the blocks that have one channel count."""

    def __init__(self, layout: av.AudioLayout) -> None:
        self.channel_count = layout.nb_channels
        self.default_weights = measure_default_weights(layout.name, layout.nb_channels)
        self._covariances: list[NDArray[np.float32]] = []
        self._window_powers: list[NDArray[np.float32]] = []

    def add_block(self, block: av.AudioFrame) -> None:
        stride = max(block.sample_rate // ANALYSIS_SAMPLE_RATE, 1)
        samples = convert_to_float(block, stride)
        samples = samples - samples.mean(1, keepdims=True, dtype=np.float64).astype(np.float32)
        # The last block may have only a few samples, so it is weighted by its length.
        self._covariances.append(samples @ samples.T * (stride / block.sample_rate))
        window_length = ANALYSIS_SAMPLE_RATE // WINDOWS_PER_BLOCK
        if window_count := samples.shape[1] // window_length:
            windows = samples[:, : window_count * window_length].reshape(self.channel_count, window_count, -1)
            self._window_powers.append(np.einsum("cws,cws->wc", windows, windows) / window_length)

    def select_downmix(self, blocks: Iterable[av.AudioFrame]) -> Downmix:
        """`blocks` repeats the stream. It is read only if the statistics do not show which channels have speech."""
        covariances = np.array(self._covariances, np.float64)
        default = Downmix(np.broadcast_to(self.default_weights, covariances.shape[:2]))
        if not covariances.any():
            return default
        channels = self._find_speech_channels(covariances, blocks)
        signs = _align_polarities(covariances, channels)
        inverted_channels = np.flatnonzero((signs < 0).any(0)).tolist()
        gains_db = self._select_channel_gains(covariances, channels)
        if not inverted_channels and not gains_db.any() and self._is_default_adequate(covariances, channels):
            return default
        description = f"{_format_channels(channels)} of {self.channel_count} read"
        if inverted_channels:
            description += f", with the polarity of {_format_channels(inverted_channels)} inverted"
        for channel in np.flatnonzero(gains_db).tolist():
            description += f", with a gain of {gains_db[channel]:+.0f} dB on {_format_channels([channel])}"
        return Downmix((signs * 10 ** (gains_db / 20) / len(channels)).astype(np.float32), description)

    def _find_speech_channels(self, covariances: NDArray[np.float64], blocks: Iterable[av.AudioFrame]) -> list[int]:
        """Return the channels with speech, loudest first; if none has any, all that are not digital silence."""
        total = covariances.sum(0)
        channels = [int(channel) for channel in np.argsort(-total.diagonal(), kind="stable") if total[channel, channel]]
        if not self._window_powers:
            return channels
        window_powers = np.concatenate(self._window_powers)
        is_modulated = window_powers.max(0) > MAX_STATIONARY_RATIO * np.median(window_powers, 0)
        candidates = [channel for channel in channels if is_modulated[channel]]
        if not candidates or (candidates == channels and _is_single_source(covariances, channels)):
            return channels
        seconds = count_channel_speech(
            (block for block in blocks if block.layout.nb_channels == self.channel_count),
            candidates,
            MIN_SPEECH_SECONDS,
        )
        if not seconds.any():
            return channels
        threshold = min(MIN_SPEECH_SECONDS, seconds.max() / 2)
        return [channel for channel, count in zip(candidates, seconds, strict=True) if count >= threshold]

    def _select_channel_gains(self, covariances: NDArray[np.float64], channels: list[int]) -> NDArray[np.float64]:
        """Return each channel's gain in dB: 0, unless it carries a separate speaker at a far lower level."""
        gains_db, loudest_powers = np.zeros(self.channel_count), covariances[:, channels[0], channels[0]]
        target_power = np.quantile(loudest_powers, 0.95)
        for channel in channels[1:]:
            powers = covariances[:, channel, channel]
            speech_power = powers.max()  # a quantile would miss a speaker who says little
            is_active = powers > ACTIVE_RATIO * speech_power
            # Crosstalk is active only while the loudest channel is.
            is_exclusive = is_active & (loudest_powers < ACTIVE_RATIO**2 * target_power)
            if speech_power and is_exclusive.sum() > MIN_EXCLUSIVE_SHARE * is_active.sum():
                noise_floor = self._measure_noise_floor(np.eye(self.channel_count)[channel])
                ratio = target_power / max(speech_power, noise_floor / MAX_ADDED_NOISE_RATIO)
                if ratio > MAX_IMBALANCE_RATIO:
                    gains_db[channel] = round(10 * np.log10(ratio))
        return gains_db

    def _is_default_adequate(self, covariances: NDArray[np.float64], channels: list[int]) -> bool:
        speech_weights = np.zeros(self.channel_count)
        speech_weights[channels] = self.default_weights[channels]
        if speech_weights.sum() < MIN_SPEECH_WEIGHT:
            return False
        # FFmpeg discards the channel that it assumes to carry low-frequency effects: track 4 of 6 or 8.
        mixed_channel = next(channel for channel in channels if speech_weights[channel])
        total_powers = covariances.sum(0).diagonal()
        for channel in channels:
            if not speech_weights[channel] and (
                total_powers[channel] > 4 * total_powers[mixed_channel]
                or not _is_single_source(covariances, [mixed_channel, channel])
            ):
                return False
        speech_powers = _compute_mix_powers(covariances, speech_weights)
        noise_powers = _compute_mix_powers(covariances, self.default_weights - speech_weights)
        speech_power, noise_floor = np.quantile(speech_powers, 0.95), self._measure_noise_floor(speech_weights)
        return bool(np.quantile(noise_powers, 0.75) <= max(NEGLIGIBLE_NOISE_RATIO * speech_power, 2 * noise_floor))

    def _measure_noise_floor(self, weights: NDArray[np.float64]) -> float:
        if not self._window_powers:
            return 0.0
        return float(np.quantile(np.concatenate(self._window_powers) @ weights**2, 0.05))


def _compute_mix_powers(covariances: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.einsum("...i,...ij,...j->...", weights, covariances, weights)


def _is_single_source(covariances: NDArray[np.float64], channels: list[int]) -> bool:
    """Return whether every channel correlates with the first, in either polarity, for most of its energy."""
    cross_powers = np.abs(covariances[:, channels[0], channels]).sum(0)
    powers = covariances[:, channels, channels].sum(0)
    return bool((cross_powers > MIN_CORRELATION * np.sqrt(powers[0] * powers)).all())


def _align_polarities(covariances: NDArray[np.float64], channels: list[int]) -> NDArray[np.float64]:
    """Return signs of shape (blocks, channels) under which `channels` do not cancel. Other channels get 0."""
    signs = np.zeros(covariances.shape[:2])
    signs[:, channels[0]] = 1
    for channel in channels[1:]:
        powers = _compute_mix_powers(covariances, signs) + covariances[:, channel, channel]
        cross_terms = 2 * np.einsum("bi,bi->b", covariances[:, channel], signs)
        sums, differences = powers + cross_terms, powers - cross_terms
        is_active = powers > ACTIVE_RATIO * np.quantile(powers, 0.9)
        is_opposed = is_active & (differences > PARTIAL_CANCELLATION_RATIO * sums)
        is_aligned = is_active & (sums > PARTIAL_CANCELLATION_RATIO * differences)
        cancelled_count = (is_active & (differences > FULL_CANCELLATION_RATIO * sums)).sum()
        active_count = is_active.sum()
        signs[:, channel] = 1
        min_cancelled_count = min(MIN_CANCELLED_BLOCKS, MIN_CANCELLED_SHARE * active_count)
        if _is_only_hum_in_phase(sums, differences):
            signs[sums <= MAX_STATIONARY_RATIO * np.median(sums), channel] = -1
        elif is_opposed.sum() > active_count / 2 or cancelled_count > min_cancelled_count:
            # The polarity may change within a file, as between two sides of a tape. Each block takes the nearest.
            decisive_blocks = np.flatnonzero(is_opposed | is_aligned)
            balance = np.interp(np.arange(len(signs)), decisive_blocks, np.where(is_opposed[decisive_blocks], -1, 1))
            signs[balance < 0, channel] = -1
    return signs


def _is_only_hum_in_phase(sums: NDArray[np.float64], differences: NDArray[np.float64]) -> bool:
    """Return whether the power of two signals' difference varies as speech does, while that of their sum does not."""
    if len(sums) <= MIN_CANCELLED_BLOCKS:
        return False
    sum_range, difference_range = np.ptp(np.quantile([sums[:-1], differences[:-1]], [0.05, 0.95], axis=1), axis=0)
    return bool(difference_range > max(FULL_CANCELLATION_RATIO * sum_range, ACTIVE_RATIO * np.median(sums)))


def _format_channels(channels: list[int]) -> str:
    numbers = ", ".join(str(channel + 1) for channel in sorted(channels))
    return f"channels {numbers}" if len(channels) > 1 else f"channel {numbers}"
