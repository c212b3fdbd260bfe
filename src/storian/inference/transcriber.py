"""Apply a trained model to whole recordings."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import IO

import torch

from storian.audio.constants import SAMPLE_RATE, Waveform
from storian.audio.segmentation import SegmentDurations
from storian.audio.segmenter import RecordingClip, SegmentedRecording, segment_recording
from storian.config.sections import TextNormalizationConfig
from storian.corpus.access import require_access
from storian.corpus.discovery import normalize_path
from storian.decoding.batching import decode_clips
from storian.decoding.ctranslate2_decoder import CTRANSLATE2_WEIGHTS_FILE, CTranslate2Decoder
from storian.decoding.factory import load_speech_decoder
from storian.errors import UnreadableFileError
from storian.formats.segment import Segment
from storian.inference.trained_model import TrainedModel
from storian.models.recognizer import Hypothesis, SpeechDecoder
from storian.text.normalization import normalize_text

SAMPLES_PER_MILLISECOND = SAMPLE_RATE // 1000


def load_trained_decoder(model: TrainedModel) -> SpeechDecoder:
    """Load a run or an export of either format."""
    if (model.directory / CTRANSLATE2_WEIGHTS_FILE).is_file():
        return CTranslate2Decoder(model.directory)
    # The precision is "auto", not the run's: this may be another machine, and bf16 is very slow on a CPU that lacks it.
    return load_speech_decoder(model.pretrained_directory, model.directory, model.family, model.window, "auto")


class Transcriber:
    def __init__(self, model: str | PathLike[str]) -> None:
        """`model` is the directory of a run or of an export."""
        self._model = TrainedModel.load(Path(model))
        self._decoder = load_trained_decoder(self._model)
        # By a hypothesis's route, which is None unless the run is routed.
        self._normalizations: dict[int | None, TextNormalizationConfig] = {None: self._model.normalization}
        for route, directory in enumerate(self._model.route_directories, start=1):
            self._normalizations[route] = TrainedModel.load(directory).normalization

    def transcribe(self, recording: str | PathLike[str], permitted: str | Sequence[str] = ()) -> list[Segment]:
        """Return the speech segments of an audio or video file. `permitted` names items to use that are not open."""
        require_access([normalize_path(recording)], [permitted] if isinstance(permitted, str) else list(permitted))
        with tempfile.TemporaryFile() as buffer_file:
            try:
                segmented = self.segment_recording(Path(recording).expanduser(), buffer_file)
            except UnreadableFileError as error:
                raise UnreadableFileError(f"'{recording}' cannot be read: {error}.") from None
            return [segment for segment in self.decode_segments([segmented])[0] if segment.text]

    def segment_recording(
        self, path: Path, buffer_file: IO[bytes], time_spans: Sequence[tuple[float, float]] | None = None
    ) -> SegmentedRecording:
        """Segment at `time_spans`, in seconds, or else into clips as long as the model's training utterances."""
        spans = None
        if time_spans is not None:
            spans = [(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)) for start, end in time_spans]
        durations = SegmentDurations(*self._model.utterance_durations)
        recording = segment_recording(
            path, buffer_file, durations, predefined_spans=spans, thread_count=torch.get_num_threads()
        )
        if spans is None:
            return replace(recording, clips=list(map(_truncate_to_milliseconds, recording.clips)))
        return recording

    def decode_segments(
        self, recordings: Sequence[SegmentedRecording], advance: Callable[[float], None] = lambda seconds: None
    ) -> list[list[Segment]]:
        """Return a segment for each clip of each recording. Its text is empty if the clip has no speech.

        The recordings share batches. The values passed to `advance` add up to their duration, pauses included.
        """
        speech_clips = [clip for recording in recordings for clip in recording.clips if clip.is_speech]
        total_seconds = sum(recording.audio.duration for recording in recordings)
        speech_samples = sum(clip.num_samples for clip in speech_clips)
        tracked_clips = [
            _ProgressClip(clip, advance, total_seconds * clip.num_samples / speech_samples) for clip in speech_clips
        ]
        language_token = None if self._model.route_directories else self._model.language_token
        hypotheses = iter(decode_clips(self._decoder, tracked_clips, language_token))
        return [
            [self._build_segment(clip, next(hypotheses) if clip.is_speech else None) for clip in recording.clips]
            for recording in recordings
        ]

    def _build_segment(self, clip: RecordingClip, hypothesis: Hypothesis | None) -> Segment:
        start, end = clip.start_sample / SAMPLE_RATE, clip.end_sample / SAMPLE_RATE
        if hypothesis is None:
            return Segment(start, end, "", 0.0)
        normalization = self._normalizations.get(hypothesis.route, TextNormalizationConfig())
        # A decoder in a repetition loop assigns high probabilities to its tokens.
        confidence = 0.0 if hypothesis.hit_length_limit else hypothesis.confidence
        return Segment(start, end, normalize_text(hypothesis.text, normalization), confidence)


@dataclass(frozen=True)
class _ProgressClip:
    """Reports `progress_seconds` when the clip is loaded for its batch."""

    clip: RecordingClip
    advance: Callable[[float], None]
    progress_seconds: float

    @property
    def num_samples(self) -> int:
        return self.clip.num_samples

    def load(self) -> Waveform:
        self.advance(self.progress_seconds)
        return self.clip.load()


def _truncate_to_milliseconds(clip: RecordingClip) -> RecordingClip:
    """Drafts store whole milliseconds, and rounding up could put the last segment's end past that of the recording."""
    return replace(clip, end_sample=clip.end_sample - clip.end_sample % SAMPLES_PER_MILLISECOND)
