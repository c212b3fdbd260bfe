"""Lexicon-free beam search over CTC emissions with a character n-gram model, using flashlight and KenLM."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from storian.models.alphabet import BLANK_ID, SPACE_ID, Alphabet
from storian.models.recognizer import Emissions
from storian.text.ngram_training import ARPA_FILE, encode_arpa_token, require_kenlm
from storian.utils.atomic_files import read_json, write_json

CTC_SEARCH_FILE = "language_model.json"
SYMBOLS_PER_FRAME = 12  # only the most probable symbols of each frame are considered
BEAM_THRESHOLD = 20.0  # hypotheses are pruned at this distance below the best, in log probability


@dataclass(frozen=True)
class CtcSearchOptions:
    beam_size: int
    lm_weight: float = 0.0  # of the language model's log10 probability
    blank_penalty: float = 0.0  # offsets the language model's cost for each character
    space_bonus: float = 0.0

    def to_json(self) -> dict[str, Any]:
        """Return the stored form, whose keys must not change."""
        return {
            "beam": self.beam_size,
            "weight": self.lm_weight,
            "blank_penalty": self.blank_penalty,
            "space_bonus": self.space_bonus,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["beam"], stored["weight"], stored["blank_penalty"], stored["space_bonus"])


class CtcBeamSearch:
    """Uses KenLM, not `NgramModel`: flashlight queries the model from C++ for every hypothesis, symbol and frame."""

    def __init__(self, directory: Path, alphabet: Alphabet, options: CtcSearchOptions) -> None:
        """Load the ARPA file in `directory`."""
        require_kenlm()
        from flashlight.lib.text.decoder.kenlm import KenLM
        from flashlight.lib.text.dictionary import Dictionary

        self.options = options
        dictionary = Dictionary(["blank", *map(encode_arpa_token, alphabet.symbols[1:])])
        with _suppress_native_stderr():
            self._language_model = KenLM(str(directory / ARPA_FILE), dictionary)

    def __call__(self, emissions: Emissions) -> str:
        """Return the text of the best hypothesis."""
        from flashlight.lib.text.decoder import CriterionType, LexiconFreeDecoder, LexiconFreeDecoderOptions

        logprobs = emissions.logprobs.cpu().contiguous().clone()
        logprobs[:, BLANK_ID] -= self.options.blank_penalty
        decoder_options = LexiconFreeDecoderOptions(
            beam_size=self.options.beam_size,
            beam_size_token=SYMBOLS_PER_FRAME,
            beam_threshold=BEAM_THRESHOLD,
            lm_weight=self.options.lm_weight,
            sil_score=self.options.space_bonus,
            log_add=True,
            criterion_type=CriterionType.CTC,
        )
        decoder = LexiconFreeDecoder(decoder_options, self._language_model, SPACE_ID, BLANK_ID, [])
        results = decoder.decode(logprobs.data_ptr(), *logprobs.shape)
        return emissions.alphabet.decode_path(max(results, key=lambda result: result.score).tokens)

    def save(self, directory: Path) -> None:
        write_json(directory / CTC_SEARCH_FILE, self.options.to_json())

    @classmethod
    def load(cls, directory: Path, alphabet: Alphabet) -> Self:
        return cls(directory, alphabet, CtcSearchOptions.from_json(read_json(directory / CTC_SEARCH_FILE)))


@contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """Redirect file descriptor 2, to which KenLM writes a progress bar and advice."""
    saved_descriptor = os.dup(2)
    with Path(os.devnull).open("w") as null_file:
        os.dup2(null_file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)
