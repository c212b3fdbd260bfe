"""Compute each utterance's drift in each layer, loading the cached hidden states of one utterance at a time."""

import numpy as np

from storian.metrics.drift import compute_layer_distances
from storian.store.paths import StudyPaths
from storian.utils.atomic_files import read_json, write_json


def main(paths: StudyPaths, experiment: str, base: str, run: str) -> None:
    base_index_path, run_index_path = (paths.get_states_index_path(experiment, name) for name in (base, run))
    utterances = []
    for entry in read_json(run_index_path):
        # The file name is a digest of the audio, text and language token, so both files hold the same utterance.
        with (
            np.load(base_index_path.with_name(entry["file"])) as base_states,
            np.load(run_index_path.with_name(entry["file"])) as run_states,
        ):
            distances = {
                stack: compute_layer_distances(base_states[stack], run_states[stack]).tolist() for stack in run_states
            }
        utterances.append({"language": entry["language"], "id": entry["id"], "stacks": distances})
    write_json(paths.get_drift_path(experiment, run), utterances)
