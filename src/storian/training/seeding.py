"""Random number generators derived from keys instead of earlier draws, so that any step is reproducible alone."""

import numpy as np
import torch

from storian.utils.hashing import compute_digest

# Each salt separates one random stream from the others. Changing a value changes the trained weights.
MODEL_INITIALIZATION_SALT = "model"
METHOD_INITIALIZATION_SALT = "weights"
BATCH_ORDER_SALT = "order"
AUGMENTATION_SALT = "augment"
DROPOUT_SALT = "dropout"
MIX_SALT = "mix"
FISHER_SALT = "fisher"


def create_rng(*key_parts: str | int) -> np.random.Generator:
    """Return a NumPy generator whose stream depends only on `key_parts`."""
    return np.random.default_rng(int(compute_digest(*key_parts), 16))


def seed_torch(*key_parts: str | int) -> None:
    """Seed torch's global generators from `key_parts`."""
    torch.manual_seed(int(create_rng(*key_parts).integers(2**63)))
