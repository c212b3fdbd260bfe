"""Drift: the cosine distance between two models' hidden states on the same audio and text."""

import numpy as np
from numpy.typing import NDArray

DriftCurve = NDArray[np.float64]  # one value for each layer


def compute_layer_distances(base_states: NDArray[np.float16], adapted_states: NDArray[np.float16]) -> DriftCurve:
    """Return each layer's cosine distance, averaged over one utterance's positions.

    Both arguments have the shape (layers, positions, hidden size).
    """
    # Half the squared distance between unit vectors is 1 − cosine, and is exactly zero for identical states.
    differences = (
        _normalize_vectors(base) - _normalize_vectors(adapted)
        for base, adapted in zip(base_states, adapted_states, strict=True)
    )
    return np.array([np.square(difference).sum(-1).mean(dtype=np.float64) / 2 for difference in differences])


def scale_min_max(curve: DriftCurve) -> DriftCurve:
    """Scale `curve` to the range from 0 to 1. A constant curve becomes zero."""
    value_range = np.ptp(curve)
    return (curve - curve.min()) / value_range if value_range else np.zeros_like(curve)


def _normalize_vectors(states: NDArray[np.float16]) -> NDArray[np.float32]:
    vectors = states.astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)
