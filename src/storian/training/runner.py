"""Runs a training task, and saves the best epoch's weights with the run's record."""

import platform
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from storian.audio.table import AudioTable
from storian.config.run_spec import Recipe
from storian.corpus.utterance import get_total_hours
from storian.models.device import get_device, get_device_name, resolve_precision
from storian.models.factory import load_recognizer
from storian.models.memory import get_peak_memory
from storian.models.recognizer import Recognizer
from storian.store.cache import get_checkpoint_path
from storian.store.run_record import RUN_FORMAT, RUN_RECORD_FILE_NAME, DataSummary, RunRecord, RunSettings
from storian.store.source_digests import compute_package_digest
from storian.training.checkpoint import CheckpointManager
from storian.training.data_loader import TrainingDataLoader
from storian.training.method import Method, TrainingContext
from storian.training.seeding import METHOD_INITIALIZATION_SALT, MODEL_INITIALIZATION_SALT, seed_torch
from storian.training.task import LanguageDataset, TrainingTask
from storian.training.train_step import TrainStep
from storian.training.trainer import build_lr_schedule, train_model
from storian.training.validation import build_validator

RECORDED_LIBRARIES = ("storian", "torch", "transformers", "peft", "numpy", "jiwer", "av")
LONG_DURATION_QUANTILE = 0.95


def run_training(
    task: TrainingTask,
    run_name: str,
    output_directory: Path,
    create_method: Callable[[Recipe], Method],
) -> None:
    """Train `task`, resuming from its checkpoint if there is one, and write the run to `output_directory`."""
    start_time, config, device = time.monotonic(), task.recipe.training, get_device()
    key, source_digest = task.compute_key(), compute_package_digest()
    recognizer = _initialize_recognizer(task)
    data_loader, previous_data_loaders = _create_data_loaders(task)
    method, context = create_method(task.recipe), TrainingContext(task, data_loader, previous_data_loaders)
    # Each stage of a sequence initializes the method's new weights from a different seed.
    seed_torch(task.seed, task.stage_number, METHOD_INITIALIZATION_SALT)
    method.prepare(recognizer, context)

    validate = build_validator(recognizer, task.training_datasets)
    # A CUDA graph would neither call a plugin's hooks nor follow its changes to the network.
    train_step = TrainStep(recognizer, method, config, use_graphs=not task.recipe.plugin)
    with tempfile.TemporaryDirectory(dir=output_directory) as temporary_directory:
        if not config.time_shift and not config.noise:
            recognizer.enable_feature_cache(Path(temporary_directory))
        checkpoints = CheckpointManager(get_checkpoint_path(key), Path(temporary_directory))
        state = train_model(run_name, train_step, data_loader, validate, checkpoints)
        best_epoch_metrics = state.curves[state.best_epoch - 1]
        metrics = {name: best_epoch_metrics[f"validation_{name}"] for name in ("cer", "blanks")}
        # The record's CER is that of the final weights on the run's own language.
        if method.finish(recognizer, validate) or len(task.training_datasets) > 1:
            metrics = build_validator(recognizer, [task.dataset])()

    recognizer.save(output_directory)
    method.save(output_directory)
    warmup_steps = build_lr_schedule(data_loader).warmup_steps
    record = RunRecord(
        format=RUN_FORMAT,
        key=key,
        name=run_name,
        method_id=task.recipe.method_id,
        model_digest=task.model_digest,
        family=task.recipe.family,
        parent_key=task.parent_key,
        algorithm_versions=task.get_algorithm_versions(),
        settings=RunSettings.model_validate(task.serialize_settings()),
        data=_summarize_data(task, data_loader.noise_bank.source),
        updated_weights=sum(parameter.numel() for parameter in train_step.parameters.values()),
        validation_cer=metrics["cer"],
        best_epoch=state.best_epoch,
        curves=state.curves,
        warnings=_collect_warnings(state.step_count, warmup_steps, metrics["blanks"], len(task.dataset.validation)),
        notes=context.notes,
        seconds=round(state.previous_elapsed_seconds + time.monotonic() - start_time, 1),
        resumed_at_steps=state.resumed_at_steps,
        peak_memory_bytes=get_peak_memory(device),
        device=get_device_name(device),
        precision=resolve_precision(config.precision, device),
        versions={"python": platform.python_version()} | {name: version(name) for name in RECORDED_LIBRARIES},
        source_digest=source_digest,
    )
    record.save(output_directory / RUN_RECORD_FILE_NAME)


def _initialize_recognizer(task: TrainingTask) -> Recognizer:
    seed_torch(task.seed, task.stage_number, MODEL_INITIALIZATION_SALT)
    recognizer = load_recognizer(
        task.pretrained_directory,
        task.parent_directory,
        family=task.recipe.family,
        window=task.recipe.training.window,
        precision=task.recipe.training.precision,
        alphabet=task.added_characters,
    )
    utterances = [utterance for dataset in task.training_datasets for utterance in dataset.train]
    recognizer.initialize_output_vocabulary(
        [utterance.text for utterance in utterances], task.dataset.language_token, get_total_hours(utterances) * 3600
    )
    return recognizer


def _create_data_loaders(task: TrainingTask) -> tuple[TrainingDataLoader, list[TrainingDataLoader]]:
    """Return the loader of the training batches, and one loader for each of `task.previous_datasets`."""

    def create_data_loader(dataset: LanguageDataset) -> TrainingDataLoader:
        audio_table = AudioTable(dataset.audio_directory)
        return TrainingDataLoader(dataset.train, audio_table, dataset.language_token, task.recipe.training, task.seed)

    data_loader, *previous_data_loaders = map(create_data_loader, [task.dataset, *task.previous_datasets])
    if len(task.training_datasets) > 1:
        for previous_data_loader in previous_data_loaders:
            data_loader.add_dataset(previous_data_loader)
    return data_loader, previous_data_loaders


def _summarize_data(task: TrainingTask, noise_source: str) -> DataSummary:
    durations = [utterance.duration for utterance in task.dataset.train]
    return DataSummary(
        digest=task.compute_data_digest(),
        utterance_count=len(durations),
        hours=get_total_hours(task.dataset.train),
        median_seconds=float(np.median(durations)),
        long_seconds=float(np.quantile(durations, LONG_DURATION_QUANTILE)),
        validation_utterance_count=len(task.dataset.validation),
        noise=noise_source,
    )


def _collect_warnings(step_count: int, warmup_steps: int, blank_count: float, validation_count: int) -> list[str]:
    """Return the warnings that the run's record and the result tables show."""
    warnings = []
    if step_count < warmup_steps:
        warnings.append(f"never reached its peak rate ({step_count} steps, {warmup_steps} of warm-up)")
    if blank_count > validation_count / 2:
        warnings.append(f"settled on blanks (nothing written for {blank_count} of {validation_count} in validation)")
    return warnings
