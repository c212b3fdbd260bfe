import numpy as np
import pytest

from storian.metrics.drift import compute_layer_distances, scale_min_max
from storian.models.factory import load_recognizer
from storian.models.recognizer import Example
from tests.support.samples import generate_noise


def test_drift_of_a_model_from_itself_is_zero(random_whisper):
    example = Example(generate_noise(0.9), "ɯta ka", "mi")
    states = [load_recognizer(random_whisper, precision="fp32").compute_hidden_states(example) for _ in range(2)]
    for stack in ("encoder", "decoder"):
        assert list(compute_layer_distances(*(stacks[stack].half().cpu().numpy() for stacks in states))) == [0, 0]


def test_layer_distance_is_the_mean_cosine_distance_over_positions():
    base_states = np.array([[[1, 0], [0, 1]]] * 2, np.float16)
    adapted_states = np.array([[[5, 0], [3, 0]], [[-1, 0], [0, -2]]], np.float16)
    assert list(compute_layer_distances(base_states, adapted_states)) == pytest.approx([0.5, 2])


def test_min_max_scaling_maps_to_the_unit_interval_and_a_flat_curve_to_zero():
    assert list(scale_min_max(np.array([3.0, 1.0, 2.0]))) == [1, 0, 0.5]
    assert list(scale_min_max(np.zeros(2))) == [0, 0]
