"""Links a run from the store into the study, training it first if it is not stored."""

import gc
import shutil
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

from storian.config.run_spec import LanguageSpec, RunSpec
from storian.corpus.access import UNSTATED_CONDITIONS
from storian.corpus.manifest import Corpus, UnlabeledAudio
from storian.corpus.utterance import get_total_hours
from storian.errors import StorianError
from storian.store.cache import has_entry, link_entries
from storian.store.paths import STORE_DIRECTORY, StudyPaths
from storian.store.run_record import EXTRA_TEXT_DIRECTORY_NAME, RUN_RECORD_FILE_NAME, RunRecord, StageSummary
from storian.training.task_builder import InitialWeights, build_task
from storian.utils.atomic_files import read_json
from storian.utils.logging import logger
from storian.workflow.stages.model_reference import ModelReference, write_training_subset
from storian.workflow.stages.text_tuning import SearchComparison, TextTuning
from storian.workflow.stored_results import CachedJob


class TrainingJob:
    """A run's task, built from the outputs of the jobs that precede its training."""

    def __init__(
        self,
        paths: StudyPaths,
        run: dict[str, Any],
        slug: str | None,
        languages: dict[str, Any],
        has_replay_audio: bool,
    ) -> None:
        self.paths, self.run = paths, RunSpec(**run)
        self.languages = {name: LanguageSpec(**language) for name, language in languages.items()}
        self.load_corpus = cache(lambda language: Corpus.load(paths.get_split_path(language)))
        self.replay_selection = UnlabeledAudio.load(paths.replay_selection_path) if has_replay_audio else None
        parent = self.run.initialization_run
        self.model = ModelReference(paths, self.run.family, slug, parent.name if parent else None)
        self.task, self.skipped_ids = build_task(
            paths,
            self.run,
            self.languages,
            InitialWeights(self.model.pretrained_directory, self.model.model_digest, self.model.training_key),
            self.load_corpus,
            self.replay_selection.recordings if self.replay_selection else None,
        )
        self.key = self.task.resolve_key()
        self.is_stored = has_entry(self.key)

    def train(self, output_directory: Path) -> None:
        from storian.methods.composite import CompositeMethod
        from storian.training.runner import run_training

        if (label_directory := self.task.pseudo_label_directory) and not any(label_directory.glob("*.json")):
            shutil.rmtree(label_directory, ignore_errors=True)
            raise StorianError(
                f"{self.run.name}: replay_audio was not labeled because the run was in the store, from which it has "
                "since been deleted. Run the study again."
            )
        logger.info("%s: training", self.run.name)
        run_training(self.task, self.run.name, output_directory, CompositeMethod)

    def tune_with_text(self, text_tuning: TextTuning, output_directory: Path) -> None:
        """Build the stored run's language model again with the extra text, and tune the joint search for it."""
        from storian.decoding.factory import load_speech_decoder
        from storian.methods.joint_search_tuning import retune_search
        from storian.methods.recommended import NGRAM_ORDER
        from storian.models.whisper.recognizer import WhisperRecognizer

        logger.info("%s: adding extra_text to the language model", self.run.name)
        gc.collect()  # a model that has just been trained has reference cycles
        task, entry, config = self.task, STORE_DIRECTORY / self.key, self.run.recipe.training
        datasets = [task.dataset, *task.previous_datasets]

        def compare_search() -> SearchComparison | None:
            recognizer = load_speech_decoder(
                task.pretrained_directory, entry, "whisper", config.window, config.precision
            )
            assert isinstance(recognizer, WhisperRecognizer)
            baseline_cer = RunRecord.load(entry / RUN_RECORD_FILE_NAME).validation_cer
            if not (result := retune_search(recognizer, datasets, baseline_cer, output_directory)):
                return None
            search = {"weighing": result.weights.to_json(), "validation_cer": result.cers[0]}
            return SearchComparison(fmean(result.cers), fmean(result.baseline_cers), search)

        training_lines = [utterance.text for dataset in datasets for utterance in dataset.train]
        text_tuning.create_entry(output_directory, training_lines, NGRAM_ORDER, True, compare_search)

    def link_run(self, entry: Path, text_result: tuple[TextTuning, Path] | None = None) -> None:
        """Link the stored run into the study, and add the study's names for it to the copy of its record.

        `text_result` is the step for the run's extra text, with its store entry.
        """
        run, record = self.run, RunRecord.load(entry / RUN_RECORD_FILE_NAME)
        if self.is_stored:
            logger.info("%s: already in the store", run.name)
        stage = self._summarize_stage()
        previous_stages = RunRecord.load(self.paths.get_run_record_path(run.parent.name)).stages if run.parent else []
        record.name = run.name
        record.stages = [*previous_stages, stage]
        record.method = run.recipe.name
        record.model = run.model
        record.revision = self.model.revision
        record.language = run.language
        record.after = [ancestor.language for ancestor in run.lineage[:-1]]
        record.hours = run.hours or round(stage.hours, 4)
        record.budget = "all" if run.hours is None else f"{run.hours:.12g}"
        record.skipped_ids = self.skipped_ids

        run_directory = self.paths.get_run_directory(run.name)
        link_entries(run_directory, entry)
        if text_result:
            text_tuning, text_entry = text_result
            if text_tuning.update_record(record, text_entry, "cer").is_used:
                link_entries(run_directory / EXTRA_TEXT_DIRECTORY_NAME, text_entry)
        write_training_subset(run_directory, self.task.dataset.train)
        record.save(run_directory / RUN_RECORD_FILE_NAME)
        for warning in record.warnings:
            logger.warning("%s: %s", run.name, warning)

    def _summarize_stage(self) -> StageSummary:
        language, utterances = self.run.language, self.task.dataset.train
        conditions = self.load_corpus(language).stats.access_conditions
        sources = (conditions.get(utterance.recording, ("", UNSTATED_CONDITIONS)) for utterance in utterances)
        hold_out = self.languages[language].hold_out
        stage = StageSummary(
            language=language,
            hours=get_total_hours(utterances),
            hold_out=read_json(self.paths.get_hold_out_path(language)) if hold_out == "auto" else hold_out,
            sources=sorted({(item, item_conditions) for item, item_conditions in sources}),
        )
        if self.replay_selection:
            stage.replayed_sources = self.replay_selection.sources
        return stage


def prepare_job(paths: StudyPaths, text_languages: list[str], **settings: Any) -> CachedJob:
    """`text_languages` are those whose `extra_text` the run's joint search uses."""
    job = TrainingJob(paths, **settings)
    if not text_languages:
        return CachedJob(job.key, job.train, job.link_run)
    corpora = {stage.language: job.load_corpus(stage.language) for stage in [job.run, *job.run.replayed_stages]}
    text_tuning = TextTuning(paths, text_languages, corpora)
    return CachedJob(
        text_tuning.resolve_key(job.key, "search.joint"),
        partial(job.tune_with_text, text_tuning),
        lambda text_entry: job.link_run(STORE_DIRECTORY / job.key, (text_tuning, text_entry)),
        {job.key: job.train},
    )


def main(paths: StudyPaths, **settings: Any) -> None:
    prepare_job(paths, **settings).execute()
