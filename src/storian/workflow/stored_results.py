"""Jobs whose expensive result is an entry of the store.

The stage module of such a job defines `prepare_job`, with the parameters of its `main`. That function has no side
effects and does not import torch, so the scheduler can ask whether the job needs a GPU before it starts the job.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from storian.errors import StorianError
from storian.store.cache import get_or_create_entry, has_entry
from storian.store.paths import StudyPaths


@dataclass(frozen=True)
class CachedJob:
    key: str
    create_entry: Callable[[Path], None]  # fills an empty directory; the only part that may import torch
    write_outputs: Callable[[Path], None]  # writes the rule's outputs from the entry's directory
    prerequisites: dict[str, Callable[[Path], None]] = field(default_factory=dict)  # key → `create_entry`, run first

    def execute(self) -> None:
        for key, create_entry in self.prerequisites.items():
            get_or_create_entry(key, create_entry)
        self.write_outputs(get_or_create_entry(self.key, self.create_entry))


def is_result_stored(params_json: str) -> bool:
    """Return whether the job with these params has nothing to compute, because the store has its result.

    The answer is valid only once the job's inputs are up to date. While they are missing or unreadable, it is False.
    """
    params = json.loads(params_json)
    prepare_job = getattr(import_module(f"storian.workflow.stages.{params['stage']}"), "prepare_job", None)
    if prepare_job is None:
        return False
    try:
        job: CachedJob | None = prepare_job(StudyPaths(params["study"]), **params["settings"])
    except (OSError, ValueError, LookupError, TypeError, StorianError):
        return False  # if the error persists, the job reports it
    return job is None or all(map(has_entry, [*job.prerequisites, job.key]))
