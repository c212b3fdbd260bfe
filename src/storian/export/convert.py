"""`storian export`: write a run's weights in the format of another runtime."""

import shutil
import tempfile
from pathlib import Path

from storian.errors import StorianError, require_extra, suggest_match
from storian.export.model_card import build_model_card, format_decoder_only_notice, format_extra_text_notice
from storian.inference.trained_model import TrainedModel
from storian.models.whisper.tokenizer import ADDED_CHARACTERS_FILE
from storian.store.run_record import EXPORT_RECORD_FILE_NAME, RunRecord
from storian.utils.atomic_files import write_directory_atomic
from storian.utils.logging import logger

EXPORT_FORMATS = ("transformers", "ctranslate2")
FORMAT_ALIASES = {"faster-whisper": "ctranslate2", "ct2": "ctranslate2"}
TOKENIZER_FILE_NAME, PREPROCESSOR_FILE_NAME = "tokenizer.json", "preprocessor_config.json"
# Only `storian transcribe` reads these. The n-gram model is not exported, because it quotes the transcripts.
JOINT_SEARCH_FILE_PATTERNS = ("ctc_head.*", "joint_search.json")


def export_model(run_directory: Path, output_directory: Path, format_name: str) -> None:
    """Write the weights, the model card and the export record. `output_directory` must be missing or empty."""
    model, format_name = TrainedModel.load(run_directory), FORMAT_ALIASES.get(format_name.lower(), format_name.lower())
    if format_name not in EXPORT_FORMATS:
        raise StorianError(
            f"--format: there is no format '{format_name}'. {suggest_match(format_name, EXPORT_FORMATS)}"
        )
    if (record := model.run_record) is None:
        raise StorianError(f"'{run_directory}' is an export already. Name the run that it was made from.")
    if reason := _get_incompatibility_reason(model, record, format_name):
        raise StorianError(f"'{run_directory}' cannot be exported: {reason}.")
    if output_directory.exists() and (output_directory.is_file() or any(output_directory.iterdir())):
        raise StorianError(f"'{output_directory}' already exists and is not overwritten. Name a new directory.")
    if model.has_joint_search:
        logger.warning("%s", format_decoder_only_notice(record))
    if notice := format_extra_text_notice(record):
        logger.warning("%s", notice)
    write_weights = _write_transformers_model if format_name == "transformers" else _write_ctranslate2_model
    try:
        # The record is moved last, so a directory that has it is complete.
        with write_directory_atomic(output_directory, last=EXPORT_RECORD_FILE_NAME) as directory:
            write_weights(model, directory)
            model_card = build_model_card(record, model.directory, format_name, model.has_joint_search)
            (directory / "README.md").write_text(model_card, encoding="utf-8")
            model.export_record.save(directory / EXPORT_RECORD_FILE_NAME)
    except OSError as error:
        raise StorianError(
            f"'{output_directory}' cannot be written ({error.strerror or error}). Choose another directory."
        ) from None


def _get_incompatibility_reason(model: TrainedModel, record: RunRecord, format_name: str) -> str | None:
    """Return why the format cannot represent the run, with the fix, or None if it can."""
    if model.route_directories:
        return f"neither format has its router. Export one language's run, such as '{model.route_directories[-1]}'"
    if (model.directory / ADDED_CHARACTERS_FILE).is_file():
        return (
            "it has added tokens, which other runtimes interpret as timestamps and drop. "
            "Train it without `training.extend_vocabulary`; byte tokens can represent every character"
        )
    if record.language_model is not None:
        return "neither format has its n-gram search, and the n-grams would quote your texts. Name the run without +lm"
    if model.family == "lstm":
        return "neither format has this LSTM. Use the method `hubert`, `full` or `lora`"
    if model.family != "whisper" and format_name == "ctranslate2":
        return "faster-whisper runs only Whisper. Use --format transformers, or the method `full` or `lora`"
    return None


def _write_transformers_model(model: TrainedModel, directory: Path) -> None:
    from transformers import AutoTokenizer, WhisperFeatureExtractor

    from storian.models.factory import load_recognizer

    recognizer = load_recognizer(model.pretrained_directory, model.directory, family=model.family)
    if recognizer.adapter is not None:
        generation_config = recognizer.network.generation_config
        recognizer.network, recognizer.adapter = recognizer.adapter.merge_and_unload(), None
        recognizer.network.generation_config = generation_config
    recognizer.save(directory)
    if model.has_joint_search:
        for pattern in JOINT_SEARCH_FILE_PATTERNS:
            for path in model.directory.glob(pattern):
                shutil.copyfile(path, directory / path.name)
    if model.family == "whisper":
        # Storian loads a model without these two files, but the other runtimes require them.
        if not (directory / PREPROCESSOR_FILE_NAME).is_file():
            WhisperFeatureExtractor(recognizer.network.config.num_mel_bins).save_pretrained(directory)
        if not (directory / TOKENIZER_FILE_NAME).is_file():
            AutoTokenizer.from_pretrained(directory).save_pretrained(directory)


def _write_ctranslate2_model(model: TrainedModel, directory: Path) -> None:
    with require_extra("ctranslate2", "--format ctranslate2"):
        from ctranslate2.converters import TransformersConverter

    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".") as merged_directory:
        _write_transformers_model(model, Path(merged_directory))
        converter = TransformersConverter(merged_directory, copy_files=[TOKENIZER_FILE_NAME, PREPROCESSOR_FILE_NAME])
        converter.convert(str(directory), force=True)
