"""Every access to Snakemake's `workflow` object, whose attributes are not a documented API.

tests/workflow/test_snakemake_adapter.py checks each of them against the installed Snakemake.
"""

from pathlib import Path
from typing import Any, NamedTuple

DEFAULT_JOBS_PER_SECOND = 100  # Snakemake's default rate limit, which no study reaches


class DueJob(NamedTuple):
    rule: str
    run_name: str | None  # the job's `run` wildcard


class SnakemakeAdapter:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    @property
    def config_paths(self) -> list[Path]:
        """The files given with `--configfile`."""
        return list(map(Path, self._workflow.overwrite_configfiles or []))

    @property
    def config_overrides(self) -> dict[str, Any]:
        """The values given with `--config`."""
        return dict(self._workflow.config_settings.config)

    @property
    def is_job_process(self) -> bool:
        """Whether this process parses the workflow only to run one job, as on a cluster node."""
        return not self._workflow.is_main_process

    @property
    def uses_software_deployment(self) -> bool:
        """Whether jobs run in a conda environment, a container or environment modules."""
        return bool(self._workflow.deployment_settings.deployment_method)

    def get_local_cores(self) -> int | None:
        """Return `--cores`, or None on a cluster. Snakemake sets its executor only after it has parsed the rules."""
        if self.is_job_process or self._workflow.non_local_exec:
            return None
        return self._workflow.resource_settings.cores or 1

    def list_due_jobs(self) -> list[DueJob]:
        """Return the jobs that Snakemake is about to run. Call it from `onstart`."""
        return [DueJob(job.rule.name, job.wildcards_dict.get("run")) for job in self._workflow.dag.needrun_jobs()]

    def disable_default_rate_limit(self) -> None:
        """Remove the job rate limiter, unless the user has set a stricter limit. Call it from `onstart`.

        With a limiter, each finished job adds a timer that makes the scheduler re-evaluate all ready jobs once per
        second until the workflow ends. No option or profile setting disables the limiter.
        """
        limit = self._workflow.scheduling_settings.max_jobs_per_timespan
        if limit and limit.max_jobs / limit.timespan >= DEFAULT_JOBS_PER_SECOND:
            self._workflow.scheduler.job_rate_limiter = None
