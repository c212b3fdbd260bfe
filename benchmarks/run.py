"""Time Storian against the usual Hugging Face recipe and faster-whisper, print a table, and write it as JSON.

python benchmarks/run.py [STUDY.yaml]   on that study's languages; by default the open corpora
python benchmarks/run.py --random       training alone, on a random whisper-small. It needs no network, no corpus,
                                        and no library but torch, transformers, peft and accelerate
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
sys.path.append(str(ROOT / "src"))  # where Storian is not installed

from harness import BenchmarkRow, format_table, run_in_subprocess  # noqa: E402

from storian.utils.logging import configure_logging, exit_on_user_error, logger  # noqa: E402

PARTS = ("training", "trainer", "longest", "larger", "study", "decoding", "recordings")
WHISPER_SMALL = {"width": 768, "layers": 12, "heads": 12, "inner": 3072, "vocab_size": 51865}


def parse_positive_int(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("study", nargs="?", type=Path, default=ROOT / "workflow" / "studies" / "open.yaml")
    add("--random", action="store_true")
    add("--only", nargs="+", choices=PARTS, default=PARTS)
    add("--main", help="the language for the larger model, the study and the recordings (default: the largest)")
    add("--model", default="openai/whisper-tiny")
    add("--larger", default="openai/whisper-small", help="trained for a tenth of the steps, at half the batch size")
    add("--steps", type=parse_positive_int, default=20, help="of training on the main language; each other gets half")
    add("--epochs", type=parse_positive_int, default=2, help="of the part `trainer`, which only --random has")
    add("--batch-size", type=parse_positive_int, default=16)
    add("--utterances", type=parse_positive_int, default=200, help="in the study, and at most in each test set")
    add("--minutes", type=parse_positive_int, default=60, help="of recordings")
    add("--precision", choices=("auto", "fp32", "bf16", "fp16"), default="auto", help="of training, on both sides")
    add("--threads", type=parse_positive_int)
    add("--json", type=Path, default=Path("results", "benchmark.json"))
    return parser.parse_args()


def measure_on_random_weights(options: argparse.Namespace) -> Iterator[BenchmarkRow]:
    import trainer
    import training
    from random_whisper import save_random_whisper

    with tempfile.TemporaryDirectory() as temporary_directory:
        model = run_in_subprocess(partial(save_random_whisper, Path(temporary_directory), **WHISPER_SMALL))
        title, steps, batch_size = "a random whisper-small", options.steps, options.batch_size
        if "training" in options.only:
            pairs = training.generate_random_examples(2 * steps * batch_size)
            yield from training.measure_rows(title, model, pairs, steps, batch_size, options.precision)
        if "trainer" in options.only:
            yield from trainer.measure_rows(title, model, steps, options.epochs, batch_size, options.precision)


def measure_on_speech(options: argparse.Namespace) -> Iterator[BenchmarkRow]:
    import decoding
    import study
    import training
    from benchmark_data import BenchmarkData
    from training_benchmark import LabeledWaveforms

    from storian.models.hub import resolve_model_directory

    data = BenchmarkData(options.study, options.main, options.model, options.precision)
    main, steps, batch_size = data.main, options.steps, options.batch_size

    def measure_training(
        model: str, description: str, pairs: LabeledWaveforms, steps: int, batch_size: int
    ) -> Iterator[BenchmarkRow]:
        title, directory = f"{Path(model).name} on {description}", resolve_model_directory(model).absolute()
        return training.measure_rows(title, directory, pairs, steps, batch_size, options.precision)

    if "training" in options.only:
        for name, language in data.languages.items():
            language_steps = steps if language is main else -(-steps // 2)
            yield from measure_training(
                options.model,
                name,
                language.load_examples("test", (steps + 5) * batch_size),
                language_steps,
                batch_size,
            )
    if "longest" in options.only:
        yield from measure_training(
            options.model, "the longest turns", data.load_longest_examples(batch_size), -(-steps // 4), batch_size
        )
    if "larger" in options.only:
        yield from measure_training(
            options.larger,
            main.name,
            main.load_examples("test", (steps + 5) * batch_size),
            -(-steps // 10),
            -(-batch_size // 2),
        )
    if "study" in options.only:
        yield study.measure_row(data, options.utterances, options.threads)
    for language in data.languages.values():
        if "decoding" in options.only or ("recordings" in options.only and language is main):
            with tempfile.TemporaryDirectory() as temporary_directory:
                runs = data.train_runs(language)
                baseline = decoding.tune_baseline(runs["full"], language, options.threads, Path(temporary_directory))
                if "decoding" in options.only:
                    yield from decoding.measure_test_set_rows(runs, language, baseline, options.utterances)
                if "recordings" in options.only and language is main:
                    yield from decoding.measure_recording_rows(
                        runs, language, baseline, 60 * options.minutes, Path(temporary_directory)
                    )


def main() -> None:
    options = parse_arguments()
    import torch

    from storian.models.device import get_device, get_device_name, resolve_precision

    options.threads = options.threads or torch.get_num_threads()
    options.precision = resolve_precision(options.precision, get_device())
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    torch.set_num_threads(options.threads)
    environment = {"device": get_device_name(get_device()), "threads": options.threads, "precision": options.precision}
    environment["versions"] = {name: version(name) for name in ("torch", "transformers", "peft", "accelerate")}
    options.json.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    for row in (measure_on_random_weights if options.random else measure_on_speech)(options):
        rows.append(row)
        logger.info("%s: %.1f times as fast", row.job, row.speedup)
        row_records = [asdict(completed_row) | {"speedup": completed_row.speedup} for completed_row in rows]
        options.json.write_text(json.dumps(environment | {"rows": row_records}, indent=1) + "\n", "utf-8")
    print(f"{environment['device']}, {options.precision}\n\n{format_table(rows)}\n\nWrote {options.json}")


if __name__ == "__main__":
    with configure_logging(), exit_on_user_error():
        main()
