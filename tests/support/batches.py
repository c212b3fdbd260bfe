"""Batches of random examples with varied durations."""

import numpy as np

from storian.models.recognizer import Example
from tests.support.samples import generate_noise


def generate_batch(seed, size, max_seconds):
    rng = np.random.default_rng(seed)
    durations = rng.uniform(0.1, max_seconds, size)
    return [
        Example(generate_noise(seconds, seed + index), "".join(rng.choice(list("atɯ "), 1 + int(5 * seconds))), "mi")
        for index, seconds in enumerate(durations)
    ]


# The second batch needs a new shape, and later ones return to captured shapes.
BATCHES = [generate_batch(*arguments) for arguments in [(0, 4, 3), (1, 9, 14), (2, 4, 3), (3, 3, 30), (1, 9, 14)]]
