"""Check training labels without loading a model. Imports no torch."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from storian.corpus.manifest import Corpus
from storian.corpus.utterance import Utterance
from storian.models.ctc.frame_rate import FrameGeometry
from storian.models.whisper.tokenizer import ExtendedTokenizer


class LabelValidator(Protocol):
    def get_rejection_reason(self, utterance: Utterance) -> str:
        """Return why the model cannot train on `utterance.text`, or "" if it can."""


def load_label_validator(family: str, pretrained_directory: Path | None, added_characters: str = "") -> LabelValidator:
    if family != "whisper":
        return FrameGeometry.from_model_directory(pretrained_directory)
    assert pretrained_directory
    return ExtendedTokenizer(pretrained_directory).with_added_characters(added_characters)


def collect_characters(utterances: Iterable[Utterance]) -> str:
    """Return the distinct characters of the utterances' texts, sorted."""
    return "".join(sorted({character for utterance in utterances for character in utterance.text}))


def collect_training_characters(corpora: Iterable[Corpus]) -> str:
    return collect_characters(utterance for corpus in corpora for utterance in corpus.get_split("train"))
