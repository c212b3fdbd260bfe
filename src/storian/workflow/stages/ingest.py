"""Read a corpus into its manifest, and decode its audio."""

import os
from pathlib import Path
from typing import Any

from storian.config.sections import SourceConfig
from storian.corpus.audio_cache import decode_corpus_audio, log_decoding_reports
from storian.corpus.loader import read_corpus, require_utterances
from storian.corpus.manifest import Corpus
from storian.errors import add_error_context
from storian.store.cache import link_entries
from storian.store.paths import STORE_DIRECTORY, StudyPaths
from storian.study.input_digests import scan_corpus

PARSED_DIRECTORY_NAME = "parsed"


def main(paths: StudyPaths, language: str, source: dict[str, Any], test_only: bool, input_digest: str) -> None:
    source_config = SourceConfig(**source)
    thread_count = int(os.environ.get("OMP_NUM_THREADS", 1))  # Snakemake sets it for each job
    parsed_path = get_parsed_corpus_path(paths, language, input_digest)
    with add_error_context(language):
        # Reuse preflight's result, unless a file or an access condition has changed while this job was queued.
        if parsed_path.is_file() and scan_corpus(source_config, test_only)[0] == input_digest:
            parsed_corpus = Corpus.load(parsed_path)
        else:
            parsed_corpus = read_corpus(source_config, test_only)
        parsed_path.unlink(missing_ok=True)
        corpus = decode_corpus_audio(parsed_corpus, thread_count)
        log_decoding_reports(parsed_corpus, corpus.audio_key, language)
        require_utterances(corpus, source_config)
    link_entries(paths.get_audio_directory(language), STORE_DIRECTORY / corpus.audio_key)
    corpus.input_digest = input_digest
    corpus.save(paths.get_corpus_path(language))


def get_parsed_corpus_path(paths: StudyPaths, corpus_name: str, input_digest: str) -> Path:
    """Return where preflight saves a corpus that it has parsed. The file is valid for one invocation of Snakemake."""
    return paths.work_directory / PARSED_DIRECTORY_NAME / f"{corpus_name}.{input_digest}.json"
