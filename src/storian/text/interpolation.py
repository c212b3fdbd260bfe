"""Combine training transcripts and other texts in one language model, with weights fitted to validation transcripts."""

import math
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from storian.text.ngram_model import EOS_CHARACTER, SPECIAL_TOKENS, NgramModel
from storian.text.ngram_training import ARPA_FILE, encode_arpa_token, train_ngram_model
from storian.text.word_model import LanguageModel, Lexicon, WordModel
from storian.utils.hashing import hash_sort_key

MIN_PERPLEXITY_REDUCTION = 0.02  # text in another language gains up to 1 %, because it smooths the estimates
MAX_VALIDATION_CHARACTERS = 100_000
EM_ITERATIONS = 100
MAX_LEXICON_WEIGHT = 0.9  # the remainder is for unknown words, of which a small validation split may have none
MIN_PROBABILITY = 1e-9
WORD_ORDER_SALT, VALIDATION_SALT = "word order", "validation text"

Probabilities = NDArray[np.float64]  # of each validation character


@dataclass(frozen=True)
class SourceResult:
    """The field names are keys of run.json."""

    perplexity_reduction: float  # the fraction that this source alone takes off the validation perplexity
    weight: float  # of the models that include this source; 0 if it is dropped


@dataclass(frozen=True)
class _Component:
    """The models of the training transcripts, pooled with no source, one source or all retained sources."""

    ngram_model: NgramModel
    lexicon: Lexicon | None
    probabilities: list[Probabilities]  # under the n-gram model, and then under the lexicon if there is one


def train_interpolated_model(
    training_lines: list[str],
    sources: list[list[str]],
    validation_sets: list[list[str]],
    order: int,
    output_directory: Path,
    with_words: bool,
) -> list[SourceResult]:
    """Write ARPA_FILE, and the word model if `with_words`, unless every one of `sources` is dropped.

    Each source is pooled with `training_lines`, and the pooled models are interpolated with that of `training_lines`
    alone. So a text like the speech counts as more transcripts, and a large unlike one cannot outweigh them.
    `validation_sets` has the transcripts of each language. A source is retained if it helps to predict any of them.
    """
    validation_sets = list(map(_sample_lines, validation_sets))
    validation_lines = [line for lines in validation_sets for line in lines]
    set_offsets = [0, *accumulate(sum(len(line) + 1 for line in lines) for lines in validation_sets)]
    words_per_line = round(fmean(len(line.split()) for line in training_lines))

    def train_component(lines: list[str]) -> _Component:
        with tempfile.TemporaryDirectory(dir=output_directory) as directory:
            train_ngram_model([*training_lines, *_join_single_words(lines, words_per_line)], order, Path(directory))
            ngram_model = NgramModel(Path(directory) / ARPA_FILE)
        lexicon = Lexicon.from_lines([*training_lines, *lines]) if with_words else None
        return _Component(
            ngram_model, lexicon, _score_models(ngram_model, [lexicon] if lexicon else [], validation_lines)
        )

    def compute_perplexities(*components: _Component) -> NDArray[np.float64]:
        rows = [probabilities for component in components for probabilities in component.probabilities]
        return np.array([fit_mixture([row[start:end] for row in rows])[1] for start, end in pairwise(set_offsets)])

    baseline, reductions, retained = train_component([]), [], {}
    for index, lines in enumerate(sources):
        component = train_component(lines) if lines else baseline
        ratios = compute_perplexities(baseline, component) / compute_perplexities(baseline)
        reductions.append(max(1 - float(ratios.min()), 0.0))
        if reductions[-1] >= MIN_PERPLEXITY_REDUCTION:
            retained[index] = component
    weights = {}
    if retained:
        components = [baseline, *retained.values()]
        if len(retained) > 1:
            components.append(train_component([line for index in retained for line in sources[index]]))
        _, *source_weights = _write_mixture(components, validation_lines, output_directory)
        shared_weight = source_weights.pop() if len(retained) > 1 else 0.0
        weights = {index: weight + shared_weight for index, weight in zip(retained, source_weights, strict=True)}
    return [SourceResult(round(value, 3), weights.get(index, 0.0)) for index, value in enumerate(reductions)]


def fit_mixture(probabilities: list[Probabilities]) -> tuple[list[float], float]:
    """Return the mixture weights of maximum likelihood, by expectation maximization, and the mixture's perplexity."""
    matrix, weights = np.array(probabilities), np.full(len(probabilities), 1 / len(probabilities))
    for _ in range(EM_ITERATIONS):
        weights *= (matrix / (weights @ matrix)).mean(axis=1)
    return weights.tolist(), float(np.exp(-np.log(weights @ matrix).mean()))


