"""Digests of the files that a study reads from outside its results. A changed digest makes the dependent jobs due."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from storian.config.run_spec import RunSpec
from storian.config.sections import SourceConfig, select_fields
from storian.config.study_config import StudyConfig
from storian.corpus.discovery import FileListing, is_media, list_corpus_files, list_neighbors, require_path
from storian.corpus.extra_text import list_extra_files
from storian.corpus.splits.pins import read_pins
from storian.errors import StorianError, add_error_context
from storian.formats.registry import get_format_suffix
from storian.store.paths import StudyPaths
from storian.store.routed_runs import read_onto_key
from storian.store.source_digests import compute_stage_source_digest
from storian.utils.hashing import compute_digest, compute_listing_digest


@dataclass(frozen=True)
class InputDigests:
    """Only JSON values, so that the main process can pass them to cluster jobs."""

    corpora: dict[str, str]  # by corpus
    corpus_bytes: dict[str, int]
    pinned_splits: dict[str, str]  # by corpus; "" if its split is not pinned
    extra_texts: dict[str, str]  # by language
    onto_keys: dict[str, str | None]  # by routed method: the key of the run that it extends
    replay_audio: str


def compute_input_digests(config: StudyConfig, runs: Iterable[RunSpec]) -> InputDigests:
    """List every archive of the study, and stat its files. Raise StorianError if a configured path does not exist."""
    corpora, corpus_bytes, pinned_splits, extra_texts = {}, {}, {}, {}
    for name, language in config.languages.items():
        with add_error_context(f"{get_corpus_config_path(config, name)}.extra_text"):
            listings = map(list_extra_files, language.extra_text)
            extra_texts[name] = compute_listing_digest(
                {path for listing in listings for path in listing.get_disk_paths()}
            )
    for name, source in config.corpora.items():
        config_path = get_corpus_config_path(config, name)
        with add_error_context(f"{config_path}.split.pinned"):
            pinned_splits[name] = _compute_pins_digest(config, name)
        with add_error_context(f"{config_path}.audio"):
            for path in source.audio:
                require_path(path)
        with add_error_context(f"{config_path}.path"):
            corpora[name], corpus_bytes[name] = scan_corpus(source, test_only=name in config.references)
    onto_keys = {run.recipe.name: read_onto_key(run.recipe) for run in runs if run.recipe.adapter}
    with add_error_context("replay_audio"):
        replay_audio = _compute_replay_audio_digest(config)
    return InputDigests(corpora, corpus_bytes, pinned_splits, extra_texts, onto_keys, replay_audio)


def scan_corpus(source: SourceConfig, test_only: bool) -> tuple[str, int]:
    """Return a digest of the settings, files and code that a corpus is read with, and its size in bytes."""
    listing = list_corpus_files(source.path, source.audio)
    corpus_files = listing.get_disk_paths()
    evidence_files = _list_speaker_evidence(listing) if source.without_speakers else []
    digest = compute_digest(
        select_fields(SourceConfig, source),
        test_only,
        compute_listing_digest([*corpus_files, *evidence_files]),
        compute_stage_source_digest("ingest"),
    )
    return digest, sum(path.stat().st_size for path in corpus_files)


def get_corpus_config_path(config: StudyConfig, name: str) -> str:
    return f"{'references' if name in config.references else 'languages'}.{name}"


def _list_speaker_evidence(listing: FileListing) -> list[Path]:
    """Return the files outside `listing` that are searched for the speech of withdrawn speakers."""
    return [path for path in list_neighbors(listing) if is_media(path) or get_format_suffix(path)]


def _compute_replay_audio_digest(config: StudyConfig) -> str:
    if not config.replay_audio:
        return ""
    listing = list_corpus_files(config.replay_audio.path)
    has_withdrawals = any(source.without_speakers for source in config.corpora.values())
    evidence_files = _list_speaker_evidence(listing) if has_withdrawals else []
    return compute_listing_digest([*listing.get_disk_paths(), *evidence_files])


def _compute_pins_digest(config: StudyConfig, name: str) -> str:
    split_config = config.get_split_config(name)
    if not split_config or not split_config.pinned:
        return ""
    study_directory = StudyPaths(config.name).study_directory
    if study_directory.resolve() in require_path(split_config.pinned).resolve().parents:
        raise StorianError(f"'{split_config.pinned}' is rewritten by this study. Copy it out of {study_directory}.")
    return compute_digest(read_pins(split_config.pinned))
