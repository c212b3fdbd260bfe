"""Decode one audio stream into blocks at its own sample rate, keeping every sample at its time in the recording."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import av
import numpy as np
from av.audio.plane import AudioPlane
from av.audio.stream import AudioStream
from av.container import InputContainer
from numpy.typing import NDArray

from storian.audio.constants import SAMPLE_RATE
from storian.errors import UnreadableFileError
from storian.utils.zip_paths import get_disk_path, open_binary

IO_BUFFER_BYTES = 2**16
CONTAINER_OPTIONS = {"protocol_whitelist": "none"}
# Without this limit, FFmpeg probes a WAV file's samples for a compressed stream that is stored as PCM.
WAV_OPTIONS = CONTAINER_OPTIONS | {"max_probe_packets": "1"}
MIN_START_DELAY_SECONDS = 0.05  # a shorter delay is a codec's priming, which the decoder removes
# The demuxers of elementary streams, with their file extensions. These formats store no timestamps: FFmpeg counts their
# packets, so lost bytes leave no gap in its count.
ELEMENTARY_FORMATS = {"mp3": (".mp3", ".mp2", ".mpga"), "aac": (".aac",), "ac3": (".ac3",), "eac3": (".eac3",)}
TIMESTAMP_TOLERANCE_SECONDS = 0.1
# A longer jump is a clock reset, as between joined files. MPEG streams reset their clock routinely.
MAX_GAP_SECONDS, MAX_MPEG_GAP_SECONDS = 3600.0, 10.0
MAX_CALIBRATION_SECONDS = 5.0
TAG_PATTERN = re.compile(rb"\A\0*TAG|ID3[\x02-\x04]\0|APETAGEX|LYRICSBEGIN")
XING_PATTERN = re.compile(rb"(Xing|Info)\0\0\0")
SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
MAX_AMPLITUDE = 1e12  # the square of a sample must fit in float32


def _restrict_seeking(path: Path, file: IO[bytes]) -> Any:
    """Make a WAV file in a zip unseekable, or FFmpeg would decompress all of it to look for tags at its end."""
    return SimpleNamespace(read=file.read) if get_disk_path(path) != path and path.suffix.lower() == ".wav" else file


@contextmanager
def open_file(path: Path) -> Iterator[IO[bytes]]:
    """Open a recording, and raise any failure to read or decode it as UnreadableFile."""
    try:
        with open_binary(path) as file:
            yield file
    except (av.FFmpegError, OSError, ValueError) as error:
        raise UnreadableFileError(getattr(error, "strerror", None) or str(error)) from None


@contextmanager
def open_container(path: Path, file: IO[bytes], **demuxer_options: str) -> Iterator[InputContainer]:
    options = (WAV_OPTIONS if path.suffix.lower() == ".wav" else CONTAINER_OPTIONS) | demuxer_options
    # The empty protocol whitelist keeps a playlist with a recording's extension from opening other files.
    with av.open(_restrict_seeking(path, file), "r", options=options, buffer_size=IO_BUFFER_BYTES) as container:
        if not get_audio_streams(container):
            raise UnreadableFileError("it has no audio stream")
        yield container


def get_audio_streams(container: InputContainer) -> list[AudioStream]:
    """Return the audio streams that FFmpeg has a decoder for."""
    return [stream for stream in container.streams.audio if stream.codec_context is not None]


def get_start_delay(container: InputContainer, stream: AudioStream) -> float:
    """Return the seconds by which the audio starts after the video. A transcript's times count from the video."""
    if not container.streams.video or container.start_time is None or not stream.time_base:
        return 0.0
    delay = float((stream.start_time or 0) * stream.time_base) - container.start_time / av.time_base
    return delay if MIN_START_DELAY_SECONDS < delay < MAX_GAP_SECONDS else 0.0