def write_interpolated_arpa(models: list[NgramModel], weights: list[float], path: Path) -> None:
    """Write one backoff model: each n-gram of `models` has its mixed probability, and backoff weights normalize it."""
    probabilities = {
        ngram: sum(weight * math.exp(model.get_logprob(ngram)) for model, weight in zip(models, weights, strict=True))
        for ngram in sorted({ngram for model in models for ngram in model.list_ngrams()})
    }
    ngrams_by_order = defaultdict(list)
    explicit_mass, lower_order_mass = defaultdict[str, float](float), defaultdict[str, float](float)  # by context
    for ngram, probability in probabilities.items():
        ngrams_by_order[len(ngram)].append(ngram)
        if len(ngram) > 1:
            explicit_mass[ngram[:-1]] += probability
            lower_order_mass[ngram[:-1]] += probabilities[ngram[1:]]
    tokens = {character: token for token, character in SPECIAL_TOKENS.items()}
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write("\\data\\\n")
        file.writelines(f"ngram {order}={len(ngrams)}\n" for order, ngrams in sorted(ngrams_by_order.items()))
        for order, ngrams in sorted(ngrams_by_order.items()):
            file.write(f"\n\\{order}-grams:\n")
            for ngram in ngrams:
                text = " ".join(tokens.get(character) or encode_arpa_token(character) for character in ngram)
                columns = [f"{min(math.log10(probabilities[ngram]), 0):.7f}", text]
                if ngram in explicit_mass:
                    remainders = [max(1 - mass[ngram], MIN_PROBABILITY) for mass in (explicit_mass, lower_order_mass)]
                    columns.append(f"{math.log10(remainders[0] / remainders[1]):.7f}")
                file.write("\t".join(columns) + "\n")
        file.write("\n\\end\\\n")


def _write_mixture(components: list[_Component], validation_lines: list[str], directory: Path) -> list[float]:
    """Write the interpolation of `components`, and return the total weight of each."""
    ngram_weights, _ = fit_mixture([component.probabilities[0] for component in components])
    write_interpolated_arpa([component.ngram_model for component in components], ngram_weights, directory / ARPA_FILE)
    if not (lexicons := [component.lexicon for component in components if component.lexicon]):
        return ngram_weights
    ngram_model = NgramModel(directory / ARPA_FILE)
    (_, *model_weights), _ = fit_mixture(_score_models(ngram_model, lexicons, validation_lines))
    lexicon_weights = [MAX_LEXICON_WEIGHT * weight for weight in model_weights]
    WordModel(ngram_model, list(zip(lexicon_weights, lexicons, strict=True))).save(directory)
    return [
        (1 - sum(lexicon_weights)) * ngram_weight + lexicon_weight
        for ngram_weight, lexicon_weight in zip(ngram_weights, lexicon_weights, strict=True)
    ]


def _join_single_words(lines: list[str], words_per_line: int) -> list[str]:
    """Join the one-word lines in random order, or a word list would teach that a line ends after every word."""
    words = sorted((line for line in lines if " " not in line), key=lambda word: hash_sort_key(WORD_ORDER_SALT, word))
    line_count = math.ceil(len(words) / words_per_line)
    joined_lines = (" ".join(words[index::line_count]) for index in range(line_count))
    return [*(line for line in lines if " " in line), *joined_lines]


def _sample_lines(lines: list[str]) -> list[str]:
    sample_size = math.ceil(len(lines) * MAX_VALIDATION_CHARACTERS / sum(map(len, lines)))
    return sorted(lines, key=lambda line: hash_sort_key(VALIDATION_SALT, line))[:sample_size]


def _score_models(ngram_model: NgramModel, lexicons: list[Lexicon], lines: list[str]) -> list[Probabilities]:
    """Score `lines` with `ngram_model` alone, and then with each of `lexicons` at its maximum weight."""
    word_models = (WordModel(ngram_model, [(MAX_LEXICON_WEIGHT, lexicon)]) for lexicon in lexicons)
    return [_score_characters(ngram_model, lines), *(_score_characters(model, lines) for model in word_models)]


def _score_characters(model: LanguageModel, lines: list[str]) -> Probabilities:
    logprobs = [
        model.score_continuation(line[:index], character)
        for line in lines
        for index, character in enumerate(line + EOS_CHARACTER)
    ]
    return np.maximum(np.exp(logprobs), MIN_PROBABILITY)
