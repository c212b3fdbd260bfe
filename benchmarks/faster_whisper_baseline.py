"""faster-whisper in int8, batched and greedy. As a program: SETTINGS TEXTS RECORDING..., the first two being JSON."""

import json
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from storian.audio.constants import SAMPLE_RATE
from storian.audio.reader import iter_audio_chunks


@dataclass(frozen=True)
class FasterWhisperOptions:
    model: str
    language_token: str
    threads: int
    batch_size: int = 8
    chunk_seconds: int = 30


class FasterWhisperDecoder:
    def __init__(self, model: str, threads: int) -> None:
        from faster_whisper import BatchedInferencePipeline, WhisperModel

        self._pipeline = BatchedInferencePipeline(WhisperModel(model, compute_type="int8", cpu_threads=threads))
        self._suppressed_tokens = json.loads(Path(model, "config.json").read_text("utf-8"))["suppress_ids"]

    def transcribe_recording(self, path: Path | str, options: FasterWhisperOptions) -> str:
        # faster-whisper's reader makes the same PyAV calls, and one more that PyAV has removed.
        samples = np.concatenate(list(iter_audio_chunks(Path(path)))).astype(np.float32) / 32768
        segments = self._transcribe(samples, options, options.chunk_seconds, chunk_length=options.chunk_seconds)
        return " ".join(segment.text for segment in segments)

    def transcribe_clips(self, clips: list[Any], options: FasterWhisperOptions) -> list[str]:
        boundaries = np.cumsum([0, *map(len, clips)]) / SAMPLE_RATE
        spans = [{"start": start, "end": end} for start, end in pairwise(boundaries)]
        texts = [""] * len(clips)
        for segment in self._transcribe(
            np.concatenate(clips), options, max(np.diff(boundaries)), clip_timestamps=spans
        ):
            texts[np.searchsorted(boundaries, segment.start + 0.01) - 1] += segment.text
        return texts

    def _transcribe(self, audio: Any, options: FasterWhisperOptions, max_seconds: float, **arguments: Any) -> Any:
        """Decode with the token limit that an export's model card gives."""
        return self._pipeline.transcribe(
            audio,
            language=options.language_token,
            beam_size=1,
            temperature=0,
            batch_size=options.batch_size,
            suppress_tokens=list(self._suppressed_tokens),
            max_new_tokens=min(440, 20 + int(40 * max_seconds)),
            **arguments,
        )[0]


if __name__ == "__main__":
    # CTranslate2 imports these for its converters if they are there, and its users need not have them.
    sys.modules.update(torch=None, transformers=None)
    command_options = FasterWhisperOptions(**json.loads(sys.argv[1]))
    baseline = FasterWhisperDecoder(command_options.model, command_options.threads)
    Path(sys.argv[2]).write_text(
        json.dumps([baseline.transcribe_recording(path, command_options) for path in sys.argv[3:]]), "utf-8"
    )
