"""The model that a job uses: a base model, or a run trained from one."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from storian.config.model_families import NO_MODEL
from storian.corpus.manifest import Corpus
from storian.corpus.utterance import Utterance
from storian.models.hub import describe_model, resolve_model_directory
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord
from storian.utils.atomic_files import read_json, write_text_atomic

if TYPE_CHECKING:
    from storian.models.recognizer import SpeechDecoder

# Not JSON: a run directory can serve as another study's `model`, whose digest covers its JSON files.
TRAINING_IDS_FILE_NAME = "training_ids.txt"


class ModelReference:
    def __init__(self, paths: StudyPaths, family: str, slug: str | None, run_name: str | None) -> None:
        """`slug` is None for a model with random initial weights, and `run_name` is None for the base model itself."""
        self.family = family
        self._model_info: dict[str, Any] = (
            read_json(paths.get_model_info_path(slug)) if slug else describe_model(NO_MODEL)
        )
        self.model_digest: str = self._model_info["digest"]
        self.revision: str | None = self._model_info["revision"]
        self.run_directory = paths.get_run_directory(run_name) if run_name else None
        record = RunRecord.load(paths.get_run_record_path(run_name)) if run_name else None
        self.run_key = record.key if record else None
        self.training_key = record.remove_extra_text().key if record else None  # unaffected by `extra_text`

    @property
    def key(self) -> str:
        """Identifies the weights in the key of any result computed with them."""
        return self.run_key or self.model_digest

    @property
    def pretrained_directory(self) -> Path | None:
        model = self._model_info["model"]
        return None if model == NO_MODEL else resolve_model_directory(model, self.revision)

    def load_decoder(self, window: str, precision: str, is_trained_language: bool = True) -> "SpeechDecoder":
        from storian.decoding.factory import load_speech_decoder  # imports torch

        return load_speech_decoder(
            self.pretrained_directory, self.run_directory, self.family, window, precision, is_trained_language
        )


def write_training_subset(run_directory: Path, utterances: list[Utterance]) -> None:
    """Write the ids of the utterances that a run was trained on, one per line."""
    write_text_atomic(run_directory / TRAINING_IDS_FILE_NAME, "".join(f"{utterance.id}\n" for utterance in utterances))


def read_training_subset(run_directory: Path, corpus: Corpus) -> list[Utterance]:
    """Return the utterances of `corpus` that the run was trained on, in the order of its subset."""
    utterances_by_id = {utterance.id: utterance for utterance in corpus.utterances}
    lines = (run_directory / TRAINING_IDS_FILE_NAME).read_bytes().decode().split("\n")
    return [utterances_by_id[utterance_id] for utterance_id in lines[:-1]]
