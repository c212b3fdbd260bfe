"""Labels the selected replay audio with a run's base model, and links the manifest for the run's training job."""

from pathlib import Path
from typing import Any

from storian.config.run_spec import RunSpec
from storian.store.cache import CacheType, link_entries
from storian.store.paths import StudyPaths
from storian.workflow.stages.train import TrainingJob
from storian.workflow.stored_results import CachedJob


def prepare_job(paths: StudyPaths, **settings: Any) -> CachedJob | None:
    """`settings` are those of the run's training job. Return None if the run is stored, and so needs no labels."""
    training_job = TrainingJob(paths, **settings)
    if training_job.is_stored:
        return None
    task, label_directory = training_job.task, paths.get_pseudo_label_directory(training_job.run.name)

    def create_labels(output_directory: Path) -> None:
        from storian.inference.pseudo_labels import label_replay_audio

        assert task.pretrained_directory
        label_replay_audio(task.pretrained_directory, task.replay_audio, output_directory)

    key = f"{CacheType.PSEUDO_LABELS}/{task.compute_pseudo_label_key()}"
    return CachedJob(key, create_labels, lambda entry: link_entries(label_directory, entry))


def main(paths: StudyPaths, **settings: Any) -> None:
    if job := prepare_job(paths, **settings):
        job.execute()
    else:
        paths.get_pseudo_label_directory(RunSpec(**settings["run"]).name).mkdir(parents=True, exist_ok=True)
