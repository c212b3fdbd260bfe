"""Examples of the languages that a stage must not forget: previous stages' and those in `replay_audio`."""

from dataclasses import replace

import numpy as np

from storian.audio.table import AudioTable
from storian.corpus.pseudo_label_manifest import PseudoLabelManifest
from storian.models.recognizer import Example
from storian.training.method import TrainingContext


class ReplayBuffer:
    """Each previous language is one source of examples, and all of `replay_audio` is one more."""

    def __init__(self, context: TrainingContext) -> None:
        self._data_loaders = context.previous_data_loaders
        self._pseudo_labeled_examples = _load_pseudo_labeled_examples(context)

    def sample_examples(self, count: int, rng: np.random.Generator) -> list[Example]:
        """Return `count` random examples, taking the sources in round-robin order from a random one."""
        source_count = len(self._data_loaders) + bool(self._pseudo_labeled_examples)
        first_index = int(rng.integers(source_count))
        return [self._sample_from_source((first_index + offset) % source_count, rng) for offset in range(count)]

    def _sample_from_source(self, source_index: int, rng: np.random.Generator) -> Example:
        if source_index == len(self._data_loaders):
            return self._pseudo_labeled_examples[rng.integers(len(self._pseudo_labeled_examples))]
        data_loader = self._data_loaders[source_index]
        utterance = data_loader.utterances[rng.integers(len(data_loader.utterances))]
        return replace(data_loader.load_example(utterance, rng), replayed=True)


def _load_pseudo_labeled_examples(context: TrainingContext) -> list[Example]:
    """Read the base model's labels of `replay_audio`, and record their summary in the run's notes."""
    if not (directory := context.task.pseudo_label_directory):
        return []
    manifest, audio_table = PseudoLabelManifest.load(directory), AudioTable(directory)
    context.notes["replay_audio"] = {"key": context.task.compute_pseudo_label_key()} | manifest.summarize()
    manifest.log_summary("replay_audio")
    return [
        Example(
            audio_table.read_waveform(utterance.id),
            utterance.text,
            manifest.language_tokens[utterance.id],
            replayed=True,
            is_pseudo_labeled=True,
        )
        for utterance in manifest.utterances
    ]
