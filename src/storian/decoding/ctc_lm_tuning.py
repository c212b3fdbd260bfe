"""Tune the options of the CTC beam search on the validation split."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from storian.audio.constants import SAMPLE_RATE, Waveform
from storian.audio.segmentation import split_at_min_energy
from storian.audio.table import AudioTable
from storian.config.sections import TextNormalizationConfig
from storian.corpus.utterance import Utterance
from storian.decoding.ctc_beam_search import CtcBeamSearch, CtcSearchOptions
from storian.decoding.tuning import create_error_counter, sample_tuning_utterances
from storian.metrics.error_rates import compute_error_rate
from storian.models.ctc.recognizer import CtcRecognizer
from storian.models.recognizer import Emissions

INITIAL_OPTIONS = {"lm_weight": 1.2, "blank_penalty": 1.0}
STEP_SIZES = {"lm_weight": 0.4, "blank_penalty": 1.0, "space_bonus": 0.5}
MAX_DESCENT_STEPS = 30


def tune_ctc_search(
    recognizer: CtcRecognizer,
    directory: Path,
    beam_size: int,
    validation: list[Utterance],
    audio_table: AudioTable,
    normalization: TextNormalizationConfig,
    metric: str,
) -> dict[str, Any]:
    """Minimize `metric` on a sample of `validation`, and save the options in `directory`, which has the ARPA file.

    Return the options in their stored form, with their `validation_cer` and `validation_wer` on all of `validation`.
    """
    emissions = {
        utterance.id: _compute_piece_emissions(recognizer, audio_table.read_waveform(utterance.id))
        for utterance in validation
    }
    search = CtcBeamSearch(directory, recognizer.alphabet, CtcSearchOptions(beam_size))
    sample, count_errors = sample_tuning_utterances(validation), create_error_counter(normalization)

    def compute_error_rates(options: CtcSearchOptions, utterances: list[Utterance]) -> dict[str, float]:
        search.options = options
        errors = [
            count_errors(utterance.text, " ".join(map(search, emissions[utterance.id]))) for utterance in utterances
        ]
        return {name: compute_error_rate(errors, name) for name in ("cer", "wer")}

    compute_sample_rates = cache(lambda options: compute_error_rates(options, sample))

    def compute_cost(options: CtcSearchOptions) -> tuple[float, float]:
        error_rates = compute_sample_rates(options)
        return error_rates[metric], error_rates["cer"]  # CER breaks ties

    options_with_lm = _run_coordinate_descent(CtcSearchOptions(beam_size, **INITIAL_OPTIONS), compute_cost)
    best_options = min(CtcSearchOptions(beam_size), options_with_lm, key=compute_cost)
    if len(sample) == len(validation):
        error_rates = compute_sample_rates(best_options)
    else:
        error_rates = compute_error_rates(best_options, validation)
    search.options = best_options
    search.save(directory)
    return best_options.to_json() | {f"validation_{name}": error_rate for name, error_rate in error_rates.items()}


def _compute_piece_emissions(recognizer: CtcRecognizer, waveform: Waveform) -> list[Emissions]:
    """Split `waveform` as `decode_clips` does, and return the emissions of each piece."""
    spans = split_at_min_energy(waveform, int(recognizer.max_clip_seconds * SAMPLE_RATE))
    pieces = [waveform[start:end] for start, end in spans]
    return [emissions.to_cpu() for emissions in recognizer.compute_emissions(pieces)]


def _run_coordinate_descent(
    options: CtcSearchOptions, compute_cost: Callable[[CtcSearchOptions], tuple[float, float]]
) -> CtcSearchOptions:
    """Repeatedly move to the first neighbor that has a lower cost."""
    for _ in range(MAX_DESCENT_STEPS):
        cost = compute_cost(options)
        improved = next((neighbor for neighbor in _iter_neighbors(options) if compute_cost(neighbor) < cost), None)
        if improved is None:
            break
        options = improved
    return options


def _iter_neighbors(options: CtcSearchOptions) -> Iterator[CtcSearchOptions]:
    for name, step_size in STEP_SIZES.items():
        for sign in (1, -1):
            neighbor = replace(options, **{name: round(getattr(options, name) + sign * step_size, 2)})
            if neighbor.lm_weight >= 0:
                yield neighbor
