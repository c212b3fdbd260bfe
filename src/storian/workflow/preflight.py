"""Validate a study's corpora and models before its first job, so that no error waits behind hours of training."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from storian.config.model_families import NO_MODEL
from storian.config.run_spec import RunSpec
from storian.corpus.audio_cache import decode_corpus_audio
from storian.corpus.extra_text import read_extra_text
from storian.corpus.loader import read_corpus
from storian.corpus.manifest import Corpus, UnlabeledAudio, group_by_reason, write_exclusions
from storian.corpus.splits.assignment import split_corpus
from storian.corpus.splits.history import SplitHistory
from storian.corpus.subsets import filter_trainable, select_drift_subset, select_within_budget
from storian.errors import StorianError, add_error_context, format_truncated_list
from storian.models.hub import resolve_model_directory, validate_model_family
from storian.models.labels import collect_training_characters, load_label_validator
from storian.models.whisper.tokenizer import ExtendedTokenizer
from storian.study.experiments.drift import DriftExperiment
from storian.study.plan import Plan
from storian.text.ngram_training import require_kenlm
from storian.utils.logging import logger
from storian.workflow.stages.ingest import get_parsed_corpus_path

MODEL_RULES = {"fetch_model", "label_replay_audio", "train_run", "decode_test_set", "cache_states"}


def check_study(plan: Plan, get_corpus: Callable[[str], Corpus], due_rules: Iterable[str]) -> None:
    """Raise StorianError on invalid input. Models are downloaded and checked only if one of MODEL_RULES is due."""
    corpora = {name: get_corpus(name) for name in plan.config.corpora}
    _check_reference_overlap(plan, corpora)
    report_unused_keys(plan)
    if "read_extra_text" in set(due_rules):
        for name in sorted({name for run in plan.runs.values() for name in plan.get_text_languages(run)}):
            with add_error_context(f"{plan.get_config_path(name)}.extra_text"):
                read_extra_text(plan.config.languages[name].extra_text, plan.config.languages[name], corpora[name])
    if MODEL_RULES & set(due_rules):
        model_directories = _resolve_model_directories(plan)
        _check_language_codes(plan, model_directories)
        _check_budgets(plan, corpora, model_directories)
        _check_drift_subsets(plan, corpora, model_directories)
        if any(run.recipe.language_model for run in plan.runs.values()):
            require_kenlm()


def report_unused_keys(plan: Plan) -> None:
    """Warn of each method that cannot use the config's `extra_text` or `language_model`."""
    runs = [evaluation.run for evaluation in plan.evaluations.values() if isinstance(evaluation.run, RunSpec)]
    for name in (name for name, language in plan.config.languages.items() if language.extra_text):
        recipes = {run.recipe.name: run.recipe for run in runs if run.language == name}
        unable_methods = ", ".join(method for method, recipe in recipes.items() if not recipe.has_language_model)
        config_path = f"{plan.get_config_path(name)}.extra_text"
        if not any(recipe.has_language_model for recipe in recipes.values()):
            logger.warning(
                "%s is not used, because no method that is trained on %s has a language model. "
                "Add `recommended` or a +lm method, such as `hubert+lm`, to an experiment, or remove the key.",
                *(config_path, name),
            )
        elif unable_methods:
            logger.warning("%s is not used by the methods without a language model: %s", config_path, unable_methods)
    if plan.config.language_model.model_fields_set:
        if joint_methods := ", ".join({run.recipe.name: None for run in runs if run.recipe.has_joint_search}):
            logger.warning("language_model applies only to +lm methods, and does not change: %s", joint_methods)
        elif not any(run.recipe.language_model for run in runs):
            logger.warning("language_model is not used, because no experiment has a +lm method. Remove the key.")


def check_replay_audio(plan: Plan, get_selection: Callable[[], UnlabeledAudio], due_rules: Iterable[str]) -> None:
    """Report the recordings of `replay_audio` that are excluded. `get_selection` raises StorianError if all are."""
    is_used = plan.config.replay_audio and any(run.recipe.uses_replay_audio for run in plan.training_runs.values())
    if is_used and MODEL_RULES & set(due_rules):
        exclusions, path = get_selection().exclusions, plan.paths.replay_exclusions_path
        path.parent.mkdir(parents=True, exist_ok=True)
        write_exclusions(path, exclusions)
        for reason, group in group_by_reason(exclusions).items():
            logger.warning("replay_audio: left out, %s: %d (listed in %s)", reason, len(group), path)