class StreamReader:
    """Iterating yields blocks of one second. Afterwards, the attributes describe what was read."""

    def __init__(
        self, path: Path, stream_index: int, demuxer_options: dict[str, str], check_cancelled: Callable[[], None]
    ) -> None:
        self._path, self._stream_index = path, stream_index
        self._demuxer_options, self._check_cancelled = demuxer_options, check_cancelled
        self._is_elementary, self._is_calibrated, self._gap_scale = False, False, 1.0
        self.start_delay = 0.0  # seconds before the first block
        self.is_high_resolution = False  # lossless, with more than 16 bits per sample
        self.duration = 0.0  # seconds, without `start_delay`
        self.gaps: list[tuple[float, float]] = []  # start and end, in seconds, of silence that replaces lost audio

    def __iter__(self) -> Iterator[av.AudioFrame]:
        with open_file(self._path) as file, open_container(self._path, file, **self._demuxer_options) as container:
            stream = get_audio_streams(container)[self._stream_index]
            self.start_delay, self.duration, self.gaps = get_start_delay(container, stream), 0.0, []
            codec = stream.codec_context
            is_wide_integer = codec.format is not None and codec.format.name.startswith(("s32", "s64"))
            self.is_high_resolution = is_wide_integer or codec.name.startswith("pcm_f")
            fifo, fifo_format = av.AudioFifo(), None
            for frame in self._decode_frames(container, stream):
                frame_format = (frame.sample_rate, frame.layout.nb_channels, frame.format.name)
                if frame_format != fifo_format:  # joined files may differ in any of these
                    if (block := fifo.read()) is not None:
                        yield block
                    fifo, fifo_format = av.AudioFifo(), frame_format
                frame.pts = None
                if frame.samples == frame_format[0] and not fifo.samples:
                    self._check_cancelled()
                    yield frame
                    continue
                fifo.write(frame)
                while fifo.samples >= frame_format[0] and (block := fifo.read(frame_format[0])) is not None:
                    self._check_cancelled()
                    yield block
            if (block := fifo.read()) is not None:
                yield block

    def calibrate_gaps(self, declared_duration: float) -> bool:
        """Scale estimated gaps so that the next iteration has `declared_duration`. Return whether that changes it."""
        gap_seconds, shortfall = sum(end - start for start, end in self.gaps), declared_duration - self.duration
        if not (self._is_elementary and gap_seconds and declared_duration):
            return False
        # Outside these bounds the file is also joined to another, or truncated.
        if not -gap_seconds - TIMESTAMP_TOLERANCE_SECONDS < shortfall < max(gap_seconds, MAX_CALIBRATION_SECONDS):
            return False
        self._gap_scale, self._is_calibrated = max(1 + shortfall / gap_seconds, 0), True
        return True

    @property
    def reliable_until(self) -> float:
        """The time from which positions are estimates: the first gap's start, if nothing gives that gap's length."""
        return self.gaps[0][0] if self.gaps and self._is_elementary and not self._is_calibrated else math.inf

    def _decode_frames(self, container: InputContainer, stream: AudioStream) -> Iterator[av.AudioFrame]:
        self._is_elementary = is_elementary = container.format.name in ELEMENTARY_FORMATS
        clock = _ByteClock() if is_elementary else _TimestampClock(container, stream)
        last_error = None
        try:
            for packet in container.demux(stream):
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError as error:
                    last_error = error
                    clock.skip_packet(packet)
                    continue
                if not frames:
                    if is_elementary and self.duration:  # the MP3 decoder discards a packet that starts with a tag
                        clock.skip_packet(packet)
                    continue
                if gap_seconds := clock.measure_gap(packet, frames[0], self.duration):
                    yield from self._fill_gap(frames[0], gap_seconds, clock.is_damaged)
                for frame in frames:
                    self.duration += frame.samples / frame.sample_rate
                    yield frame
        except (av.InvalidDataError, av.EOFError, av.PatchWelcomeError) as error:  # the demuxer cannot continue
            last_error = error
        if last_error and not self.duration:
            raise last_error

    def _fill_gap(self, template: av.AudioFrame, seconds: float, is_damaged: bool) -> Iterator[av.AudioFrame]:
        if is_damaged:
            seconds *= self._gap_scale
            start = self.start_delay + self.duration
            self.gaps.append((start, start + seconds))
        sample_rate = template.sample_rate
        sample_count = round(seconds * sample_rate)
        self.duration += sample_count / sample_rate
        for offset in range(0, sample_count, sample_rate):
            silence = av.AudioFrame(template.format.name, template.layout, min(sample_count - offset, sample_rate))
            silence.sample_rate = sample_rate
            for plane in silence.planes:
                plane.update((b"\x80" if template.format.name.startswith("u8") else b"\0") * plane.buffer_size)
            yield silence


class _TimestampClock:
    """Finds lost audio by comparing the container's timestamps with the duration decoded so far."""

    is_damaged = True

    def __init__(self, container: InputContainer, stream: AudioStream) -> None:
        self._time_base = float(stream.time_base or 0)
        self._max_gap = MAX_MPEG_GAP_SECONDS if container.format.name.startswith("mpeg") else MAX_GAP_SECONDS
        self._origin: float | None = None
        self._has_skipped = False

    def skip_packet(self, packet: av.Packet) -> None:
        self._has_skipped = True
        if self._origin is None and packet.pts is not None:
            self._origin = packet.pts * self._time_base

    def measure_gap(self, packet: av.Packet, frame: av.AudioFrame, decoded_seconds: float) -> float:
        if (pts := frame.pts) is None:
            return 0.0
        origin = pts * self._time_base - decoded_seconds
        if self._origin is None or not -1 < origin - self._origin < self._max_gap:
            self._origin = origin
        tolerance, self._has_skipped = 0.002 if self._has_skipped else TIMESTAMP_TOLERANCE_SECONDS, False
        return gap_seconds if (gap_seconds := origin - self._origin) > tolerance else 0.0


