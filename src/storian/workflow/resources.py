"""The threads, memory and time that each job requests, estimated from the model's size and the hours of speech."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from storian.config.model_families import MODEL_FAMILIES
from storian.config.run_spec import BaseModelSpec, RunSpec
from storian.corpus.manifest import Corpus
from storian.corpus.utterance import get_total_hours
from storian.study.plan import Plan
from storian.utils.atomic_files import read_json
from storian.workflow.gpu_allocation import get_slots_per_gpu, list_gpus
from storian.workflow.job_specs import JobSpec, JobSpecBuilder
from storian.workflow.stored_results import is_result_stored

# Seconds of training per second of speech and gigabyte of weights, by device and window. The CPU values are twice what
# two cores took with whisper-tiny. The GPU values are conservative guesses: a job that times out resumes when retried.
REAL_TIME_FACTORS = {("cpu", "short"): 0.4, ("cpu", "padded"): 4.0, ("gpu", "short"): 0.006, ("gpu", "padded"): 0.03}
MIN_MODEL_GIGABYTES = 0.15
PLACEHOLDER_GIGABYTES = PLACEHOLDER_HOURS = 1.0  # a dry run has neither the model nor the split
STARTUP_MINUTES = 20
MAX_INGEST_THREADS = 4  # they share one interpreter and one disk
INGEST_BYTES_PER_SECOND = 2e5  # for compressed speech, which is the slowest per byte
PSEUDO_LABEL_HOURS = 1.0
DRIFT_UTTERANCE_SECONDS = 5
MAX_SERIAL_EVALUATIONS = 4


class ResourceRequest(NamedTuple):
    memory_gigabytes: float
    seconds: float


class ResourceEstimator:
    """Its methods take a job's wildcards, so that rules can use them as `threads` and `resources`."""

    def __init__(self, plan: Plan, get_local_cores: Callable[[], int | None]) -> None:
        """`get_local_cores` returns None on a cluster. It is called only after Snakemake has parsed the rules."""
        self._plan, self._cluster, self._get_local_cores = plan, plan.config.cluster, get_local_cores
        self._slots_per_gpu, self._job_specs = get_slots_per_gpu(), JobSpecBuilder(plan)
        # The scheduler evaluates the resources of every waiting job each time that another job finishes.
        self._is_result_stored = cache(lambda params_json, input_modification_times: is_result_stored(params_json))

    def get_ingest_threads(self, wildcards: Any) -> int:
        return min(max(1, (self._get_local_cores() or 1) // len(self._plan.config.corpora)), MAX_INGEST_THREADS)

    def get_training_threads(self, wildcards: Any) -> int:
        if (cores := self._get_local_cores()) is None:
            return self._cluster.cpus
        return max(1, cores // max(1, self._slots_per_gpu * len(list_gpus())))

    def get_decoding_threads(self, wildcards: Any) -> int:
        """With many evaluations on a local CPU, run two at a time, because each loads its model on one core."""
        is_local_cpu = self._get_local_cores() is not None and not list_gpus()
        job_count = 2 if is_local_cpu and len(self._plan.evaluations) > MAX_SERIAL_EVALUATIONS else 1
        return max(1, self.get_training_threads(wildcards) // job_count)

    def get_rule_resources(self, stage: str) -> dict[str, Callable[..., int | str | None]]:
        """Return a rule's resources, which grow with each attempt. Locally, only `--resources` enforces them."""
        estimate_request: Callable[[Any], ResourceRequest] = {
            "ingest": self._estimate_ingest,
            "pseudo_label": self._estimate_pseudo_labeling,
            "train": self._estimate_training,
            "decode": self._estimate_decoding,
            "states": self._estimate_hidden_states,
        }[stage]

        def get_memory_mb(wildcards: Any, attempt: int) -> int:
            return math.ceil(estimate_request(wildcards).memory_gigabytes * (1 + (attempt - 1) / 2)) * 1000

        def get_runtime_minutes(wildcards: Any, attempt: int) -> int:
            minutes = (STARTUP_MINUTES + estimate_request(wildcards).seconds / 60) * attempt
            return math.ceil(min(minutes, self._cluster.most_hours * 60))

        def get_gpu_count(wildcards: Any) -> int | None:
            return 1 if self._needs_cluster_gpu(stage, wildcards) else None

        def get_account(wildcards: Any) -> str | None:
            return self._cluster.account if self._get_local_cores() is None else None

        def get_partition(wildcards: Any) -> str | None:
            if self._cluster.gpu_partition and self._needs_cluster_gpu(stage, wildcards):
                return self._cluster.gpu_partition
            return self._cluster.partition if self._get_local_cores() is None else None

        # A resource that the config does not set is left to the user's `--default-resources`.
        resources: dict[str, Callable[..., int | str | None]] = {
            "mem_mb": get_memory_mb,
            "runtime": get_runtime_minutes,
        }
        may_use_gpu = self._cluster.gpus and stage != "ingest"
        if may_use_gpu:
            resources["gpu"] = get_gpu_count
        if self._cluster.account:
            resources["slurm_account"] = get_account
        if self._cluster.partition or (may_use_gpu and self._cluster.gpu_partition):
            resources["slurm_partition"] = get_partition
        return resources

    def _needs_cluster_gpu(self, stage: str, wildcards: Any) -> bool:
        """A job that only links a stored result needs none. Snakemake asks again once the job's inputs are current."""
        if stage == "ingest" or not self._cluster.gpus or self._get_local_cores() is not None:
            return False
        job = self._build_job(stage, wildcards)
        try:
            modification_times = tuple(Path(path).stat().st_mtime_ns for path in job.inputs)
        except OSError:
            return True
        return not self._is_result_stored(job.params_json, modification_times)

    def _build_job(self, stage: str, wildcards: Any) -> JobSpec:
        if stage == "decode":
            return self._job_specs.build_decode_job(wildcards.run, wildcards.language)
        if stage == "states":
            return self._job_specs.build_states_job(wildcards.experiment, wildcards.run)
        if stage == "pseudo_label":
            return self._job_specs.build_pseudo_label_job(wildcards.run)
        return self._job_specs.build_train_job(wildcards.run)

    def _estimate_ingest(self, wildcards: Any) -> ResourceRequest:
        return ResourceRequest(4, self._plan.input_digests.corpus_bytes[wildcards.language] / INGEST_BYTES_PER_SECOND)

    def _estimate_training(self, wildcards: Any) -> ResourceRequest:
        run = self._plan.runs[wildcards.run]
        training, gigabytes = run.recipe.training, self._get_model_gigabytes(run)
        hours = self._get_split_hours(run.language, "validation") + sum(
            stage.hours or self._get_split_hours(stage.language, "train") for stage in [run, *run.replayed_stages]
        )
        epochs = 1 if run.recipe.language_model or run.recipe.adapter else training.epochs
        real_time_factor = self._get_real_time_factor(training.window if run.family == "whisper" else "short")
        # The weights, their gradients, Adam's two moments, the best epoch's copy, and a checkpoint being loaded.
        return ResourceRequest(4 + 9 * gigabytes, hours * 3600 * epochs * gigabytes * real_time_factor)

    def _estimate_pseudo_labeling(self, wildcards: Any) -> ResourceRequest:
        return self._estimate_inference(self._plan.runs[wildcards.run], PSEUDO_LABEL_HOURS * 3600)

    def _estimate_decoding(self, wildcards: Any) -> ResourceRequest:
        run = self._plan.evaluations[wildcards.run, wildcards.language].run
        return self._estimate_inference(run, self._get_split_hours(wildcards.language, "test") * 3600)

    def _estimate_hidden_states(self, wildcards: Any) -> ResourceRequest:
        experiment, run = self._plan.get_drift_run(wildcards.experiment, wildcards.run)
        utterance_count = len(experiment.get_eval_languages()) * experiment.utterances
        return self._estimate_inference(run, utterance_count * DRIFT_UTTERANCE_SECONDS)

    def _estimate_inference(self, run: RunSpec | BaseModelSpec, speech_seconds: float) -> ResourceRequest:
        gigabytes = self._get_model_gigabytes(run)
        return ResourceRequest(3 + 3 * gigabytes, speech_seconds * gigabytes * self._get_real_time_factor("padded"))

    def _get_real_time_factor(self, window: str) -> float:
        return REAL_TIME_FACTORS["gpu" if self._cluster.gpus else "cpu", window]

    def _get_model_gigabytes(self, run: RunSpec | BaseModelSpec) -> float:
        _, model_info_paths = self._plan.get_model_inputs(run)
        if not model_info_paths:
            weight_bytes = MODEL_FAMILIES[run.family].default_weight_bytes
        elif model_info_paths[0].is_file():
            weight_bytes = read_json(model_info_paths[0]).get("bytes", 0)
        else:
            return PLACEHOLDER_GIGABYTES
        return max(weight_bytes / 1e9, MIN_MODEL_GIGABYTES)

    def _get_split_hours(self, language: str, split: str) -> float:
        path = self._plan.paths.get_split_path(language)
        if not path.is_file():
            return PLACEHOLDER_HOURS
        return _read_hours_by_split(path, path.stat().st_mtime_ns).get(split, 0.0)


@cache
def _read_hours_by_split(path: Path, modification_time: int) -> dict[str, float]:
    """`modification_time` only invalidates the cache."""
    utterances = Corpus.load_utterances(path)
    return {
        split: get_total_hours([utterance for utterance in utterances if utterance.split == split])
        for split in {utterance.split for utterance in utterances}
    }
