"""The duration of a recording: estimated without decoding, or measured where a decision depends on it."""

import operator
from collections import Counter, deque
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from storian.audio.headers import (
    MAX_TRAILING_TAG_BYTES,
    get_header_duration,
    has_constant_mp3_bit_rate,
    read_header,
    read_mp3_payload,
)
from storian.audio.stream import ELEMENTARY_FORMATS, get_audio_streams, get_start_delay, open_container, open_file
from storian.errors import UnreadableFileError
from storian.utils.zip_paths import get_file_size

MP3_PROBE_OPTIONS = {"analyzeduration": "100000"}  # microseconds; the default reads most of a clip
# A span that ends this close past a header's duration was rounded up, and is not worth decoding the file for.
ROUNDING_SECONDS = 0.02
# Two formats of one recording differ by codec padding, and by clock drift in proportion to their duration.
COPY_TOLERANCE_SECONDS, COPY_TOLERANCE_RATIO = 0.25, 0.001
# Elementary streams and AMR files need not have a header that declares their duration.
UNDECLARED_DURATION_EXTENSIONS = {*chain(*ELEMENTARY_FORMATS.values()), ".amr", ".awb"}


def estimate_duration(path: Path) -> float:
    """Return the seconds of the longest audio stream: from the header if that is reliable, else from the packets."""
    options = MP3_PROBE_OPTIONS if path.suffix.lower() == ".mp3" else {}
    with open_file(path) as file, open_container(path, file, **options) as container:
        streams = get_audio_streams(container)
        durations = list(map(get_header_duration, streams))
        if not all(durations) or not _is_header_reliable(path, file, container.format.name):
            durations = _sum_packet_durations(container, streams)
        delays = (get_start_delay(container, stream) for stream in streams)
        return round(max(map(operator.add, delays, durations)), 3)


def measure_duration(path: Path) -> float:
    """Return the exact duration in seconds of the longest audio stream, by decoding it."""
    header, durations, errors = read_header(path), [], []
    for reader, declared_duration in zip(header.create_readers(path), header.declared_durations, strict=True):
        try:
            deque(reader, maxlen=0)
            if reader.calibrate_gaps(declared_duration):
                deque(reader, maxlen=0)
            durations.append(reader.start_delay + reader.duration)
        except UnreadableFileError as error:  # another stream may decode
            errors.append(error)
    if not durations:
        raise errors[0]
    return round(max(durations), 3)


def _sum_packet_durations(container: InputContainer, streams: list[AudioStream]) -> list[float]:
    ticks = Counter[int]()
    with suppress(av.InvalidDataError):  # decoding reports the damage
        for packet in container.demux(tuple(streams)):
            ticks[packet.stream_index] += packet.duration or 0
    return [float(ticks[stream.index] * (stream.time_base or 0)) for stream in streams]


def _is_header_reliable(path: Path, file: IO[bytes], format_name: str) -> bool:
    """Without a count of the frames, FFmpeg divides the file's size by the bit rate of its first frames."""
    if format_name != "mp3":
        return format_name not in ELEMENTARY_FORMATS
    demuxer_offset, file_size = file.tell(), get_file_size(path)
    if payload := read_mp3_payload(file):
        is_reliable = abs(file_size - payload.end_offset) <= MAX_TRAILING_TAG_BYTES
    else:
        is_reliable = has_constant_mp3_bit_rate(file, file_size)
    if not is_reliable:
        file.seek(demuxer_offset)
    return is_reliable


class DurationCache:
    """Holds the most accurate known duration of each recording, and in `errors` why a recording is unreadable."""

    def __init__(self) -> None:
        self.errors: dict[Path, str] = {}
        self._seconds: dict[Path, float | None] = {}
        self._measured: set[Path] = set()

    def get_seconds(self, recording: Path) -> float | None:
        """Return the best known duration, or None if `recording` cannot be read."""
        if recording not in self._seconds:
            try:
                self._seconds[recording] = estimate_duration(recording)
            except UnreadableFileError as error:
                self._seconds[recording], self.errors[recording] = None, str(error)
        return self._seconds[recording]

    def measure_seconds(self, recording: Path) -> float | None:
        """Like `get_seconds`, but never an estimate. Decodes the whole file once."""
        if recording not in self._measured and self.get_seconds(recording) is not None:
            self._measured.add(recording)
            with suppress(UnreadableFileError):  # decoding reports the damage
                self._seconds[recording] = measure_duration(recording)
        return self._seconds[recording]

    def get_seconds_up_to(self, recording: Path, end: float) -> float | None:
        """Return the duration, measured if the header's estimate is less than `end`."""
        seconds = self.get_seconds(recording)
        return self.measure_seconds(recording) if seconds is not None and seconds + ROUNDING_SECONDS < end else seconds

    def get_reliable_seconds(self, recording: Path) -> float | None:
        """Return the duration, measured only in formats where it may be an estimate from the bit rate."""
        is_estimate = recording.suffix.lower() in UNDECLARED_DURATION_EXTENSIONS
        return self.measure_seconds(recording) if is_estimate else self.get_seconds(recording)

    def have_same_duration(self, first: Path, second: Path, tolerance: float | None = None) -> bool | None:
        """Return None if either cannot be read. The default `tolerance`, in seconds, suits two formats of one file."""
        for get_seconds in (self.get_seconds, self.get_reliable_seconds):
            if (first_seconds := get_seconds(first)) is None or (second_seconds := get_seconds(second)) is None:
                return None
            default_tolerance = COPY_TOLERANCE_SECONDS + COPY_TOLERANCE_RATIO * first_seconds
            if abs(first_seconds - second_seconds) <= (tolerance or default_tolerance):
                return True
        return False
