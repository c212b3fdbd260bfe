"""Tune the weights of the joint search on the validation split, by rescoring the n-best lists of a single search."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean

import torch

from storian.audio.constants import MAX_TRAINING_SECONDS
from storian.audio.table import AudioTable
from storian.decoding.batching import UtteranceClip
from storian.decoding.joint_beam_search import BeamHypothesis, JointSearchWeights, select_best_hypothesis
from storian.decoding.joint_decoder import JointDecoder, save_text_search_weights
from storian.decoding.tuning import create_error_counter, sample_tuning_utterances
from storian.metrics.error_rates import ErrorCounts, compute_error_rate
from storian.models.memory import map_in_batches
from storian.models.whisper.recognizer import WhisperRecognizer
from storian.text.word_model import WordModel
from storian.training.task import LanguageDataset
from storian.training.validation import compute_validation_metrics

# Of weights with equal CER, the first in this order is selected.
WEIGHT_GRID = [
    JointSearchWeights(*values) for values in product((0.4, 0.2, 0.6, 0.8), (0.0, 0.15, 0.3, 0.5), (0.5, 0.0, 1.0))
]
# A language model with extra text is more reliable, and so has more weight.
TEXT_PRUNING_WEIGHTS = JointSearchWeights(0.4, 0.55, 0.75)
TEXT_WEIGHT_GRID = [
    JointSearchWeights(*values)
    for values in product((0.4, 0.2, 0.6, 0.8), (0.5, 0.7, 0.3, 0.9, 0.15), (1.0, 0.5, 1.5, 0.0))
]


@dataclass(frozen=True)
class TuningResult:
    weights_with_lm: JointSearchWeights  # the best of all, whose `lm_weight` may still be 0
    weights_without_lm: JointSearchWeights
    validation_cers: dict[str, float]  # stored in run.json under "greedy", "without_ngrams" and "joint"


@dataclass(frozen=True)
class RetuningResult:
    weights: JointSearchWeights
    # On the whole validation split of each language: with `weights`, and with the search that the run had.
    cers: list[float]
    baseline_cers: list[float]


@torch.no_grad()
def tune_search_weights(decoder: JointDecoder, datasets: list[LanguageDataset]) -> TuningResult | None:
    """Return the weights with the lowest CER, or None if no validation utterance fits in the encoder window."""
    greedy_errors: list[ErrorCounts] = []
    errors_by_weights: dict[JointSearchWeights, list[ErrorCounts]] = {weights: [] for weights in WEIGHT_GRID}
    for dataset in datasets:
        count_errors = create_error_counter(dataset.normalization)
        for reference, greedy_text, n_best in _decode_tuning_sample(decoder, dataset):
            greedy_errors.append(count_errors(reference, greedy_text))
            for weights, errors in errors_by_weights.items():
                errors.append(count_errors(reference, select_best_hypothesis(n_best, weights).text))
    if not greedy_errors:
        return None
    cers = {weights: compute_error_rate(errors, "cer") for weights, errors in errors_by_weights.items()}
    with_lm = min(cers, key=cers.__getitem__)
    without_lm = min((weights for weights in cers if not weights.lm_weight), key=cers.__getitem__)
    greedy_cer = compute_error_rate(greedy_errors, "cer")
    validation_cers = {"greedy": greedy_cer, "without_ngrams": cers[without_lm], "joint": cers[with_lm]}
    return TuningResult(with_lm, without_lm, validation_cers)


@torch.no_grad()
def retune_search(
    recognizer: WhisperRecognizer, datasets: list[LanguageDataset], baseline_cer: float, directory: Path
) -> RetuningResult | None:
    """Tune the joint search for the word model in `directory`, and save its weights there.

    `recognizer` has the run's own search, whose CER on the first of `datasets` is `baseline_cer`. Return None if no
    validation utterance fits in the encoder window.
    """
    assert recognizer.ctc_head

    def compute_validation_cer(dataset: LanguageDataset) -> float:
        audio_table = AudioTable(dataset.audio_directory)
        return compute_validation_metrics(
            recognizer, dataset.validation, audio_table, dataset.language_token, dataset.normalization, []
        )["cer"]

    baseline_cers = [baseline_cer, *map(compute_validation_cer, datasets[1:])]
    word_model = WordModel.load(directory)
    decoder = JointDecoder(recognizer, recognizer.ctc_head, word_model, TEXT_PRUNING_WEIGHTS, TEXT_PRUNING_WEIGHTS)
    samples = [list(_decode_tuning_sample(decoder, dataset, with_greedy=False)) for dataset in datasets]
    if not any(samples):
        return None
    error_counters = [create_error_counter(dataset.normalization) for dataset in datasets]

    def compute_sample_cer(index: int, weights: JointSearchWeights) -> float:
        texts = ((reference, select_best_hypothesis(n_best, weights).text) for reference, _, n_best in samples[index])
        return compute_error_rate([error_counters[index](*pair) for pair in texts], "cer")

    indices = [index for index, sample in enumerate(samples) if sample]
    decoder.weights = min(
        TEXT_WEIGHT_GRID, key=lambda weights: fmean(compute_sample_cer(index, weights) for index in indices)
    )
    save_text_search_weights(directory, decoder.weights, TEXT_PRUNING_WEIGHTS)
    recognizer.search = decoder
    cers = [
        compute_sample_cer(index, decoder.weights)
        if len(samples[index]) == len(dataset.validation)
        else compute_validation_cer(dataset)
        for index, dataset in enumerate(datasets)
    ]
    return RetuningResult(decoder.weights, cers, baseline_cers)


def _decode_tuning_sample(
    decoder: JointDecoder, dataset: LanguageDataset, with_greedy: bool = True
) -> Iterator[tuple[str, str, list[BeamHypothesis]]]:
    """Yield the reference, the greedy text (or "") and the n-best list of each sampled validation utterance."""
    recognizer, audio_table = decoder.recognizer, AudioTable(dataset.audio_directory)
    sample = sample_tuning_utterances(
        utterance for utterance in dataset.validation if utterance.duration < MAX_TRAINING_SECONDS
    )
    clips = sorted((UtteranceClip(utterance, audio_table) for utterance in sample), key=lambda clip: -clip.num_samples)

    def decode_batch(batch: list[UtteranceClip]) -> list[tuple[str, str, list[BeamHypothesis]]]:
        waveforms = [clip.load() for clip in batch]
        with recognizer.use_inference_weights(), recognizer.use_autocast():
            encoder_output = recognizer.encode_audio(waveforms)  # once for both searches
            greedy_texts = [""] * len(batch)
            if with_greedy:
                hypotheses = recognizer.decode_greedy(encoder_output, waveforms, dataset.language_token)
                greedy_texts = [hypothesis.text for hypothesis in hypotheses]
            n_best_lists = decoder.search_hypotheses(encoder_output, waveforms, dataset.language_token)
        return [
            (clip.utterance.text, greedy_text, n_best)
            for clip, greedy_text, n_best in zip(batch, greedy_texts, n_best_lists, strict=True)
        ]

    return map_in_batches(decode_batch, clips, lambda clip: recognizer.estimate_decoding_bytes(clip.num_samples))
