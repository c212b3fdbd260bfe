"""Reads a language's `extra_text` once for all its runs, and lists what is left out."""

from dataclasses import asdict
from typing import Any

from storian.config.sections import ExtraTextConfig, SourceConfig
from storian.corpus.extra_text import read_extra_text
from storian.corpus.manifest import Corpus, group_by_reason, write_exclusions
from storian.errors import add_error_context, format_truncated_list
from storian.store.paths import StudyPaths
from storian.utils.atomic_files import write_json
from storian.utils.logging import logger


def main(paths: StudyPaths, language: str, source: dict[str, Any], entries: list[dict[str, Any]]) -> None:
    config_path, corpus = f"languages.{language}.extra_text", Corpus.load(paths.get_split_path(language))
    with add_error_context(config_path):
        sources, exclusions = read_extra_text(
            [ExtraTextConfig(**entry) for entry in entries], SourceConfig(**source), corpus
        )
    write_exclusions(exclusions_path := paths.get_extra_text_exclusions_path(language), exclusions)
    write_json(paths.get_extra_text_path(language), list(map(asdict, sources)))
    for text_source in sources:
        logger.info(
            "%s: %s has %d lines; %d more are removed for overlapping a validation or test transcript",
            *(config_path, text_source.path, len(text_source.lines), text_source.removed_count),
        )
    for reason, group in group_by_reason(exclusions).items():
        names = format_truncated_list((exclusion.what for exclusion in group), 3)
        logger.warning("%s: left out, %s: %s (see %s)", config_path, reason, names, exclusions_path)
