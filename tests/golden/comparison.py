"""Compare nested results with a tolerance for floating-point rounding."""

import math

import pytest
import torch

RELATIVE_TOLERANCE = 2e-4
ABSOLUTE_TOLERANCE = 1e-6
MAX_REPORTED_DIFFERENCES = 8


def find_differences(actual, expected, path="results"):
    """Yield a description of each difference. Floats are compared with the tolerance, everything else exactly."""
    if isinstance(actual, dict) and isinstance(expected, dict) and actual.keys() == expected.keys():
        for key, expected_value in expected.items():
            yield from find_differences(actual[key], expected_value, f"{path}[{key!r}]")
    elif isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        for index, expected_value in enumerate(expected):
            yield from find_differences(actual[index], expected_value, f"{path}[{index}]")
    elif isinstance(actual, float) and isinstance(expected, float):
        if not math.isclose(actual, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE):
            yield f"{path} is {actual}; expected {expected}"
    elif actual != expected:
        yield f"{path} is {actual!r}; expected {expected!r}"


def format_differences(actual, expected):
    """Return the first differences, one per line, or an empty string if there are none."""
    return "\n".join(list(find_differences(actual, expected))[:MAX_REPORTED_DIFFERENCES])


def skip_if_dropout_differs(components):
    """Torch draws dropout masks with MKL where it has MKL, and with a different generator elsewhere, such as on ARM."""
    if {"family.encoder", "family.scratch", "family.lstm"} & set(components) and not torch.backends.mkl.is_available():
        pytest.skip("the expected results depend on MKL's dropout masks")
