"""Decode with a Whisper model that was exported to CTranslate2, the format of faster-whisper."""

import math
from pathlib import Path

from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

from storian.audio.constants import MAX_TRAINING_SECONDS, SAMPLE_RATE, Waveform
from storian.errors import require_extra
from storian.models.device import get_device
from storian.models.recognizer import Hypothesis
from storian.models.whisper.greedy_search import LENGTH_MARGIN_CHARACTERS, MAX_CHARACTERS_PER_SECOND

CTRANSLATE2_WEIGHTS_FILE = "model.bin"
DECODING_BYTES_PER_CLIP = 2**26  # constant, since every clip is padded to 30 s
MAX_LABEL_TOKENS = 448


class CTranslate2Decoder:
    max_clip_seconds = MAX_TRAINING_SECONDS

    def __init__(self, directory: Path) -> None:
        with require_extra("ctranslate2", "A model exported for faster-whisper"):
            import ctranslate2
        self._model = ctranslate2.models.Whisper(str(directory), "cuda" if get_device().type == "cuda" else "cpu")
        self._to_storage_view = ctranslate2.StorageView.from_array
        self._feature_extractor = WhisperFeatureExtractor.from_pretrained(directory)
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))

    def estimate_decoding_bytes(self, sample_count: int) -> int:
        return DECODING_BYTES_PER_CLIP

    def transcribe(self, clips: list[Waveform], tag: str | None) -> list[Hypothesis]:
        features = self._feature_extractor(clips, sampling_rate=SAMPLE_RATE, return_tensors="np").input_features
        prompts = [["<|startoftranscript|>", f"<|{tag}|>", "<|transcribe|>", "<|notimestamps|>"]] * len(clips)
        results = self._model.generate(
            self._to_storage_view(features), prompts, beam_size=1, max_length=MAX_LABEL_TOKENS, return_scores=True
        )
        hypotheses = []
        for clip, result in zip(clips, results, strict=True):
            text = self._tokenizer.decode(result.sequences_ids[0]).strip()
            max_characters = int(LENGTH_MARGIN_CHARACTERS + MAX_CHARACTERS_PER_SECOND * len(clip) / SAMPLE_RATE)
            confidence, hit_length_limit = math.exp(result.scores[0]), len(text) > max_characters
            hypotheses.append(Hypothesis(text[:max_characters], confidence, tag or "", hit_length_limit))
        return hypotheses
