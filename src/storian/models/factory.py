"""Load a pretrained model or a trained run as a `Recognizer`."""

from importlib import import_module
from pathlib import Path

from transformers.utils import logging

from storian.config.model_families import MODEL_FAMILIES
from storian.models.device import get_device, resolve_precision
from storian.models.memory import configure_allocator
from storian.models.recognizer import Recognizer, RecognizerOptions


def load_recognizer(
    pretrained_directory: Path | None,
    run_directory: Path | None = None,
    *,
    family: str = "whisper",
    window: str = "padded",
    precision: str = "auto",
    alphabet: str = "",
    trainable: bool = True,
) -> Recognizer:
    """Load a model of `family` on the process's device. `RecognizerOptions` describes the other arguments."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    device = get_device()
    configure_allocator(cache_kernels=family == "whisper" or resolve_precision(precision, device) != "fp32")
    options = RecognizerOptions(pretrained_directory, run_directory, window, precision, alphabet, device, trainable)
    recognizer: Recognizer = import_module(MODEL_FAMILIES[family].module).RECOGNIZER(options)
    return recognizer
