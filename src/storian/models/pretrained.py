"""Load a transformers model from a directory, and reject incomplete weights."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from storian.errors import StorianError


def load_pretrained_network(model_class: Any, directory: Path, **options: Any) -> Any:
    """Call `model_class.from_pretrained` in fp32, with `options` as further arguments."""
    options |= {"use_kernels": False}  # on a GPU, transformers would fetch compiled code from the hub
    try:
        network, loading_info = model_class.from_pretrained(
            directory, dtype=torch.float32, output_loading_info=True, **options
        )
    except (OSError, SafetensorError) as error:
        raise StorianError(f"The weights in {directory} are damaged ({error}). Copy or download them again.") from None
    # transformers initializes missing tensors randomly and raises no error.
    if missing_keys := sorted(loading_info["missing_keys"]):
        raise StorianError(
            f"The weights in {directory} are incomplete: the tensor {missing_keys[0]} is missing. Use another model."
        )
    return network