def load_split_corpus(plan: Plan, name: str, decoded: bool = False, save_parsed: bool = False) -> Corpus:
    """Return the corpus `name` as its jobs will split it.

    A corpus that has changed since its last ingest is parsed here. It then has audio digests only if `decoded` is
    true. With `save_parsed`, the result of parsing is saved for the ingest job.
    """
    manifest_path, input_digest = plan.paths.get_corpus_path(name), plan.input_digests.corpora[name]
    with add_error_context(plan.get_config_path(name)):
        if Corpus.read_input_digest(manifest_path) == input_digest:
            corpus = Corpus.load(manifest_path)
        else:
            corpus = read_corpus(plan.config.corpora[name], test_only=name in plan.config.references)
            if save_parsed:
                corpus.save(get_parsed_corpus_path(plan.paths, name, input_digest))
            if decoded:
                corpus = decode_corpus_audio(corpus)
        history = load_split_history(plan, name)
        return history.compute_split(corpus).corpus if history else split_corpus(corpus, None)


def load_split_history(plan: Plan, name: str) -> SplitHistory | None:
    """Return None for a reference, which has no split to keep."""
    split_config = plan.config.get_split_config(name)
    return SplitHistory(plan.paths, name, split_config, plan.get_source_digest(name)) if split_config else None


def _resolve_model_directories(plan: Plan) -> dict[str, Path]:
    directories = {}
    for recipe in {(run.model, run.family): run.recipe for run in plan.training_runs.values()}.values():
        if recipe.model != NO_MODEL:
            with add_error_context("model" if recipe.model == plan.config.model else f"methods.{recipe.name}.model"):
                directories[recipe.model] = resolve_model_directory(recipe.model)
                validate_model_family(recipe.model, directories[recipe.model], recipe.family)
    return directories


def _check_reference_overlap(plan: Plan, corpora: dict[str, Corpus]) -> None:
    for language in plan.config.languages:
        training_starts = {(utterance.path, utterance.start) for utterance in corpora[language].get_split("train")}
        for reference in plan.config.references:
            shared_ids = [
                utterance.id
                for utterance in corpora[reference].utterances
                if (utterance.path, utterance.start) in training_starts
            ]
            if shared_ids:
                raise StorianError(
                    f"references.{reference}: {len(shared_ids)} of its utterances "
                    f"({format_truncated_list(shared_ids, 3)}) would be trained on as {language}. "
                    "Set its `path` to recordings that no language uses."
                )


def _check_language_codes(plan: Plan, model_directories: dict[str, Path]) -> None:
    for model in dict.fromkeys(run.model for run in plan.training_runs.values() if run.family == "whisper"):
        supported_codes = ExtendedTokenizer(model_directories[model]).language_token_ids
        for name, corpus_config in plan.config.corpora.items():
            if corpus_config.code and corpus_config.code not in supported_codes:
                raise StorianError(
                    f"{plan.get_config_path(name)}.code: {model} has no language token '{corpus_config.code}'. Omit "
                    f"`code` for a language that it does not support. Codes: {' '.join(sorted(supported_codes))}."
                )


def _check_budgets(plan: Plan, corpora: dict[str, Corpus], model_directories: dict[str, Path]) -> None:
    """Check that each `hours` fits in the trainable utterances, and warn about the others."""
    budgets = defaultdict(set)
    for run in plan.training_runs.values():
        budgets[run.language, run.family, run.model, tuple(run.recipe.training.extend_vocabulary)].add(run.hours)
    skipped_ids: dict[tuple[str, str], list[str]] = {}
    for (language, family, model, vocabulary_languages), hours_values in budgets.items():
        added_characters = collect_training_characters(corpora[name] for name in vocabulary_languages)
        validator = load_label_validator(family, model_directories.get(model), added_characters)
        with add_error_context(plan.get_config_path(language)):
            training_split = corpora[language].get_split("train")
            trainable, ids_by_reason = filter_trainable(training_split, validator.get_rejection_reason)
            for max_hours in sorted(hours_values, key=lambda hours: hours or 0, reverse=True):
                select_within_budget(trainable, max_hours)
        skipped_ids |= {(language, reason): ids for reason, ids in ids_by_reason.items()}
    for (language, reason), ids in skipped_ids.items():
        logger.warning("%s: %d not trained on, %s: %s", language, len(ids), reason, format_truncated_list(ids))


def _check_drift_subsets(plan: Plan, corpora: dict[str, Corpus], model_directories: dict[str, Path]) -> None:
    for experiment in plan.experiments.values():
        if not isinstance(experiment, DriftExperiment):
            continue
        eval_corpora = {language: corpora[language] for language in experiment.get_eval_languages()}
        with add_error_context(experiment.config_path):
            for family, model in dict.fromkeys(
                (recipe.family, recipe.model) for recipe in experiment.resolve_recipes()
            ):
                validator = load_label_validator(family, model_directories[model])
                select_drift_subset(eval_corpora, experiment.utterances, validator.get_rejection_reason)
