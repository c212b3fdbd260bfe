"""Digests of Storian's own source files.

They make Snakemake rerun a job after an upgrade, and a run records one as provenance. No key in the store contains
them, so a job that reruns for this reason only links its stored result.
"""

from functools import cache
from pathlib import Path

from storian.utils.hashing import compute_digest, compute_file_digest

SOURCE_DIRECTORY = Path(__file__).parents[1]
SOURCE_SUFFIXES = (".py", ".html", ".json")

REPORT_STAGES = ("table", "figure", "page")
CORPUS_STAGES = ("ingest", "split", "extra_text", "select_replay")
PRESENTATION_PACKAGES = ("report", "export", "scaffold", "cli")
MODEL_PACKAGES = ("models", "metrics", "decoding", "training", "methods", "inference")


def get_unused_packages(stage: str) -> tuple[str, ...]:
    """Return the subpackages that the workflow stage `stage` never imports."""
    if stage in REPORT_STAGES:
        return ()
    return (*MODEL_PACKAGES, *PRESENTATION_PACKAGES) if stage in CORPUS_STAGES else PRESENTATION_PACKAGES


def compute_stage_source_digest(stage: str) -> str:
    """Return a digest of all the source that can affect the result of the workflow stage `stage`."""
    return compute_package_digest(get_unused_packages(stage))


@cache
def compute_package_digest(excluded_packages: tuple[str, ...] = ()) -> str:
    return compute_digest(
        {
            path.as_posix(): digest
            for path, digest in _hash_source_files().items()
            if path.parts[0] not in excluded_packages
        }
    )


@cache
def _hash_source_files() -> dict[Path, str]:
    paths = (path for path in SOURCE_DIRECTORY.rglob("[!.]*") if path.suffix in SOURCE_SUFFIXES)
    return {path.relative_to(SOURCE_DIRECTORY): compute_file_digest(path) for path in paths}
