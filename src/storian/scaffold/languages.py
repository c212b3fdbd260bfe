"""Group the paths on the command line into languages, and choose the split and training budgets of each."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from storian.audio.constants import MAX_TRAINING_SECONDS
from storian.config.sections import SourceConfig, SplitConfig
from storian.config.validation import validate_config
from storian.corpus.archive.metadata_index import MetadataIndex
from storian.corpus.discovery import list_corpus_files
from storian.corpus.loader import read_corpus
from storian.corpus.manifest import Corpus
from storian.corpus.splits.assignment import resolve_hold_out, split_corpus
from storian.corpus.utterance import get_total_hours
from storian.errors import StorianError, add_error_context

NAMED_PATH_PATTERN = re.compile(r"(\w[\w-]*)=(.+)", re.S)
CANDIDATE_BUDGET_HOURS = (10.0, 5.0, 2.0, 1.0, 0.5, 0.25)


@dataclass(frozen=True)
class LanguagePlan:
    name: str
    source_keys: dict[str, Any]
    corpus: Corpus
    hold_out: str
    training_hours: float

    @property
    def budgets(self) -> list[float]:
        """At most one budget of up to a third of the training hours, which shows the gain from more transcription."""
        return [hours for hours in CANDIDATE_BUDGET_HOURS if 3 * hours <= self.training_hours][:1]


def plan_languages(arguments: list[str], source_keys: dict[str, Any]) -> list[LanguagePlan]:
    paths_by_name = defaultdict(list)
    for argument in arguments:
        match = None if Path(argument).exists() else NAMED_PATH_PATTERN.fullmatch(argument)
        paths_by_name[match[1] if match else ""].append(match[2] if match else argument)
    groups = [(name, dict[str, Any](path=paths)) for name, paths in paths_by_name.items() if name]
    groups += _group_by_metadata(paths_by_name[""], source_keys) if "" in paths_by_name else []
    plans: dict[str, LanguagePlan] = {}
    for name, language_keys in groups:
        while name.lower() in plans:
            name += "-2"
        with add_error_context(name):
            plans[name.lower()] = _plan_language(name, language_keys | source_keys)
    return list(plans.values())


def _group_by_metadata(paths: list[str], source_keys: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (name, config keys) per language. An item in two languages is assigned to the one with more speech."""
    corpus = read_corpus(validate_config(SourceConfig, {"path": paths} | source_keys))
    seconds_by_code: dict[str, float] = defaultdict(float)
    for codes, duration in corpus.stats.seconds_by_language.items():
        for code in codes.split():
            seconds_by_code[code] += duration
    main_codes = {
        max(codes.split(), key=seconds_by_code.__getitem__) for codes in corpus.stats.seconds_by_language if codes
    }
    if len(main_codes) < 2:
        yield (main_codes.pop() if main_codes else _derive_language_name(paths[0])), {"path": paths}
        return
    items_by_path = {path: MetadataIndex(list_corpus_files([path]).metadata_files).items.values() for path in paths}
    codes_by_path = {path: {code for item in items for code in item.languages} for path, items in items_by_path.items()}
    for code in sorted(main_codes, key=lambda code: -seconds_by_code[code]):
        language_keys: dict[str, Any] = {
            "path": [path for path in paths if code in codes_by_path[path]],
            "item_language": code,
        }
        language_items = (
            item for path in language_keys["path"] for item in items_by_path[path] if code in item.languages
        )
        excluded_items = [
            item.name for item in language_items if max(sorted(item.languages), key=seconds_by_code.__getitem__) != code
        ]
        yield code, language_keys | ({"without_items": excluded_items} if excluded_items else {})
    if unlabeled_paths := [path for path in paths if not codes_by_path[path]]:
        yield _derive_language_name(unlabeled_paths[0]), {"path": unlabeled_paths}


def _derive_language_name(path: str) -> str:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", Path(path).expanduser().resolve().stem.lower()))
    return "-".join(words)[:40] or "language"


def _plan_language(name: str, language_keys: dict[str, Any]) -> LanguagePlan:
    corpus = read_corpus(SourceConfig(**language_keys))
    hold_out, split = resolve_hold_out(corpus, SplitConfig()), split_corpus(corpus, SplitConfig())
    trainable = [utterance for utterance in split.get_split("train") if utterance.duration <= MAX_TRAINING_SECONDS]
    if not trainable:
        raise StorianError(f"every training line is over {MAX_TRAINING_SECONDS:g} s. Cut them into sentences.")
    return LanguagePlan(name, language_keys, corpus, hold_out, get_total_hours(trainable))
