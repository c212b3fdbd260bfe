"""The result of one model on one test set, from which the report computes its tables."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from storian.metrics.error_rates import ErrorCounts, compute_error_rate
from storian.utils.atomic_files import read_json, write_json


@dataclass(frozen=True)
class UtteranceResult:
    id: str
    recording: str
    speaker: str
    reference: str
    hypothesis: str
    hit_length_limit: bool
    errors: ErrorCounts

    def to_json(self) -> dict[str, Any]:
        """Return the stored form, whose keys must not change."""
        return {
            "id": self.id,
            "recording": self.recording,
            "speaker": self.speaker,
            "reference": self.reference,
            "hypothesis": self.hypothesis,
            "looped": self.hit_length_limit,
            "errors": list(self.errors),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            id=stored["id"],
            recording=stored["recording"],
            speaker=stored["speaker"],
            reference=stored["reference"],
            hypothesis=stored["hypothesis"],
            hit_length_limit=stored["looped"],
            errors=ErrorCounts(*stored["errors"]),
        )


@dataclass(frozen=True)
class EvaluationResult:
    """The field names are also the keys of a score file and the columns of scores.csv, so they must not change."""

    run: str
    method: str
    model: str
    tested_on: str  # the language of the test set
    is_reference: bool  # whether that language only measures forgetting
    metric: str
    window: str  # the encoder window used for decoding
    tag: str
    utterances: list[UtteranceResult]
    # The remaining fields describe training, and keep their defaults for a base model.
    key: str = ""
    data_id: str = ""
    group_id: str = ""  # shared by the runs that differ only in their seed
    language: str = ""
    after: str = ""  # the languages of the previous stages, separated by spaces
    budget: str = "0"
    hours: float = 0.0
    seed: int | None = None
    updated_weights: int = 0
    validation_cer: float | None = None
    warnings: str = ""
    routed_rightly: float | None = None  # the percentage of utterances that the router sent to the correct model

    def compute_error_rate(self, metric: str) -> float:
        return compute_error_rate([utterance.errors for utterance in self.utterances], metric)

    @property
    def loop_count(self) -> int:
        return sum(utterance.hit_length_limit for utterance in self.utterances)

    def save(self, path: Path) -> None:
        write_json(path, vars(self) | {"utterances": [utterance.to_json() for utterance in self.utterances]})

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path)
        return cls(**stored | {"utterances": list(map(UtteranceResult.from_json, stored["utterances"]))})
