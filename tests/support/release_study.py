"""A finished study made by release 0.3.0. `tests/fixtures/make_release_study.py` generates it and has its config."""

import tarfile
from pathlib import Path

ARCHIVE_PATH = Path(__file__).parents[1] / "fixtures" / "release-0.3.0.tar.xz"
RESULTS_DIRECTORY = Path("results/release")


def extract_release_study(directory):
    """Extract the study, with its hard links and modification times, and return `directory`.

    Run commands in `directory`. The config is `study.yaml`, and the study's name is `release`.
    """
    with tarfile.open(ARCHIVE_PATH) as archive:
        archive.extractall(directory, filter="data")
    return Path(directory)
