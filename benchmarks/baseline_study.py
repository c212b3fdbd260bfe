"""The small study as a plain script: evaluate the base model, then train, select the best epoch, save and evaluate."""

import copy
import sys
import tempfile
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jiwer
import numpy as np
from baseline_recipe import BaselineRecipe
from training_benchmark import LANGUAGE_TOKEN, TRAINING_DEFAULTS, LabeledWaveforms, TrainingBenchmark
from transformers import TrainerCallback

from storian.audio.constants import MAX_TRAINING_SECONDS, SAMPLE_RATE
from storian.audio.reader import iter_audio_chunks
from storian.config.sections import SourceConfig
from storian.corpus.utterance import SPLITS
from storian.text.normalization import normalize_text
from storian.utils.atomic_files import read_json, write_json


def load_splits(utterances: list[dict[str, Any]]) -> dict[str, LabeledWaveforms]:
    splits: dict[str, LabeledWaveforms] = {split: [] for split in SPLITS}
    for path, recording_utterances in groupby(
        sorted(utterances, key=lambda utterance: utterance["path"]), key=lambda utterance: utterance["path"]
    ):
        samples = np.concatenate(list(iter_audio_chunks(Path(path))))
        for utterance in recording_utterances:
            clip = samples[round(utterance["start"] * SAMPLE_RATE) : round(utterance["end"] * SAMPLE_RATE)]
            if utterance["split"] != "train" or len(clip) <= MAX_TRAINING_SECONDS * SAMPLE_RATE:
                splits[utterance["split"]].append((clip.astype(np.float32) / 32768, utterance["text"]))
    return splits


def evaluate_model(
    recipe: BaselineRecipe, pairs: LabeledWaveforms, language_token: str | None, normalization: SourceConfig
) -> dict[str, Any]:
    hypotheses = [
        normalize_text(text, normalization) for text in recipe.transcribe([clip for clip, _ in pairs], language_token)
    ]
    references = [text for _, text in pairs]
    return {
        "cer": 100 * jiwer.cer(references, hypotheses),
        "wer": 100 * jiwer.wer(references, hypotheses),
        "references": sorted(references),
    }


class BestEpochCallback(TrainerCallback):
    def __init__(self, recipe: BaselineRecipe, validation: LabeledWaveforms, normalization: SourceConfig) -> None:
        self.recipe, self.validation, self.normalization, self.cer = recipe, validation, normalization, np.inf

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        if (cer := evaluate_model(self.recipe, self.validation, LANGUAGE_TOKEN, self.normalization)["cer"]) < self.cer:
            self.cer, self.weights = cer, copy.deepcopy(self.recipe.model.state_dict())


def run_study(study: dict[str, Any]) -> dict[str, dict[str, Any]]:
    splits, normalization = load_splits(study["utterances"]), SourceConfig(**study["normalization"])
    benchmark = TrainingBenchmark(
        Path(study["model"]), "", SimpleNamespace(**TRAINING_DEFAULTS, **study["training"]), splits["train"]
    )
    results = {"base": evaluate_model(BaselineRecipe(benchmark), splits["test"], None, normalization)}
    for method in study["methods"]:
        recipe = BaselineRecipe(replace(benchmark, method=method))
        with tempfile.TemporaryDirectory() as temporary_directory:
            trainer = recipe.build_trainer(Path(temporary_directory))
            trainer.add_callback(best := BestEpochCallback(recipe, splits["validation"], normalization))
            trainer.train()
        recipe.model.load_state_dict(best.weights)
        recipe.model.save_pretrained(method)
        results[method] = evaluate_model(recipe, splits["test"], LANGUAGE_TOKEN, normalization)
    return results


if __name__ == "__main__":
    write_json(Path(sys.argv[2]), run_study(read_json(Path(sys.argv[1]))))
