"""Train a Kneser-Ney n-gram model over characters, so that a word absent from the training text can be decoded."""

import contextlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from storian.errors import require_extra

ARPA_FILE = "language_model.arpa"
MAX_DISCOUNT = 0.95


def encode_arpa_token(character: str) -> str:
    """Return the code point in hexadecimal, since ARPA separates tokens by spaces and has no standard encoding."""
    return f"{ord(character):x}"


def require_kenlm() -> None:
    with require_extra("lm", "A language model (`+lm`)"):
        import flashlight.lib.text.decoder.kenlm  # noqa: F401


def train_ngram_model(lines: Iterable[str], order: int, output_directory: Path) -> None:
    """Estimate a character n-gram model of `order` from `lines`, and write it to ARPA_FILE in `output_directory`."""
    from kaldingram.train import NgramCounts

    counts = NgramCounts(order)
    for line in lines:
        counts.add_raw_counts_from_line(" ".join(map(encode_arpa_token, line)))
    with (
        contextlib.redirect_stderr(io.StringIO()),
        (output_directory / ARPA_FILE).open("w", encoding="ascii", newline="\n") as file,
    ):
        counts.cal_discounting_constants()
        _cap_discounts(counts)
        counts.cal_f()
        counts.cal_bow()
        counts.print_as_arpa(file)


def _cap_discounts(counts: Any) -> None:
    """Limit each order's discount to MAX_DISCOUNT, through kaldingram's undocumented attribute `d`.

    If no n-gram of an order is repeated, its discount is 1, which gives every observed n-gram a probability of zero.
    """
    counts.d = [min(discount, MAX_DISCOUNT) for discount in counts.d]
