"""Locate a pretrained model's files: in a local directory, or in the Hugging Face hub's cache."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from storian.config.model_families import MODEL_FAMILIES, NO_MODEL
from storian.errors import StorianError
from storian.utils.atomic_files import read_json
from storian.utils.hashing import compute_digest, compute_file_digest
from storian.utils.logging import logger

CONFIG_FILE_PATTERNS = ("*.json", "merges.txt")
WEIGHT_FILE_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")  # in order of preference
WHISPER_REQUIRED_FILES = (["generation_config.json"], ["tokenizer.json", "merges.txt"])  # one file of each list


def resolve_model_directory(model: str, revision: str | None = None) -> Path:
    """Return the directory of `model`, which is a path or a hub id.

    A cached model is never downloaded again, so a study works offline and is unaffected by updates on the hub.
    """
    directory = find_cached_model(model, revision) or _download_model(model, revision)
    if missing_file := _find_missing_file(directory):
        raise StorianError(
            f"'{model}' has no {missing_file}. Use a directory with a complete model, as transformers saves it."
        )
    return directory


def find_cached_model(model: str, revision: str | None = None) -> Path | None:
    """Return the directory of `model` if it is local or completely cached. Does not use the network."""
    if (directory := Path(model).expanduser()).is_dir():
        return directory
    for weight_pattern in WEIGHT_FILE_PATTERNS:
        with suppress(Exception):  # the client's validation, transport and disk errors have no common base class
            directory = _fetch_snapshot(model, revision, weight_pattern, local_files_only=True)
            if not _find_missing_file(directory):
                return directory
    return None


def validate_model_family(model: str, directory: Path, family: str) -> None:
    """Raise `StorianError` if a method of `family` cannot start from the model in `directory`."""
    if (model_type := read_model_type(directory)) not in MODEL_FAMILIES[family].model_types:
        raise StorianError(
            f"'{model}' is a {model_type} model, and this method needs {MODEL_FAMILIES[family].model_description}. "
            "`full` and the LoRA methods train Whisper, and `hubert` trains encoders."
        )
    if model_type == "whisper" and not _read_config(directory / "generation_config.json").get("lang_to_id"):
        raise StorianError(f"'{model}' has no language tags. Use a multilingual Whisper, such as openai/whisper-small.")


def read_model_type(directory: Path) -> str:
    return str(_read_config(directory / "config.json").get("model_type"))


def describe_model(model: str) -> dict[str, Any]:
    """Return the model's revision, size and digest. The digest covers file contents, not the model's name or path."""
    if model == NO_MODEL:
        return {"model": model, "revision": None, "digest": ""}
    directory = resolve_model_directory(model)
    patterns = (*CONFIG_FILE_PATTERNS, "*.safetensors", "*.bin")
    paths = sorted(path for pattern in patterns for path in directory.glob(pattern) if not path.name.startswith("."))
    return {
        "model": model,
        "revision": None if Path(model).expanduser().is_dir() else directory.name,
        "bytes": estimate_weight_bytes(directory),
        "digest": compute_digest([(path.name, compute_file_digest(path)) for path in paths]),
    }


def estimate_weight_bytes(directory: Path) -> int:
    """Estimate the memory of the weights after loading in fp32."""
    config = _read_config(directory / "config.json")
    paths = next((matches for pattern in WEIGHT_FILE_PATTERNS if (matches := list(directory.glob(pattern)))), [])
    is_half_precision = "16" in str(config.get("dtype") or config.get("torch_dtype"))
    return sum(path.stat().st_size for path in paths) * (2 if is_half_precision else 1)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(read_json(path))
    except (ValueError, TypeError):
        raise StorianError(f"{path} is damaged. Copy or download the model again.") from None


def _find_missing_file(directory: Path) -> str | None:
    if not (directory / "config.json").is_file():
        return "config.json"
    required = [*(WHISPER_REQUIRED_FILES if read_model_type(directory) == "whisper" else []), WEIGHT_FILE_PATTERNS]
    for alternatives in required:
        if not any(any(directory.glob(pattern)) for pattern in alternatives):
            return alternatives[0]
    return None


def _fetch_snapshot(model: str, revision: str | None, weight_pattern: str, **options: Any) -> Path:
    from huggingface_hub import snapshot_download

    patterns = [*CONFIG_FILE_PATTERNS, weight_pattern]
    return Path(snapshot_download(model, revision=revision, allow_patterns=patterns, **options))


def _download_model(model: str, revision: str | None) -> Path:
    logger.info("Downloading %s", model)
    preferred_pattern, fallback_pattern = WEIGHT_FILE_PATTERNS
    try:
        directory = _fetch_snapshot(model, revision, preferred_pattern)
        if any(directory.glob(preferred_pattern)):
            return directory
        return _fetch_snapshot(model, revision, fallback_pattern)
    except Exception as error:
        raise StorianError(
            f"'{model}' is not a local directory, and could not be downloaded from the Hugging Face hub "
            f"({type(error).__name__}). Check the name and your connection, or download the model elsewhere and set "
            "`model` to its directory."
        ) from None
