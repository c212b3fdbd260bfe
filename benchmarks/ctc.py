"""Time `hubert` against transformers' plain CTC training of the same layers, on the same clips, threads and precision.

python benchmarks/ctc.py CORPUS --model facebook/wav2vec2-base-960h
"""

import argparse
import contextlib
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from harness import BenchmarkRow, Measurement, format_table, run_in_subprocess, use_job_environment
from training_benchmark import TrainingBenchmark
from transformers import AutoConfig, AutoFeatureExtractor, AutoModelForCTC, Trainer, TrainingArguments

from storian.audio.constants import SAMPLE_RATE
from storian.audio.table import AudioTable
from storian.config.method_registry import METHODS
from storian.config.sections import SourceConfig, TrainingConfig
from storian.corpus.audio_cache import decode_corpus_audio
from storian.corpus.loader import read_corpus
from storian.corpus.subsets import filter_trainable, select_within_budget
from storian.methods.top_layers import METHOD
from storian.models.alphabet import BLANK_ID, Alphabet
from storian.models.ctc.encoder import CONFIG_OVERRIDES
from storian.models.ctc.frame_rate import FrameGeometry
from storian.models.device import get_device, resolve_precision
from storian.models.factory import load_recognizer
from storian.models.hub import resolve_model_directory
from storian.store.paths import STORE_DIRECTORY
from storian.utils.logging import configure_logging, exit_on_user_error

HUBERT = METHODS["hubert"]


def collect_alphabet(benchmark: TrainingBenchmark) -> str:
    return "".join(sorted({character for _, text in benchmark.pairs for character in text}))


def run_storian(benchmark: TrainingBenchmark) -> Measurement:
    precision = benchmark.settings.precision
    recognizer = load_recognizer(
        benchmark.model, family="encoder", precision=precision, alphabet=collect_alphabet(benchmark)
    )
    train_step, data_loader = benchmark.prepare_training(recognizer, METHOD(HUBERT.options_schema().model_dump()))
    with tempfile.TemporaryDirectory() as temporary_directory:
        recognizer.enable_feature_cache(Path(temporary_directory))
        return benchmark.time_storian(train_step, data_loader)


def run_baseline(benchmark: TrainingBenchmark) -> Measurement:
    alphabet = Alphabet(collect_alphabet(benchmark))
    config = AutoConfig.from_pretrained(benchmark.model)
    config.update(
        CONFIG_OVERRIDES | {"vocab_size": len(alphabet), "pad_token_id": BLANK_ID, "ctc_loss_reduction": "mean"}
    )
    model = AutoModelForCTC.from_pretrained(benchmark.model, config=config, ignore_mismatched_sizes=True)
    model.freeze_feature_encoder()
    model.requires_grad_(False)
    for module in (model.base_model.encoder.layers[-HUBERT.options_schema().layers :], model.lm_head):
        module.requires_grad_(True)
    extractor = AutoFeatureExtractor.from_pretrained(benchmark.model)
    rows = [
        {"input_values": extractor(clip, sampling_rate=SAMPLE_RATE).input_values[0], "labels": alphabet.encode(text)}
        for clip, text in benchmark.pairs
    ]

    def collate_batch(rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        inputs = extractor.pad([{"input_values": row["input_values"]} for row in rows], return_tensors="pt")
        labels = [torch.tensor(row["labels"]) for row in rows]
        return {**inputs, "labels": torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)}

    with tempfile.TemporaryDirectory() as temporary_directory:
        # Hugging Face's guide groups clips by length too.
        options = TrainingArguments(
            temporary_directory, train_sampling_strategy="group_by_length", **benchmark.get_trainer_arguments()
        )
        trainer = Trainer(model, options, data_collator=collate_batch, train_dataset=rows, processing_class=extractor)
        return benchmark.time_trainer(trainer)


def prepare_benchmark(options: argparse.Namespace) -> TrainingBenchmark:
    model = resolve_model_directory(options.model).absolute()
    corpus = read_corpus(SourceConfig(path=options.corpus, tier=options.tier))
    with tempfile.TemporaryDirectory() as temporary_directory, contextlib.chdir(temporary_directory):
        corpus = decode_corpus_audio(corpus)
        table = AudioTable(STORE_DIRECTORY / corpus.audio_key)
        usable, _ = filter_trainable(corpus.utterances, FrameGeometry.from_model_directory(model).get_rejection_reason)
        selected = select_within_budget(usable, None)[: options.clips]
        pairs = [(table.read_waveform(utterance.id), utterance.text) for utterance in selected]
    precision = resolve_precision(options.precision, get_device())
    settings = TrainingConfig(**HUBERT.training_overrides, epochs=options.epochs, precision=precision)
    return TrainingBenchmark(model, "hubert", SimpleNamespace(**settings.model_dump()), pairs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--tier")
    parser.add_argument("--model", default=HUBERT.model)
    parser.add_argument("--precision", choices=("auto", "fp32", "bf16"), default="auto")
    parser.add_argument("--clips", type=int, default=100)
    parser.add_argument("--epochs", type=int, default=10)
    with configure_logging(), exit_on_user_error():
        benchmark = prepare_benchmark(parser.parse_args())
    with use_job_environment():
        storian = run_in_subprocess(run_storian, benchmark)
    print(
        format_table(
            [
                BenchmarkRow(
                    f"Train `hubert` in {benchmark.settings.precision}",
                    storian,
                    run_in_subprocess(run_baseline, benchmark),
                )
            ]
        )
    )
