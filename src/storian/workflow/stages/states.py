"""Caches one model's hidden states on the drift subset, as one half-precision file per utterance."""

from pathlib import Path
from typing import Any

import numpy as np

from storian.audio.table import AudioTable
from storian.config.algorithm_versions import get_versions
from storian.corpus.manifest import Corpus
from storian.corpus.subsets import select_drift_subset
from storian.errors import StorianError
from storian.models.labels import load_label_validator
from storian.store.cache import CacheType, link_entries, resolve_cache_key
from storian.store.paths import STATES_KEY_FILE_NAME, StudyPaths
from storian.utils.atomic_files import write_json
from storian.utils.hashing import compute_digest
from storian.utils.progress import track_progress
from storian.workflow.stages.model_reference import ModelReference
from storian.workflow.stored_results import CachedJob


def prepare_job(
    paths: StudyPaths,
    experiment: str,
    run: str,
    family: str,
    slug: str,
    is_adapted: bool,
    language_tokens: list[tuple[str, str]],
    utterances_per_language: int,
) -> CachedJob:
    """`language_tokens` is a list of pairs because a job's params do not preserve the order of a dictionary."""
    model, tokens = ModelReference(paths, family, slug, run if is_adapted else None), dict(language_tokens)
    corpora = {language: Corpus.load(paths.get_split_path(language)) for language in tokens}
    labels = load_label_validator(family, model.pretrained_directory)
    subsets = select_drift_subset(corpora, utterances_per_language, labels.get_rejection_reason)
    file_names = {
        (language, utterance): f"{compute_digest(utterance.audio_digest, utterance.text, tokens[language])}.npz"
        for language, utterances in subsets.items()
        for utterance in utterances
    }

    def compute_states(output_directory: Path) -> None:
        from storian.models.factory import load_recognizer
        from storian.models.recognizer import Example

        recognizer = load_recognizer(
            model.pretrained_directory, model.run_directory, family=family, precision="fp32", trainable=False
        )
        audio_tables = {language: AudioTable(paths.get_audio_directory(language)) for language in subsets}
        with track_progress(f"{run}: hidden states", len(file_names)) as advance:
            for (language, utterance), file_name in file_names.items():
                example = Example(audio_tables[language].read_waveform(utterance.id), utterance.text, tokens[language])
                states = recognizer.compute_hidden_states(example)
                arrays = {stack: layers.half().cpu().numpy() for stack, layers in states.items()}
                if not all(np.isfinite(layers).all() for layers in arrays.values()):
                    raise StorianError(
                        f"{run}: its hidden states for {utterance.id} overflow half precision. Lower `learning_rate`."
                    )
                np.savez(output_directory / file_name, allow_pickle=False, **arrays)
                advance(1)

    def link_states(entry: Path) -> None:
        index_path = paths.get_states_index_path(experiment, run)
        link_entries(index_path.parent, entry)
        write_json(index_path.with_name(STATES_KEY_FILE_NAME), entry.name)
        index = [
            {"language": language, "id": utterance.id, "file": file_name}
            for (language, utterance), file_name in file_names.items()
        ]
        write_json(index_path, index)

    versions = get_versions("hidden_states", f"family.{family}")
    key = resolve_cache_key(CacheType.HIDDEN_STATES, (model.key, sorted(file_names.values())), versions)
    return CachedJob(key, compute_states, link_states)


def main(paths: StudyPaths, **settings: Any) -> None:
    prepare_job(paths, **settings).execute()
