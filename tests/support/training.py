"""Small models, batches and audio for the tests of training."""

import torch
from transformers import WhisperFeatureExtractor

from storian.config.method_registry import LoraOptions
from storian.config.sections import TrainingConfig
from storian.methods.lora import Lora
from storian.models.factory import load_recognizer
from storian.models.recognizer import Example
from storian.training.train_step import TrainStep
from tests.support.samples import generate_noise

EXAMPLE_BATCH = [
    Example(generate_noise(0.4 + index / 3, index), text, "mi")
    for index, text in enumerate(["ɯa:", "aɯ ta ta ta", "tɯ"])
]


class FakeAudioTable:
    """Returns the same waveform and the same following gap for every utterance."""

    def __init__(self, waveform=None, gap=None):
        self._waveform = generate_noise(1) if waveform is None else waveform
        self._gap = generate_noise(0.5, seed=1, level=0.003) if gap is None else gap

    def read_waveform(self, utterance_id):
        return self._waveform

    def read_following_pause(self, utterance_id):
        return self._gap


def create_lora(**options):
    return Lora(LoraOptions(**options).model_dump())


def create_train_step(model_directory, method, alphabet="", **settings):
    """Load a Whisper model on the short window and prepare it with `method`. `settings` are training settings."""
    config = TrainingConfig(**{"learning_rate": 1e-2, "precision": "fp32"} | settings)
    recognizer = load_recognizer(model_directory, window="short", precision=config.precision, alphabet=alphabet)
    recognizer.initialize_output_vocabulary([example.text for example in EXAMPLE_BATCH], "mi", 3)
    torch.manual_seed(0)
    method.prepare(recognizer, None)
    return TrainStep(recognizer, method, config)


def clone_weights(recognizer):
    return {name: weight.detach().clone() for name, weight in recognizer.weights().items()}


def run_stock_model(model, recognizer, example):
    """Return the output of a stock transformers `model` for `example`, labelled by the tokenizer of `recognizer`."""
    features = WhisperFeatureExtractor()(example.samples, sampling_rate=16000, return_tensors="pt").input_features
    labels = torch.tensor([recognizer.tokenizer.build_label(example.text, example.tag)[1:]])
    return model(input_features=features, labels=labels)
