"""Decodes a language's test split with one model, unless the store has the hypotheses."""

from pathlib import Path
from typing import Any

from storian.audio.table import AudioTable
from storian.config.algorithm_versions import get_versions
from storian.corpus.manifest import Corpus
from storian.store.cache import CacheType, resolve_cache_key
from storian.store.paths import StudyPaths
from storian.utils.atomic_files import read_json, write_json
from storian.utils.progress import track_progress
from storian.workflow.stages.model_reference import ModelReference
from storian.workflow.stored_results import CachedJob

HYPOTHESES_FILE_NAME = "value.json"


def prepare_job(
    paths: StudyPaths,
    run: str,
    language: str,
    family: str,
    slug: str | None,
    is_adapted: bool,
    language_token: str | None,
    window: str,
    precision: str,
    is_trained_language: bool,
) -> CachedJob:
    """If `is_adapted` is False, `run` names a base model. If `language_token` is None, Whisper detects the language."""
    model = ModelReference(paths, family, slug, run if is_adapted else None)
    utterances = Corpus.load(paths.get_split_path(language)).get_split("test")

    def decode(output_directory: Path) -> None:
        from storian.decoding.batching import decode_utterances

        decoder = model.load_decoder(window, precision, is_trained_language)
        audio_table = AudioTable(paths.get_audio_directory(language))
        with track_progress(f"{run} on {language}", len(utterances)) as advance:
            hypotheses = decode_utterances(decoder, utterances, audio_table, language_token, advance)
        write_json(
            output_directory / HYPOTHESES_FILE_NAME,
            {utterance.id: hypothesis.to_json() for utterance, hypothesis in zip(utterances, hypotheses, strict=True)},
        )

    def write_hypotheses(entry: Path) -> None:
        hypotheses = read_json(entry / HYPOTHESES_FILE_NAME)
        write_json(
            paths.get_decoded_path(run, language),
            {"key": entry.name, "window": window, "tag": language_token, "hypotheses": hypotheses},
        )

    components = ["decoding", f"family.{family}"]
    if is_adapted:
        components += ["search.joint", "router"] if family == "whisper" else ["search.ctc_beam"]
    contents = [(utterance.id, utterance.audio_digest) for utterance in utterances]
    inputs = model.key, contents, language_token, window, precision, is_trained_language
    return CachedJob(
        resolve_cache_key(CacheType.HYPOTHESES, inputs, get_versions(*components)), decode, write_hypotheses
    )


def main(paths: StudyPaths, **settings: Any) -> None:
    prepare_job(paths, **settings).execute()
