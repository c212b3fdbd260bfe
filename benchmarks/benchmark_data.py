"""A study's corpora, split by recording, and short training runs on them. Nothing here is timed."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import STORIAN_EXECUTABLE
from training_benchmark import LabeledWaveforms

from storian.audio.constants import MAX_TRAINING_SECONDS
from storian.audio.table import AudioTable
from storian.config.sections import SourceConfig, select_fields
from storian.config.yaml_loader import read_config_file
from storian.corpus.manifest import Corpus
from storian.corpus.utterance import SPLITS, Utterance, get_total_hours
from storian.metrics.error_rates import compute_error_rate, count_errors
from storian.store.paths import StudyPaths
from storian.study.plan import Plan
from storian.text.normalization import normalize_text
from storian.utils.atomic_files import write_json
from storian.utils.hashing import hash_sort_key

PATHS = StudyPaths("benchmark")
SPLIT = {"hold_out": "recordings", "train": 0.55, "validation": 0.1, "test": 0.35}
TRAINING_HOURS = (0.5, 0.25)  # for the main language, and for each other


@dataclass(frozen=True)
class BenchmarkLanguage:
    name: str
    source: SourceConfig
    corpus: Corpus

    def get_utterances(self, split: str) -> list[Utterance]:
        """Return the trainable utterances of `split` in a deterministic shuffle."""
        trainable = [
            utterance for utterance in self.corpus.get_split(split) if utterance.duration <= MAX_TRAINING_SECONDS
        ]
        return sorted(trainable, key=lambda utterance: hash_sort_key("benchmark", utterance.id))

    def load_examples(self, split: str, max_count: int) -> LabeledWaveforms:
        table = AudioTable(PATHS.get_audio_directory(self.name))
        return [
            (table.read_waveform(utterance.id), utterance.text) for utterance in self.get_utterances(split)[:max_count]
        ]

    def compute_cer(self, references: list[str], hypotheses: list[str]) -> float:
        pairs = zip(references, hypotheses, strict=True)
        return compute_error_rate(
            [count_errors(reference, normalize_text(hypothesis, self.source)) for reference, hypothesis in pairs], "cer"
        )


class BenchmarkData:
    def __init__(self, study: Path, main: str | None, model: str, precision: str) -> None:
        sources = {
            name: SourceConfig(**select_fields(SourceConfig, language))
            for name, language in Plan.load([], _read_languages(study)).config.languages.items()
        }
        for source in sources.values():
            source.path, source.audio = (
                [_resolve_path(path) for path in paths] for paths in (source.path, source.audio)
            )
        self.settings = {
            "name": PATHS.study_name,
            "languages": {name: source.model_dump() for name, source in sources.items()},
            "split": SPLIT,
            "model": model,
            "training": {"epochs": 3, "batch_size": 8, "precision": precision},
        }
        _build_targets(self.settings | {"experiments": {"transfer": {}}}, list(map(PATHS.get_split_path, sources)))
        self.languages = {
            name: BenchmarkLanguage(name, source, Corpus.load(PATHS.get_split_path(name)))
            for name, source in sources.items()
        }
        if main and main not in sources:
            raise SystemExit(f"--main: the study has no language '{main}'. Name one of {', '.join(sources)}.")
        largest = max(sources, key=lambda name: get_total_hours(self.languages[name].corpus.utterances))
        self.main = self.languages[main or largest]

    def load_longest_examples(self, count: int) -> LabeledWaveforms:
        """Return the longest utterances of any split and language: the worst case for the short window."""
        candidates = [
            (utterance, name)
            for name, language in self.languages.items()
            for split in SPLITS
            for utterance in language.get_utterances(split)
        ]
        selected = sorted(candidates, key=lambda candidate: -candidate[0].duration)[:count]
        return [
            (AudioTable(PATHS.get_audio_directory(name)).read_waveform(utterance.id), utterance.text)
            for utterance, name in selected
        ]

    def train_runs(self, language: BenchmarkLanguage) -> dict[str, Path]:
        """Return each method's run directory."""
        methods, hours = (
            (["full", "recommended"], TRAINING_HOURS[0]) if language is self.main else (["full"], TRAINING_HOURS[1])
        )
        budget = hours if hours < get_total_hours(language.get_utterances("train")) else "all"
        settings = self.settings | {"experiments": {"transfer": {"methods": methods, "hours": {language.name: budget}}}}
        runs = {
            run.recipe.name: PATHS.get_run_record_path(name)
            for name, run in Plan.load([], settings).training_runs.items()
        }
        _build_targets(settings, list(runs.values()))
        return {method: runs[method].parent.absolute() for method in methods}


def _read_languages(study: Path) -> dict[str, Any]:
    return {
        "name": PATHS.study_name,
        "languages": read_config_file(study).get("languages"),
        "experiments": {"transfer": {}},
    }


def _resolve_path(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _build_targets(settings: dict[str, Any], targets: list[Path]) -> None:
    write_json(config := PATHS.study_directory / "study.json", settings)
    process = subprocess.run([STORIAN_EXECUTABLE, "run", config, *targets], capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(process.stderr[-3000:])
