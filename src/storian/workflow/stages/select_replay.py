"""Selects the recordings of `replay_audio` that may be replayed, so that no training job has to open the archive."""

from typing import Any

from storian.config.sections import ReplayAudioConfig
from storian.corpus.manifest import Corpus
from storian.corpus.unlabeled_audio import select_unlabeled_audio
from storian.errors import add_error_context
from storian.store.paths import StudyPaths
from storian.utils.atomic_files import write_json


def main(paths: StudyPaths, replay_audio: dict[str, Any], corpora: list[str], input_digest: str) -> None:
    """The recordings of `corpora` are excluded. `input_digest` lets a later invocation reuse the selection."""
    with add_error_context("replay_audio"):
        selection = select_unlabeled_audio(
            ReplayAudioConfig(**replay_audio), [Corpus.load(paths.get_split_path(name)) for name in corpora]
        )
    selection.save(paths.replay_selection_path)
    write_json(paths.replay_digest_path, input_digest)
