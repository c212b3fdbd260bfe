"""Time a small study through Snakemake, from recordings to tables, against a plain script on the baseline recipe."""

import csv
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmark_data import BenchmarkData
from harness import BENCHMARK_DIRECTORY, SNAKEMAKE_EXECUTABLE, BenchmarkRow, time_command

from storian.corpus.manifest import Corpus
from storian.metrics.evaluation import EvaluationResult
from storian.models.hub import resolve_model_directory
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord
from storian.utils.atomic_files import read_json, write_json

SPLIT = {"hold_out": "utterances", "train": 0.64, "validation": 0.06, "test": 0.3}
METHODS, EPOCHS, BATCH_SIZE = ["full", "lora"], 2, 8


def measure_row(data: BenchmarkData, utterances: int, threads: int) -> BenchmarkRow:
    language, model = data.main, str(resolve_model_directory(data.settings["model"]).absolute())
    training = data.settings["training"] | {"epochs": EPOCHS, "batch_size": BATCH_SIZE}
    settings = {
        "name": "small",
        "languages": {language.name: language.source.model_dump() | {"limit": utterances}},
        "split": SPLIT,
        "model": model,
        "training": training,
        "experiments": {"transfer": {"methods": METHODS}},
    }
    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory, paths = Path(directory_name), StudyPaths("small", Path(directory_name, "results"))
        write_json(temporary_directory / "study.json", settings)
        options = (
            "--snakefile",
            BENCHMARK_DIRECTORY.parent / "Snakefile",
            "--cores",
            threads,
            "--configfile",
            "study.json",
        )
        storian = time_command(SNAKEMAKE_EXECUTABLE, *options, directory=temporary_directory)
        # A job forked from the fork server is not a child of Snakemake, so its memory is read from its run record.
        peak_bytes = max(RunRecord.load(path).peak_memory_bytes or 0 for path in paths.list_run_record_paths())
        storian["peak_gb"] = max(storian["peak_gb"], round(peak_bytes / 1e9, 2))
        with paths.scores_path.open(encoding="utf-8-sig") as file:
            cers = {score["method"]: float(score["cer"]) for score in csv.DictReader(file)}

        # The script receives the split, so that both sides train and are evaluated on the same utterances.
        split_utterances = list(map(asdict, Corpus.load(paths.get_split_path(language.name)).utterances))
        baseline_settings = {
            "model": model,
            "methods": METHODS,
            "training": training,
            "normalization": language.source.model_dump(),
        }
        write_json(temporary_directory / "plain.json", baseline_settings | {"utterances": split_utterances})
        baseline = time_command(
            sys.executable,
            BENCHMARK_DIRECTORY / "baseline_study.py",
            "plain.json",
            "table.json",
            directory=temporary_directory,
        )
        baseline_results = read_json(temporary_directory / "table.json")
        for result in map(EvaluationResult.load, paths.work_directory.glob("scores/*/*.json")):
            references = sorted(utterance.reference for utterance in result.utterances)
            if references != baseline_results[result.method]["references"]:
                raise SystemExit(f"The two sides evaluated `{result.method}` on different utterances.")
        baseline_cers = {method: rates["cer"] for method, rates in baseline_results.items()}
    title = f"A study of {len(split_utterances)} {language.name} utterances"
    return BenchmarkRow(
        title,
        storian | {"cer": cers["full"], "cers": cers},
        baseline | {"cer": baseline_cers["full"], "cers": baseline_cers},
    )
