"""Read what a recording's header declares. Some headers are parsed here, because FFmpeg does not report whether a
duration is an estimate, nor whether the file is as long as its header declares.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from storian.audio.stream import StreamReader, get_audio_streams, open_container, open_file
from storian.utils.zip_paths import get_file_size

# Formats whose header counts the samples, and whose demuxer reports that count even if the file is shorter.
COUNTED_FORMATS = ("flac", "mov", "aiff", "au", "wv", "ape", "tta", "mxf")
TRUNCATION_TOLERANCE_SECONDS = 0.2
WAV_PACKET_BYTES_RANGE = (2**10, 2**22)
MIN_UNDECLARED_BYTES, PROBE_BYTES = 2**14, 2**16
# Recorders that write to a pipe put one of these in the size field of the `data` chunk.
WAV_PLACEHOLDER_SIZES = (range(1), range(0x7FFF0000, 0x80000001), range(0xFFFF0000, 2**32))
MAX_TRAILING_TAG_BYTES = 512
MAX_OGG_PAGE_BYTES = 65307
MP3_PROBE_BYTES = 6000  # at least four frames
MP3_PADDING_BIT = 2
MP3_SAMPLE_RATES = (44100, 48000, 32000, 0)


@dataclass(frozen=True)
class RecordingHeader:
    stream_durations: list[float]  # 0 where the container has none
    declared_durations: list[float]  # 0 where it is only an estimate; a stream that decodes to less is truncated
    ends_inside_page: bool
    demuxer_options: dict[str, str]

    def is_truncated(self, stream_index: int, decoded_seconds: float) -> bool:
        shortfall = self.declared_durations[stream_index] - decoded_seconds
        return self.ends_inside_page or shortfall > TRUNCATION_TOLERANCE_SECONDS

    def create_readers(self, path: Path, check_cancelled: Callable[[], None] = lambda: None) -> list[StreamReader]:
        """Return a reader for each audio stream of the recording that this header was read from."""
        indices = range(len(self.stream_durations))
        return [StreamReader(path, index, self.demuxer_options, check_cancelled) for index in indices]


def read_header(path: Path) -> RecordingHeader:
    with open_file(path) as file, open_container(path, file) as container:
        streams, format_name = get_audio_streams(container), container.format.name
        container_duration = (container.duration or 0) / av.time_base
        return RecordingHeader(
            stream_durations=[get_header_duration(stream) or container_duration for stream in streams],
            declared_durations=[
                _get_declared_duration(container, stream, file, get_file_size(path)) for stream in streams
            ],
            ends_inside_page=format_name == "ogg" and has_incomplete_ogg_page(file, get_file_size(path)),
            demuxer_options=_select_wav_options(streams[0], file, get_file_size(path)) if format_name == "wav" else {},
        )


def get_header_duration(stream: AudioStream) -> float:
    """Return the seconds that FFmpeg reports for the stream, which may be an estimate, or 0."""
    return float((stream.duration or 0) * (stream.time_base or 0))


def _get_declared_duration(container: InputContainer, stream: AudioStream, file: IO[bytes], file_size: int) -> float:
    format_name = container.format.name.split(",")[0]
    if format_name == "mp3":  # FFmpeg's value excludes the encoder's padding, but is an estimate for joined files
        return min(payload.duration, get_header_duration(stream)) if (payload := read_mp3_payload(file)) else 0.0
    if format_name == "wav":
        payload = read_wav_payload(file)
        return payload.duration if payload and payload.end_offset > file_size else 0.0
    if format_name == "avi":  # FFmpeg scales the duration of a short file down, but not its frame count
        return float(stream.frames * (stream.time_base or 0))
    if format_name == "matroska":
        return _get_matroska_duration(container, stream)
    return get_header_duration(stream) if format_name in COUNTED_FORMATS else 0.0


def _select_wav_options(stream: AudioStream, file: IO[bytes], file_size: int) -> dict[str, str]:
    if not stream.codec_context.name.startswith("pcm_"):
        return {}
    # A packet of one second is already a block, which saves copying it.
    options = {"max_size": str(np.clip((stream.codec_context.bit_rate or 0) // 8, *WAV_PACKET_BYTES_RANGE))}
    payload = read_wav_payload(file)
    if payload and file_size - payload.end_offset >= MIN_UNDECLARED_BYTES and _has_samples_at(file, payload.end_offset):
        options["ignore_length"] = "1"
    return options


def _get_matroska_duration(container: InputContainer, stream: AudioStream) -> float:
    """The container's duration is that of its longest stream, so with several only the stream's own tag counts."""
    start_time = float((stream.start_time or 0) * (stream.time_base or 0))
    if match := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3]) - start_time
    return (container.duration or 0) / av.time_base - start_time if len(container.streams) == 1 else 0.0


def _has_samples_at(file: IO[bytes], offset: int) -> bool:
    """Return whether PCM continues at `offset`, as it does when a recorder stopped before it updated the header."""
    file.seek(offset)
    data = file.read(PROBE_BYTES)
    if re.match(rb"\0?([A-Za-z_][\w ]{3}.{3}[\0-\3]|ID3|TAG|APETAGEX)", data, re.DOTALL):  # a chunk or a tag
        return False
    # Audio has bytes with the sign bit set, unlike padding and text, and uneven byte counts, unlike compressed data.
    counts = np.bincount(np.frombuffer(data, np.uint8), minlength=256)
    return bool(counts[128:].sum() > len(data) / 10 and counts.std() > counts.mean() / 3 and counts.max() < len(data))


@dataclass(frozen=True)
class AudioPayload:
    """The audio bytes of a file, as its header declares them."""

    offset: int
    byte_count: int
    duration: float

    @property
    def end_offset(self) -> int:
        return self.offset + self.byte_count


def read_wav_payload(file: IO[bytes]) -> AudioPayload | None:
    """Return the `data` chunk of a RIFF or RF64 file, or None if its size is not declared."""
    file.seek(0)
    if file.read(12)[:4] not in (b"RIFF", b"RF64", b"BW64"):
        return None
    byte_rate = rf64_size = 0
    while len(header := file.read(8)) == 8:
        chunk_id, size = struct.unpack("<4sI", header)
        offset = file.tell()
        if chunk_id == b"data":
            size = rf64_size or (0 if any(size in sizes for sizes in WAV_PLACEHOLDER_SIZES) else size)
            return AudioPayload(offset, size, size / byte_rate) if size and byte_rate else None
        if chunk_id == b"fmt ":
            byte_rate = int.from_bytes(file.read(12)[8:], "little")
        elif chunk_id == b"ds64":
            rf64_size = int.from_bytes(file.read(16)[8:], "little")
        file.seek(offset + size + size % 2)
    return None


def _read_first_mp3_frame(file: IO[bytes]) -> tuple[int, bytes]:
    """Return the offset of what follows the ID3v2 tags, and its first 64 bytes."""
    offset = file.seek(0)
    while (frame := file.read(64)).startswith(b"ID3"):
        offset += 10 + sum(byte << 7 * index for index, byte in enumerate(reversed(frame[6:10])))
        file.seek(offset)
    return offset, frame


def has_constant_mp3_bit_rate(file: IO[bytes], file_size: int) -> bool:
    """Return whether the first frame's header repeats at even intervals in four parts of the file."""
    offset, frame = _read_first_mp3_frame(file)
    if len(frame) < 3:
        return False
    span = max(file_size - MP3_PROBE_BYTES - offset, 0)
    pattern = b"%b[%b]" % (re.escape(frame[:2]), re.escape(bytes([frame[2], frame[2] ^ MP3_PADDING_BIT])))
    for probe_offset in (offset + span * third // 3 for third in range(4)):
        file.seek(probe_offset)
        data = file.read(MP3_PROBE_BYTES)
        intervals = list(map(len, re.split(pattern, data)[1:-1]))
        if sum(intervals) <= len(data) / 2 or max(intervals) - min(intervals) > 1:
            return False
    return True


def read_mp3_payload(file: IO[bytes]) -> AudioPayload | None:
    """Return what the Xing, Info or VBRI header in the first frame declares, or None if there is none."""
    offset, frame = _read_first_mp3_frame(file)
    if len(frame) < 64 or frame[0] != 0xFF:
        return None
    if frame[36:40] == b"VBRI":
        byte_count, frame_count = struct.unpack_from(">II", frame, 46)
    elif 0 < (index := max(frame.find(b"Xing"), frame.find(b"Info"))) <= 38 and frame[index + 7] & 3 == 3:
        frame_count, byte_count = struct.unpack_from(">II", frame, index + 8)
    else:
        return None
    # MPEG-2 halves both the sample rate and the samples per frame; MPEG-2.5 halves the sample rate again.
    samples_per_frame = 1152 if frame[1] & 0x10 else 2304
    sample_rate = MP3_SAMPLE_RATES[frame[2] >> 2 & 3]
    if not (sample_rate and frame_count):
        return None
    return AudioPayload(offset, byte_count, frame_count * samples_per_frame / sample_rate)


def has_incomplete_ogg_page(file: IO[bytes], file_size: int) -> bool:
    """Return whether the file ends inside a page. Ogg declares no duration, so this is the only sign of truncation."""
    file.seek(max(file_size - MAX_OGG_PAGE_BYTES, 0))
    _, capture_pattern, page = file.read().rpartition(b"OggS\0")
    if not capture_pattern:
        return False
    segment_count = page[21] if len(page) > 21 else 0
    return len(page) < 22 + segment_count + sum(page[22 : 22 + segment_count])
