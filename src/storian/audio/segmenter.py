"""The one path from a recording's file, through voice activity detection, to clips. Drafts and pseudo-labels use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from storian.audio.buffer import AudioBuffer
from storian.audio.constants import SampleSpan, Waveform
from storian.audio.reader import decode_recording, log_decoding_report
from storian.audio.segmentation import SegmentDurations, has_speech, segment_speech
from storian.audio.vad import detect_speech
from storian.errors import UnreadableFileError


@dataclass(frozen=True)
class RecordingClip:
    """A span of a buffered recording. Its samples are read on demand."""

    audio: AudioBuffer
    start_sample: int
    end_sample: int
    is_speech: bool = True  # False only for a predefined span that is silent or outside the recording

    @property
    def num_samples(self) -> int:
        return min(self.end_sample, self.audio.sample_count) - self.start_sample

    def load(self) -> Waveform:
        return self.audio.read_waveform(self.start_sample, self.end_sample)


@dataclass(frozen=True)
class SegmentedRecording:
    audio: AudioBuffer
    clips: list[RecordingClip]


def segment_recording(
    path: Path,
    buffer_file: IO[bytes],
    durations: SegmentDurations,
    *,
    predefined_spans: Sequence[SampleSpan] | None = None,
    log_name: str | None = None,
    thread_count: int = 1,
) -> SegmentedRecording:
    """Decode the recording into `buffer_file`, and return a clip for each speech segment.

    With `predefined_spans`, return a clip for each of those instead. The clips can be loaded while `buffer_file` is
    open. Adjustments and damage are logged under `log_name`, by default the path. Raises UnreadableFileError.
    """
    decoded = decode_recording(path, buffer_file)
    log_decoding_report(log_name or str(path), decoded.adjustments, decoded.describe_damage())
    audio = decoded.samples
    if not audio.sample_count:
        raise UnreadableFileError("it has no audio samples")
    vad_output = detect_speech(audio, thread_count)
    if predefined_spans is None:
        spans = segment_speech(vad_output, durations)
        clips = [RecordingClip(audio, start, min(end, audio.sample_count)) for start, end in spans]
    else:
        clips = []
        for start, end in predefined_spans:
            is_speech = 0 <= start < min(end, audio.sample_count) and has_speech(vad_output, (start, end))
            clips.append(RecordingClip(audio, start, end, is_speech))
    return SegmentedRecording(audio, clips)
