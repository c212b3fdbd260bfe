"""Whisper fine-tuning as Hugging Face's guide does it: Seq2SeqTrainer, with every clip padded to 30 s."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from training_benchmark import LANGUAGE_TOKEN, LORA_DEFAULTS, LabeledWaveforms, TrainingBenchmark
from transformers import (
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
    WhisperTokenizer,
)

from storian.audio.constants import SAMPLE_RATE, Waveform
from storian.models.device import create_autocast_context, get_device

DECODING_BATCH_SIZE, MAX_NEW_TOKENS = 8, 128


class BaselineRecipe:
    def __init__(self, benchmark: TrainingBenchmark) -> None:
        self.contest, self.tokenizer = benchmark, WhisperTokenizer.from_pretrained(benchmark.model)
        # The hub's own kernels would need a network.
        self.model = WhisperForConditionalGeneration.from_pretrained(
            benchmark.model, dtype=torch.float32, use_kernels=False
        )
        self.extractor = WhisperFeatureExtractor(self.model.config.num_mel_bins)
        self.model.to(get_device()).model.encoder.embed_positions.requires_grad_(False)
        if benchmark.method == "lora":
            from peft import get_peft_model

            from storian.methods.lora import Lora

            self.model = get_peft_model(self.model, Lora(LORA_DEFAULTS).build_peft_config())

    def extract_features(self, clips: list[Waveform]) -> torch.Tensor:
        return self.extractor(clips, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features

    def save_features(self, pairs: LabeledWaveforms, directory: Path) -> list[dict[str, Any]]:
        """Precompute the features and store them on disk, as the guide's `datasets` table does."""
        prompt = self.tokenizer.convert_tokens_to_ids(
            [f"<|{name}|>" for name in (LANGUAGE_TOKEN, "transcribe", "notimestamps")]
        )
        directory.mkdir()
        rows = []
        for index, (clip, text) in enumerate(pairs):
            np.save(file := directory / f"{index}.npy", self.extract_features([clip])[0])
            tokens = self.tokenizer(f" {text}", add_special_tokens=False).input_ids
            rows.append({"file": file, "labels": [*prompt, *tokens, self.model.config.eos_token_id]})
        return rows

    def build_trainer(self, temporary_directory: Path) -> Seq2SeqTrainer:
        arguments = Seq2SeqTrainingArguments(str(temporary_directory), **self.contest.get_trainer_arguments())
        rows = self.save_features(self.contest.pairs, temporary_directory / "train")
        return Seq2SeqTrainer(self.model, arguments, data_collator=collate_batch, train_dataset=rows)

    def transcribe(self, clips: list[Waveform], language_token: str | None) -> list[str]:
        texts = []
        for start in range(0, len(clips), DECODING_BATCH_SIZE):
            extract_features = self.extract_features(clips[start : start + DECODING_BATCH_SIZE]).to(get_device())
            with create_autocast_context(self.contest.settings.precision, get_device()):
                tokens = self.model.eval().generate(
                    input_features=extract_features,
                    language=language_token,
                    task="transcribe",
                    max_new_tokens=MAX_NEW_TOKENS,
                )
            texts += self.tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return texts


def collate_batch(rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    labels = [torch.tensor(row["labels"]) for row in rows]
    return {
        "input_features": torch.from_numpy(np.stack([np.load(row["file"]) for row in rows])),
        "labels": torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100),
    }
