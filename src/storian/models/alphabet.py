"""The output symbols of a CTC layer: conversion between text and symbol ids."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Self

from storian.utils.atomic_files import read_json, write_json

BLANK_ID, SPACE_ID = 0, 1
BLANK_TOKEN = "<pad>"
VOCABULARY_FILE = "vocab.json"


class Alphabet:
    def __init__(self, characters: Iterable[str]) -> None:
        self.symbols = ["", " ", *sorted(set(characters) - {" "})]
        self._ids = {symbol: symbol_id for symbol_id, symbol in enumerate(self.symbols)}
        # transformers' default word delimiter, "|", is a click consonant in some orthographies.
        self.space_token = "␣" if "|" in self._ids else "|"

    def __len__(self) -> int:
        return len(self.symbols)

    def encode(self, text: str) -> list[int]:
        """Return the symbol ids of `text`, without characters that are not in the alphabet.

        Such characters occur only in the validation loss. Error rates count them as errors.
        """
        return [self._ids[character] for character in text if character in self._ids]

    def decode_path(self, path: Iterable[int]) -> str:
        """Return the text of a CTC path: merge repeated ids, remove blanks and normalize whitespace."""
        return " ".join("".join(self.symbols[symbol_id] for symbol_id, _ in groupby(path)).split())

    def compute_log_priors(self, texts: Iterable[str], frame_count: float) -> list[float]:
        """Return the log of each symbol's share of the `frame_count` frames of `texts`: a new CTC layer's bias.

        From a uniform bias, the first steps only learn that most frames are blank. At a high learning rate the lower
        layers learn that too, by ignoring their input, and do not recover.
        """
        occurrences = Counter(symbol_id for text in texts for symbol_id in self.encode(text))
        counts = [occurrences[symbol_id] + 1.0 for symbol_id in range(len(self))]
        counts[BLANK_ID] = max(frame_count - occurrences.total(), occurrences.total(), 1)
        total_count = sum(counts)
        return [math.log(count / total_count) for count in counts]

    def save(self, directory: Path) -> None:
        tokens = [BLANK_TOKEN, self.space_token, *self.symbols[2:]]
        write_json(directory / VOCABULARY_FILE, {token: symbol_id for symbol_id, token in enumerate(tokens)})

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(token for token, symbol_id in read_json(directory / VOCABULARY_FILE).items() if symbol_id > SPACE_ID)
