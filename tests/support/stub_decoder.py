"""A decoder without a model, for tests of the code around decoding."""

from dataclasses import replace

from storian.models.recognizer import Hypothesis


class SampleCountDecoder:
    """Transcribes each clip as its sample count. Each of `overrides` replaces fields of one of the first hypotheses."""

    max_clip_seconds = 30.0

    def __init__(self, *overrides):
        self.overrides = list(overrides)

    def estimate_decoding_bytes(self, sample_count):
        return 1

    def transcribe(self, waveforms, language_token):
        hypotheses = (Hypothesis(str(len(waveform)), 0.75, language_token or "en", False) for waveform in waveforms)
        return [replace(hypothesis, **(self.overrides.pop() if self.overrides else {})) for hypothesis in hypotheses]
