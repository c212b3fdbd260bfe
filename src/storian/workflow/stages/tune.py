"""Creates a `+lm` run: a trained CTC run's weights, with an n-gram model and tuned beam search weights."""

import time
from pathlib import Path
from typing import Any

from storian.audio.table import AudioTable
from storian.config.algorithm_versions import get_versions
from storian.config.run_spec import RunSpec
from storian.config.sections import TextNormalizationConfig
from storian.corpus.manifest import Corpus
from storian.store.cache import CacheType, link_entries, resolve_cache_key
from storian.store.migrations import list_release_code_digests
from storian.store.paths import STORE_DIRECTORY, StudyPaths
from storian.store.run_record import UNUSED_TEXT_WARNING, RunRecord
from storian.text.ngram_training import train_ngram_model
from storian.utils.atomic_files import read_json, write_json
from storian.utils.hashing import compute_digest
from storian.utils.logging import logger
from storian.workflow.stages.model_reference import ModelReference, read_training_subset
from storian.workflow.stages.text_tuning import RESULT_FILE_NAME, SearchComparison, TextTuning
from storian.workflow.stored_results import CachedJob

COMPONENTS = ("search.ctc_beam", "decoding", "text_normalization", "error_rates")


def prepare_job(
    paths: StudyPaths,
    run: dict[str, Any],
    slug: str | None,
    normalization: dict[str, Any],
    metric: str,
    text_languages: list[str],
) -> CachedJob:
    """The search without extra text has its own store entry, against which each version of that text is compared."""
    run_spec = RunSpec(**run)
    recipe, training_name = run_spec.recipe, run_spec.get_training_run().name
    config = recipe.language_model
    assert config
    model = ModelReference(paths, recipe.family, slug, training_name)
    corpus = Corpus.load(paths.get_split_path(run_spec.language))
    training_subset = read_training_subset(paths.get_run_directory(training_name), corpus)
    training_lines = [utterance.text for utterance in training_subset]
    text_tuning = TextTuning(paths, text_languages, {run_spec.language: corpus})

    components = *COMPONENTS, f"family.{recipe.family}"
    versions = get_versions(*components)
    inputs = model.key, compute_digest([]), config.model_dump(), metric  # earlier releases listed the extra text here
    release_digests = list_release_code_digests("tune", recipe.family, versions)
    baseline_key = resolve_cache_key(CacheType.LANGUAGE_MODEL, inputs, versions, release_digests)
    baseline_entry = STORE_DIRECTORY / baseline_key

    def tune_search(directory: Path) -> dict[str, Any]:
        from storian.decoding.ctc_lm_tuning import tune_ctc_search
        from storian.models.ctc.recognizer import CtcRecognizer

        recognizer = model.load_decoder("", recipe.training.precision)
        assert isinstance(recognizer, CtcRecognizer)
        validation = corpus.get_split("validation")
        audio_table = AudioTable(paths.get_audio_directory(run_spec.language))
        return tune_ctc_search(
            recognizer,
            directory,
            config.beam,
            validation,
            audio_table,
            TextNormalizationConfig(**normalization),
            metric,
        )

    def create_baseline_entry(output_directory: Path) -> None:
        start_time = time.monotonic()
        train_ngram_model(training_lines, config.order, output_directory)
        result = tune_search(output_directory)
        write_json(output_directory / RESULT_FILE_NAME, result | {"seconds": round(time.monotonic() - start_time, 1)})

    def create_text_entry(output_directory: Path) -> None:
        def compare_search() -> SearchComparison:
            result, baseline = tune_search(output_directory), read_json(baseline_entry / RESULT_FILE_NAME)
            return SearchComparison(result[f"validation_{metric}"], baseline[f"validation_{metric}"], result)

        text_tuning.create_entry(output_directory, training_lines, config.order, False, compare_search)

    def link_run(entry: Path) -> None:
        result = read_json(baseline_entry / RESULT_FILE_NAME)
        record = RunRecord.load(paths.get_run_record_path(training_name))
        record.name = run_spec.name
        record.method = recipe.name
        record.key = baseline_entry.name
        record.weights_key = model.key
        record.validation_cer = result["validation_cer"]
        sources = []
        if text_languages:
            summary = text_tuning.update_record(record, entry, metric)
            sources = summary.sources
            if summary.is_used:
                result = summary.search | {"seconds": result["seconds"] + summary.seconds}
            else:
                entry = baseline_entry
                logger.warning("%s: %s", record.name, UNUSED_TEXT_WARNING)
        record.language_model = result | {
            "order": config.order,
            "training_lines": len(training_lines),
            "extra_lines": sum(source["lines"] for source in sources),
            "extra_lines_removed": sum(source["removed"] for source in sources),
        }
        link_entries(paths.get_run_directory(run_spec.name), paths.get_run_directory(training_name), entry)
        record.save(paths.get_run_record_path(run_spec.name))

    if not text_languages:
        return CachedJob(baseline_key, create_baseline_entry, link_run)
    text_key = text_tuning.resolve_key(baseline_entry.name, *components)
    return CachedJob(text_key, create_text_entry, link_run, {baseline_key: create_baseline_entry})


def main(paths: StudyPaths, **settings: Any) -> None:
    prepare_job(paths, **settings).execute()
