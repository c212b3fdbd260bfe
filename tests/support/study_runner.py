"""Run the workflow's stages in this process, without Snakemake, and read their numerical results."""

import json
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from storian.study.plan import Plan
from storian.workflow.job_specs import JobSpecBuilder


def read_json_file(path):
    return json.loads(path.read_bytes())


def read_training_results(record_path):
    """Return the numerical content of a run.json: no keys, timings or provenance."""
    record = read_json_file(record_path)
    results = {name: record[name] for name in ("curves", "best_epoch", "validation_cer", "updated_weights", "notes")}
    results["notes"].get("replay_audio", {}).pop("key", None)
    if language_model := record.get("language_model"):
        results["language_model"] = {name: value for name, value in language_model.items() if name != "seconds"}
    return results


def read_hypotheses(decoded_path):
    return read_json_file(decoded_path)["hypotheses"]


class StudyRunner:
    """Builds the outputs of `directory/study.yaml` on demand, each at most once."""

    def __init__(self, directory):
        self.directory = directory
        with chdir(directory):
            self.plan = Plan.load(["study.yaml"])
            self._job_specs = JobSpecBuilder(self.plan)
        self.paths = self.plan.paths
        self.built_paths = set()
        # Snakemake creates the directories of a job's outputs, and the split stage relies on that.
        for get_path in (self.paths.get_split_csv_path, self.paths.get_split_ids_path, self.paths.get_exclusions_path):
            (directory / get_path("any")).parent.mkdir(parents=True, exist_ok=True)

    def build_inputs(self, path):
        """Run the jobs that the job for `path` depends on, and return that job's spec."""
        with chdir(self.directory):
            job_spec = self._job_specs.build_job(path)
        for input_path in job_spec.inputs:
            self.build_output(Path(input_path))
        return job_spec

    def build_output(self, path):
        """Run the job that writes `path`, after those that it depends on. Return the absolute path."""
        if path not in self.built_paths:
            job = json.loads(self.build_inputs(path).params_json)
            with chdir(self.directory):
                import_module(f"storian.workflow.stages.{job['stage']}").main(self.paths, **job["settings"])
            self.built_paths.add(path)
        return self.directory / path

    def train_run(self, run_name):
        return read_training_results(self.build_output(self.paths.get_run_record_path(run_name)))

    def decode_test_split(self, run_name, language):
        return read_hypotheses(self.build_output(self.paths.get_decoded_path(run_name, language)))
