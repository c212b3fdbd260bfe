"""Validation metrics of a model during training."""

from statistics import fmean

import torch

from storian.audio.table import AudioTable
from storian.config.sections import TextNormalizationConfig
from storian.corpus.utterance import Utterance
from storian.decoding.batching import decode_utterances
from storian.metrics.error_rates import compute_error_rate, count_errors
from storian.models.recognizer import Example, Recognizer
from storian.text.normalization import normalize_text
from storian.training.method import ValidationFunction
from storian.training.task import LanguageDataset


def build_validator(recognizer: Recognizer, datasets: list[LanguageDataset]) -> ValidationFunction:
    """Return a function that computes the validation metrics of `recognizer`, averaged over `datasets`."""
    audio_tables = [AudioTable(dataset.audio_directory) for dataset in datasets]

    def validate() -> dict[str, float]:
        metrics_by_dataset = [
            compute_validation_metrics(
                recognizer,
                dataset.validation,
                audio_table,
                dataset.language_token,
                dataset.normalization,
                dataset.loss_validation,
            )
            for dataset, audio_table in zip(datasets, audio_tables, strict=True)
        ]
        if len(metrics_by_dataset) == 1:  # so that counts stay integers
            return metrics_by_dataset[0]
        return {name: fmean(metrics[name] for metrics in metrics_by_dataset) for name in metrics_by_dataset[0]}

    return validate


def compute_validation_metrics(
    recognizer: Recognizer,
    utterances: list[Utterance],
    audio_table: AudioTable,
    language_token: str,
    normalization: TextNormalizationConfig,
    loss_utterances: list[Utterance],
) -> dict[str, float]:
    """Decode `utterances` and return metrics under the names that run.json stores.

    `loops` counts hypotheses that hit the length limit, and `blanks` empty ones. `loss` is the mean per target over
    `loss_utterances`, and is absent if there are none.
    """
    hypotheses = decode_utterances(recognizer, utterances, audio_table, language_token)
    error_counts = [
        count_errors(utterance.text, normalize_text(hypothesis.text, normalization))
        for utterance, hypothesis in zip(utterances, hypotheses, strict=True)
    ]
    metrics = {
        "cer": compute_error_rate(error_counts, "cer"),
        "wer": compute_error_rate(error_counts, "wer"),
        "loops": sum(hypothesis.hit_length_limit for hypothesis in hypotheses),
        "blanks": sum(not hypothesis.text for hypothesis in hypotheses),
    }
    if loss_utterances:
        metrics["loss"] = _compute_mean_loss(recognizer, loss_utterances, audio_table, language_token)
    return metrics


@torch.no_grad()
def _compute_mean_loss(
    recognizer: Recognizer, utterances: list[Utterance], audio_table: AudioTable, language_token: str
) -> float:
    total_loss, target_count = 0.0, 0
    for utterance in utterances:
        example = Example(audio_table.read_waveform(utterance.id), utterance.text, language_token)
        total_loss += recognizer.loss([example]).item()
        target_count += recognizer.count_targets(example)
    return total_loss / target_count
