"""Creates a routed run: the routes of the previous routed run, and one more language that was trained separately."""

import shutil
from pathlib import Path
from typing import Any

from storian.audio.table import AudioTable
from storian.config.algorithm_versions import get_versions
from storian.config.run_spec import RunSpec
from storian.corpus.manifest import Corpus
from storian.errors import StorianError
from storian.store.cache import CacheType, copy_run, resolve_cache_key
from storian.store.migrations import list_release_code_digests
from storian.store.paths import StudyPaths
from storian.store.routed_runs import LANGUAGE_PROFILE_FILE_NAME, get_onto_directory, get_route_directory
from storian.store.run_record import RUN_RECORD_FILE_NAME, RunRecord
from storian.utils.hashing import compute_digest
from storian.workflow.stages.model_reference import ModelReference, read_training_subset
from storian.workflow.stored_results import CachedJob


def prepare_job(paths: StudyPaths, run: dict[str, Any], slug: str) -> CachedJob:
    """The store entry is the language profile, by which the router recognizes the run's language."""
    run_spec = RunSpec(**run)
    training_name = run_spec.get_training_run().name
    model = ModelReference(paths, run_spec.family, slug, training_name)
    corpus = Corpus.load(paths.get_split_path(run_spec.language))
    train = read_training_subset(paths.get_run_directory(training_name), corpus)
    validation = corpus.get_split("validation")

    def create_profile(output_directory: Path) -> None:
        from storian.decoding.language_router import RouterFeatureExtractor, fit_language_profile

        assert model.pretrained_directory
        extractor = RouterFeatureExtractor(model.pretrained_directory)
        audio_table = AudioTable(paths.get_audio_directory(run_spec.language))
        train_features, validation_features = (
            extractor.extract_features(audio_table.read_waveform(utterance.id) for utterance in utterances)
            for utterances in (train, validation)
        )
        profile = fit_language_profile(
            train_features, [utterance.recording for utterance in train], validation_features
        )
        profile.save(output_directory / LANGUAGE_PROFILE_FILE_NAME)

    contents = [
        [(utterance.audio_digest, utterance.recording) for utterance in utterances]
        for utterances in (train, validation)
    ]
    versions = get_versions("router")
    release_digests = list_release_code_digests("route", run_spec.family, versions)
    key = resolve_cache_key(CacheType.LANGUAGE_PROFILE, (contents, model.model_digest), versions, release_digests)
    return CachedJob(key, create_profile, lambda entry: _link_routed_run(paths, run_spec, entry))


def main(paths: StudyPaths, **settings: Any) -> None:
    prepare_job(paths, **settings).execute()


def _link_routed_run(paths: StudyPaths, run: RunSpec, profile_entry: Path) -> None:
    training_directory = paths.get_run_directory(run.get_training_run().name)
    record = RunRecord.load(training_directory / RUN_RECORD_FILE_NAME)
    previous_directory = paths.get_run_directory(run.parent.name) if run.parent else get_onto_directory(run.recipe)
    previous = RunRecord.load(previous_directory / RUN_RECORD_FILE_NAME) if previous_directory else None
    if previous and previous.model_digest != record.model_digest:
        raise StorianError(
            f"methods.{run.recipe.name}.onto: '{previous_directory}' is built on {previous.model}. Use that model."
        )

    # A language that is trained again keeps its route number.
    routes = list(dict.fromkeys([*(previous.routes if previous else []), run.language]))
    run_directory = paths.get_run_directory(run.name)
    shutil.rmtree(run_directory, ignore_errors=True)
    for route, language in enumerate(routes, start=1):
        if previous_directory and language != run.language:
            copy_run(get_route_directory(run_directory, route), get_route_directory(previous_directory, route))
        else:
            copy_run(get_route_directory(run_directory, route), training_directory, profile_entry)

    record.name = run.name
    record.method = run.recipe.name
    record.weights_key = record.key
    record.language_profile_key = profile_entry.name
    record.key = compute_digest(
        previous.key if previous else None, record.weights_key, profile_entry.name, routes.index(run.language)
    )
    record.routes = routes
    record.after = [ancestor.language for ancestor in run.lineage[:-1]]
    record.stages = [*(previous.stages if previous else []), *record.stages]
    record.save(run_directory / RUN_RECORD_FILE_NAME)
