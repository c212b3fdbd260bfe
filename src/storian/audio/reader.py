"""Decode any recording to 16 kHz mono. Training, replay and drafts all decode through `decode_recording`."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import av
import numpy as np
from numpy.typing import NDArray

from storian.audio.buffer import AudioBuffer
from storian.audio.channels import ChannelStatistics, Downmix
from storian.audio.constants import SAMPLE_RATE, PcmSamples
from storian.audio.headers import read_header
from storian.audio.level import MAX_PEAK, LevelCorrection, select_level_correction
from storian.audio.speech_counter import count_stream_speech
from storian.audio.stream import MAX_AMPLITUDE, MonoResampler, StreamReader, convert_to_float, view_planes
from storian.errors import UnreadableFileError, format_truncated_list
from storian.utils.logging import logger

READ_CHUNK_SAMPLES = 4 * SAMPLE_RATE
MAX_IN_MEMORY_BYTES = 2**22
SUFFICIENT_SPEECH_SHARE = 0.15  # of a stream's duration: later streams are not examined
MIN_RELATIVE_SPEECH = 0.3  # of the speech in the stream that has most
MAX_SILENT_SHARE = 0.25
TRUNCATED, HAS_GAPS = "recording is cut short", "part of the recording is damaged"


@dataclass(frozen=True)
class DecodedRecording:
    samples: AudioBuffer
    adjustments: list[str]  # the stream, channels and gain, where they are not the default
    gaps: list[tuple[float, float]]  # start and end, in seconds, of silence that replaces lost audio
    reliable_until: float  # seconds; later times may be shifted by a gap of unknown length
    is_truncated: bool
    declared_duration: float  # 0 if the header declares none

    @property
    def duration(self) -> float:
        return self.samples.duration

    def describe_damage(self) -> dict[str, str]:
        """Return a description for each of the reasons TRUNCATED and HAS_GAPS that applies."""
        damage = {}
        if self.is_truncated:
            declared = f"; its header declares {self.declared_duration:.2f} s" if self.declared_duration else ""
            damage[TRUNCATED] = f"{self.duration:.2f} s were read{declared}"
        if self.gaps:
            spans = format_truncated_list(f"{start:.2f}-{end:.2f} s" for start, end in self.gaps)
            damage[HAS_GAPS] = f"silence replaces {spans}"
            if self.reliable_until < math.inf:
                damage[HAS_GAPS] += f"; times after {self.reliable_until:.2f} s are estimates"
        return damage


def log_decoding_report(name: str, adjustments: list[str], damage: dict[str, str]) -> None:
    if adjustments:
        logger.info("%s: %s", name, "; ".join(adjustments))
    for reason, description in damage.items():
        logger.warning("%s: %s: %s", name, reason, description)


def decode_recording(
    path: Path,
    output_file: IO[bytes],
    temporary_directory: Path | None = None,
    check_cancelled: Callable[[], None] = lambda: None,
) -> DecodedRecording:
    """Append the recording to `output_file` as int16. `check_cancelled` is called often, and may raise.

    The first pass writes FFmpeg's default conversion and gathers statistics. The recording is decoded again, in
    floating point, only if they show that this conversion loses speech.
    """
    header = read_header(path)
    readers = header.create_readers(path, check_cancelled)
    stream_index = _select_stream(readers, header.stream_durations)
    reader, first_pass = readers[stream_index], _FirstPass()
    samples = _write_samples(output_file, np.int16, reader, first_pass.convert_blocks(reader))
    if reader.calibrate_gaps(header.declared_durations[stream_index]):
        output_file.truncate(samples.offset)
        first_pass = _FirstPass()
        samples = _write_samples(output_file, np.int16, reader, first_pass.convert_blocks(reader))
    gaps, reliable_until = reader.gaps, reader.reliable_until
    is_truncated = header.is_truncated(stream_index, reader.duration)
    downmixes = {count: statistics.select_downmix(reader) for count, statistics in first_pass.statistics.items()}
    adjustments = [downmix.description for downmix in downmixes.values() if downmix.description]
    if first_pass.invalid_count:
        adjustments.append(f"{first_pass.invalid_count} invalid samples (NaN or infinite) set to zero")
    may_be_out_of_range = first_pass.may_clip or first_pass.may_underflow(reader.is_high_resolution)
    if adjustments or may_be_out_of_range or select_level_correction(samples, reader.is_high_resolution):
        with _create_temporary_file(temporary_directory) as float_file:
            mixed = _write_samples(float_file, np.float32, reader, _mix_blocks(reader, downmixes))
            if correction := select_level_correction(mixed, reader.is_high_resolution):
                adjustments.append(f"gain of {correction.gain_db:+d} dB" if correction.gain_db else "DC offset removed")
            if adjustments:
                output_file.truncate(samples.offset)
                chunks = map((correction or LevelCorrection()).apply_to, mixed.iter_waveforms(READ_CHUNK_SAMPLES))
                samples = _write_samples(output_file, np.int16, None, chunks)
    if len(readers) > 1:
        adjustments.insert(0, f"audio stream {stream_index + 1} of {len(readers)} read")
    return DecodedRecording(
        samples, adjustments, gaps, reliable_until, is_truncated, header.declared_durations[stream_index]
    )


@contextmanager
def open_decoded_recording(
    path: Path, temporary_directory: Path | None = None, check_cancelled: Callable[[], None] = lambda: None
) -> Iterator[DecodedRecording]:
    """Decode the recording into a temporary file."""
    with _create_temporary_file(temporary_directory) as file:
        yield decode_recording(path, file, temporary_directory, check_cancelled)


def iter_audio_chunks(path: Path) -> Iterator[PcmSamples]:
    """Yield the decoded recording in chunks of READ_CHUNK_SAMPLES."""
    with open_decoded_recording(path) as decoded:
        for start in range(0, decoded.samples.sample_count, READ_CHUNK_SAMPLES):
            yield decoded.samples.read_samples(start, start + READ_CHUNK_SAMPLES)


def _create_temporary_file(directory: Path | None) -> IO[bytes]:
    return SpooledTemporaryFile(MAX_IN_MEMORY_BYTES, dir=str(directory) if directory else None)


def _select_stream(readers: list[StreamReader], durations: list[float]) -> int:
    """Return the index of the first stream with enough of the speech; if none has any, the first with a signal."""
    if len(readers) == 1:
        return 0
    speech_seconds, has_signal = np.zeros(len(readers)), np.zeros(len(readers), bool)
    sufficient_seconds = SUFFICIENT_SPEECH_SHARE * max(durations) or math.inf
    for index, reader in enumerate(readers):
        with suppress(UnreadableFileError):  # another stream may decode
            speech_seconds[index], has_signal[index] = count_stream_speech(reader, sufficient_seconds)
        if speech_seconds[index] >= sufficient_seconds:
            break
    return int(np.argmax(has_signal & (speech_seconds >= MIN_RELATIVE_SPEECH * speech_seconds.max())))


class _FirstPass:
    """Converts a stream with FFmpeg's default downmix, and gathers statistics that show if that loses speech."""

    def __init__(self) -> None:
        self.statistics: dict[int, ChannelStatistics] = {}  # by channel count, for more than one channel
        self.invalid_count = 0
        self.may_clip = False
        self._chunk_count = self._constant_chunk_count = 0

    def may_underflow(self, is_high_resolution: bool) -> bool:
        """Return whether so much is digital silence in int16 that rounding may have removed speech."""
        return self._constant_chunk_count >= (MAX_SILENT_SHARE if is_high_resolution else 1) * self._chunk_count

    def convert_blocks(self, blocks: Iterable[av.AudioFrame]) -> Iterator[PcmSamples]:
        resampler = MonoResampler("s16")
        for block in blocks:
            if block.format.packed.name in ("flt", "dbl"):
                self._check_range(block)
            if (channel_count := block.layout.nb_channels) > 1:
                if channel_count not in self.statistics:
                    self.statistics[channel_count] = ChannelStatistics(block.layout)
                self.statistics[channel_count].add_block(block)
                if not self.statistics[channel_count].default_weights.any():
                    continue
            for chunk in resampler.resample(block):
                self._chunk_count += 1
                self._constant_chunk_count += bool(chunk.min() == chunk.max())
                yield chunk
        yield from resampler.flush()

    def _check_range(self, block: av.AudioFrame) -> None:
        for plane in view_planes(block):
            if not -MAX_PEAK <= plane.min() <= plane.max() <= MAX_PEAK:  # also true of NaN
                self.may_clip = True
                self.invalid_count += plane.size - int(np.count_nonzero(np.abs(plane) < MAX_AMPLITUDE))


def _mix_blocks(blocks: Iterable[av.AudioFrame], downmixes: dict[int, Downmix]) -> Iterator[NDArray[np.float32]]:
    resampler, block_counts = MonoResampler("flt"), Counter[int]()
    for block in blocks:
        samples = convert_to_float(block)
        if (channel_count := len(samples)) > 1:
            samples = downmixes[channel_count].weights[block_counts[channel_count], None] @ samples
            block_counts[channel_count] += 1
        yield from resampler.resample_array(samples[0], block.sample_rate)
    yield from resampler.flush()


def _write_samples(
    file: IO[bytes], sample_type: type, reader: StreamReader | None, chunks: Iterable[NDArray[Any]]
) -> AudioBuffer:
    """Append `chunks` to `file`, after the start delay of the `reader` that they come from."""
    dtype, offset = np.dtype(sample_type), file.seek(0, os.SEEK_END)
    for index, chunk in enumerate(chunks):
        if reader and not index:  # the delay is known once the reader has opened the file
            file.write(bytes(round(reader.start_delay * SAMPLE_RATE) * dtype.itemsize))
        file.write(chunk.tobytes())
    return AudioBuffer(file, offset, (file.tell() - offset) // dtype.itemsize, dtype)
