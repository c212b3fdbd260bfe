"""All the inputs that determine a run's weights, and the run key made from them. Does not import torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from storian.config.algorithm_versions import get_versions, select_raised_versions
from storian.config.method_registry import MODIFIERS
from storian.config.run_spec import Recipe
from storian.config.sections import TextNormalizationConfig
from storian.corpus.utterance import Utterance
from storian.store.cache import resolve_key
from storian.store.migrations import list_release_code_digests
from storian.utils.hashing import compute_digest, compute_source_digest

KEY_SCHEMA = 2  # schema 1, up to release 0.3.0, had a digest of the source in place of the algorithm versions


@dataclass(frozen=True)
class LanguageDataset:
    """One language's training and validation data."""

    language_token: str
    normalization: TextNormalizationConfig
    train: list[Utterance]
    validation: list[Utterance]
    loss_validation: list[Utterance]  # the validation utterances that have a valid label; empty unless `stop_on: loss`
    audio_directory: Path

    def list_contents(self) -> list[list[tuple[str, str, str]]]:
        """Return the id, audio digest and text of each training utterance and each validation utterance."""
        return [
            [(utterance.id, utterance.audio_digest, utterance.text) for utterance in utterances]
            for utterances in (self.train, self.validation)
        ]


@dataclass(frozen=True)
class TrainingTask:
    recipe: Recipe
    seed: int
    added_characters: str
    dataset: LanguageDataset
    pretrained_directory: Path | None
    model_digest: str
    parent_directory: Path | None
    parent_key: str | None
    stage_number: int  # the position in its sequence, from 1
    # The remaining fields are set only for the methods that use them.
    previous_datasets: list[LanguageDataset] = field(default_factory=list)
    replay_audio: dict[Path, str] = field(default_factory=dict)  # recording -> content digest
    pseudo_label_directory: Path | None = None  # the manifest of `replay_audio`, labeled by the base model

    @property
    def training_datasets(self) -> list[LanguageDataset]:
        """The datasets that an epoch iterates over."""
        return [self.dataset, *self.previous_datasets] if "joint" in self.recipe.additions else [self.dataset]

    @property
    def method_ids(self) -> list[str]:
        """The id of the base method, followed by those of the modifiers that have code, in alphabetical order."""
        return [self.recipe.method_id, *sorted(name for name in self.recipe.additions if MODIFIERS[name].module)]

    def get_algorithm_versions(self) -> dict[str, int]:
        """Return the version of each numerical component that this training uses."""
        components = ["trainer", f"family.{self.recipe.family}", *(f"method.{name}" for name in self.method_ids)]
        if self.recipe.training.time_shift or self.recipe.training.noise:
            components.append("augmentation")
        if self.replay_audio:
            components.append("pseudo_labels")
        return get_versions(*components)

    def serialize_settings(self) -> dict[str, Any]:
        """Return the settings in the key. They hold no name, so renaming a study, method or language retrains nothing.

        The dictionary's keys are a file format. Omit a new setting while it has the value that gives the earlier
        behavior, or every stored run becomes due.
        """
        recipe = self.recipe
        # `extend_vocabulary` names languages, and `added_characters` holds its effect.
        unused_fields = {"extend_vocabulary"} if recipe.family == "whisper" else {"extend_vocabulary", "window"}
        settings: dict[str, Any] = {
            "training": recipe.training.model_dump(exclude=unused_fields),
            "options": recipe.options,
            "added_characters": self.added_characters,
            "tag": self.dataset.language_token,
            "spelling": self.dataset.normalization.model_dump(),
            "seed": self.seed,
        }
        if recipe.additions:
            settings["additions"] = recipe.additions
        if recipe.plugin:
            settings["plugin"] = {
                "plugin": compute_source_digest(recipe.plugin.source),
                "plugin_options": recipe.plugin.options,
            }
        return settings

    def compute_data_digest(self) -> str:
        previous_contents = [
            (dataset.language_token, dataset.normalization.model_dump(), dataset.list_contents())
            for dataset in self.previous_datasets
        ]
        return compute_digest(self.dataset.list_contents(), *previous_contents, *self.replay_audio.values())

    def compute_key(self) -> str:
        """Return the key under which this release stores the run."""
        return compute_digest(
            KEY_SCHEMA,
            self.recipe.method_id,
            self.recipe.family,
            select_raised_versions(self.get_algorithm_versions()),
            self.serialize_settings(),
            self.model_digest,
            self.compute_data_digest(),
            self.parent_key,
            self.stage_number,  # it seeds the initial weights, and a `joint` run has no parent key that implies it
        )

    def resolve_key(self) -> str:
        """Return the key of the stored run for this task, or `compute_key()` if it has not been trained.

        The stored run may have been trained by an earlier release, or kept with `storian store keep`.
        """
        inputs = self.serialize_settings(), self.model_digest, self.compute_data_digest()
        code_digests = list_release_code_digests(
            "train", self.recipe.family, self.get_algorithm_versions(), self.method_ids
        )
        release_keys = [compute_digest(*inputs, code_digest, self.parent_key) for code_digest in code_digests]
        return resolve_key(self.compute_key(), release_keys)

    def compute_pseudo_label_key(self) -> str:
        """Return the digest under which the store caches the pseudo-labels of `replay_audio`."""
        return compute_digest(list(self.replay_audio.values()), self.model_digest, get_versions("pseudo_labels"))