class _ByteClock:
    """Estimates lost audio from the bytes that did not decode, at the mean bit rate so far."""

    def __init__(self) -> None:
        self._start_offset = self._end_offset = 0  # of the audio so far, not counting tags
        self._first_skipped = self._last_skipped = b""  # packets since the last one that decoded
        self.is_damaged = True  # False if the last gap is only the tags between two joined files

    def skip_packet(self, packet: av.Packet) -> None:
        self._last_skipped = bytes(packet)
        self._first_skipped = self._first_skipped or self._last_skipped

    def measure_gap(self, packet: av.Packet, frame: av.AudioFrame, decoded_seconds: float) -> float:
        if (offset := packet.pos) is None:
            return 0.0
        skipped_bytes, gap_seconds = offset - self._end_offset, 0.0
        if not decoded_seconds:
            self._start_offset = offset
        elif self._first_skipped:
            has_xing_frame = bool(XING_PATTERN.search(self._last_skipped))
            self.is_damaged = not has_xing_frame and not TAG_PATTERN.search(self._first_skipped)
            frame_seconds = frame.samples / frame.sample_rate
            if self.is_damaged:
                lost_seconds = decoded_seconds * skipped_bytes / max(self._end_offset - self._start_offset, 1)
                gap_seconds = max(round(lost_seconds / frame_seconds), 1) * frame_seconds
            else:
                # The parser appends the next frame to a tag, so that frame is lost. A Xing frame has no audio.
                gap_seconds = 0.0 if has_xing_frame else frame_seconds
                self._start_offset += skipped_bytes
        self._first_skipped = self._last_skipped = b""
        self._end_offset = offset + packet.size
        return gap_seconds


def view_planes(block: av.AudioFrame) -> list[NDArray[Any]]:
    """Return the block's samples in their own type, without copying, as arrays of shape (samples, channels)."""
    dtype, width = SAMPLE_TYPES[block.format.packed.name], 1 if block.format.is_planar else block.layout.nb_channels
    planes: list[Any] = [AudioPlane(block, index) for index in range(block.layout.nb_channels // width)]
    return [np.frombuffer(plane, dtype, block.samples * width).reshape(-1, width) for plane in planes]


def convert_to_float(block: av.AudioFrame, stride: int = 1) -> NDArray[np.float32]:
    """Return every `stride`-th sample, with shape (channels, samples) and full scale 1. NaN and infinity become 0."""
    samples = np.concatenate([plane[::stride].T for plane in view_planes(block)])
    if samples.dtype.kind == "f":
        return np.where(np.abs(samples) < MAX_AMPLITUDE, samples, 0).astype(np.float32, copy=False)
    scaled = np.multiply(samples, 2.0 ** (1 - 8 * samples.itemsize), dtype=np.float32, order="C")
    return scaled - 1 if samples.dtype.kind == "u" else scaled


class MonoResampler:
    """Converts blocks to 16 kHz mono in `sample_format`, by FFmpeg's default downmix."""

    def __init__(self, sample_format: str) -> None:
        self._sample_format = sample_format
        self._input_format: tuple[int, str, str] | None = None
        self._resampler: av.AudioResampler | None = None

    def resample(self, block: av.AudioFrame) -> list[NDArray[Any]]:
        chunks = []
        input_format = (block.sample_rate, block.layout.name, block.format.name)
        if self._resampler is None or input_format != self._input_format:
            chunks = self.flush()
            self._resampler = av.AudioResampler(self._sample_format, "mono", SAMPLE_RATE)
            self._input_format = input_format
        block.pts = None
        return chunks + [frame.to_ndarray()[0] for frame in self._resampler.resample(block)]

    def resample_array(self, samples: NDArray[np.float32], sample_rate: int) -> list[NDArray[Any]]:
        block = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None], np.float32), "flt", "mono")
        block.sample_rate = sample_rate
        return self.resample(block)

    def flush(self) -> list[NDArray[Any]]:
        resampler, self._resampler = self._resampler, None
        return [frame.to_ndarray()[0] for frame in resampler.resample(None)] if resampler else []
