"""The entry point of every job: it calls `main` in one module of `storian.workflow.stages`."""

import json
from contextlib import nullcontext
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from storian.store.paths import StudyPaths
from storian.utils.logging import configure_logging, exit_on_user_error
from storian.utils.process import reduce_gc_frequency
from storian.utils.signals import exit_on_signal
from storian.workflow import fork_server
from storian.workflow.gpu_allocation import list_gpus, reserve_gpu
from storian.workflow.stored_results import is_result_stored

MODEL_STAGES = ("pseudo_label", "train", "tune", "route", "decode", "states")
PRELOADED_MODULES = (
    __name__,
    "storian.workflow.stages.train",
    "storian.training.runner",
    "storian.decoding.factory",
    "peft",
)


def run_job(params_json: str, log_path: str, resources: dict[str, Any]) -> None:
    """Run the stage that `params_json` describes, with the `resources` that its rule requested.

    Any job uses a fork server that is already running, but only a job that needs a model starts one.
    """
    run_stage = partial(_run_stage, params_json, Path(log_path), resources)
    if fork_server.is_forking_enabled():
        with exit_on_signal():
            fork_server.exec_in_fork(run_stage)
            if _needs_model(params_json):
                fork_server.start_server(PRELOADED_MODULES)
                fork_server.exec_in_fork(run_stage)
    run_stage()


def _run_stage(params_json: str, log_path: Path, resources: dict[str, Any]) -> None:
    reduce_gc_frequency()
    params, is_gpu_allocated = json.loads(params_json), bool(resources.get("gpu"))
    with configure_logging(log_path), exit_on_user_error(), exit_on_signal():
        # Ordered by cost: listing GPUs starts nvidia-smi, and `_needs_model` reads the job's inputs.
        has_gpu = params["stage"] in MODEL_STAGES and (is_gpu_allocated or list_gpus())
        uses_gpu = has_gpu and _needs_model(params_json)
        with reserve_gpu(resources["mem_mb"], is_gpu_allocated) if uses_gpu else nullcontext():
            stage = import_module(f"storian.workflow.stages.{params['stage']}")
            stage.main(StudyPaths(params["study"]), **params["settings"])


@cache
def _needs_model(params_json: str) -> bool:
    return json.loads(params_json)["stage"] in MODEL_STAGES and not is_result_stored(params_json)
