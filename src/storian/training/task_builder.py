"""Builds the training task of a run. Does not import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from storian.config.run_spec import LanguageSpec, RunSpec
from storian.corpus.manifest import Corpus
from storian.corpus.subsets import filter_trainable, select_training_subset
from storian.corpus.utterance import Utterance
from storian.errors import add_error_context
from storian.models.labels import collect_characters, collect_training_characters, load_label_validator
from storian.models.whisper.tokenizer import ExtendedTokenizer
from storian.store.paths import StudyPaths
from storian.training.task import LanguageDataset, TrainingTask


@dataclass(frozen=True)
class InitialWeights:
    """The weights that a training starts from: a base model, and optionally the stored run `parent_key`."""

    pretrained_directory: Path | None
    model_digest: str
    parent_key: str | None


def build_task(
    paths: StudyPaths,
    run: RunSpec,
    languages: dict[str, LanguageSpec],
    initial_weights: InitialWeights,
    load_corpus: Callable[[str], Corpus],
    replay_audio: dict[Path, str] | None = None,
) -> tuple[TrainingTask, dict[str, list[str]]]:
    """Return the task, and the ids of the run's training utterances that cannot be trained on, by reason.

    `load_corpus` returns a language's corpus with its audio digests and its splits. `replay_audio` maps each replayed
    recording to its content digest.
    """
    recipe = run.recipe
    extra_characters = collect_training_characters(map(load_corpus, recipe.training.extend_vocabulary))
    labels = load_label_validator(run.family, initial_weights.pretrained_directory, extra_characters)

    def build_dataset(stage: RunSpec) -> tuple[LanguageDataset, dict[str, list[str]]]:
        corpus, language = load_corpus(stage.language), languages[stage.language]
        validation = corpus.get_split("validation")
        loss_validation: list[Utterance] = []
        with add_error_context(stage.language):
            subset = select_training_subset(corpus, stage.hours, labels.get_rejection_reason)
            if recipe.training.stop_on == "loss":
                loss_validation, _ = filter_trainable(validation, labels.get_rejection_reason)
        dataset = LanguageDataset(
            language_token=language.tag,
            normalization=language.spelling,
            train=subset.utterances,
            validation=validation,
            loss_validation=loss_validation,
            audio_directory=paths.get_audio_directory(stage.language),
        )
        return dataset, subset.skipped_ids

    dataset, skipped_ids = build_dataset(run)
    if isinstance(labels, ExtendedTokenizer):
        added_characters = "".join(labels.added_characters)
    else:
        added_characters = collect_characters(dataset.train)
    parent = run.initialization_run
    task = TrainingTask(
        recipe=recipe,
        seed=run.seed,
        added_characters=added_characters,
        dataset=dataset,
        pretrained_directory=initial_weights.pretrained_directory,
        model_digest=initial_weights.model_digest,
        parent_directory=paths.get_run_directory(parent.name) if parent else None,
        parent_key=initial_weights.parent_key,
        stage_number=len(run.lineage),
        previous_datasets=[build_dataset(stage)[0] for stage in run.replayed_stages],
        replay_audio=replay_audio or {},
        pseudo_label_directory=paths.get_pseudo_label_directory(run.name) if replay_audio else None,
    )
    return task, skipped_ids
