"""The modifiers that reduce forgetting: replay, EWC, distillation and weight averaging."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import WhisperForConditionalGeneration

from storian.audio.constants import convert_waveform_to_pcm
from storian.audio.table import create_audio_table
from storian.corpus.pseudo_label_manifest import PseudoLabelManifest
from storian.methods.composite import CompositeMethod
from storian.methods.replay_buffer import ReplayBuffer
from storian.models.factory import load_recognizer
from storian.models.recognizer import Example
from storian.training.data_loader import TrainingDataLoader
from storian.training.method import TrainingContext
from storian.training.train_step import TrainStep
from tests.support.configs import build_study_config
from tests.support.samples import generate_noise, make_utterance
from tests.support.training import EXAMPLE_BATCH, FakeAudioTable, clone_weights, run_stock_model

PREVIOUS_EXAMPLE = Example(generate_noise(1), "ke so", "mi")  # the only utterance of the previous language
TRAINING_SETTINGS = {"learning_rate": 1e-2, "precision": "fp32", "batch_size": 8, "noise": 0, "time_shift": 0}


def create_context(method_name, pseudo_label_directory=None, **options):
    config = build_study_config(training=TRAINING_SETTINGS, methods={"custom": {"base": method_name} | options})
    recipe, audio_table = config.get_recipe("custom"), FakeAudioTable(PREVIOUS_EXAMPLE.samples)
    data_loader, previous_data_loader = (
        TrainingDataLoader([make_utterance("u", text)], audio_table, "mi", recipe.training, seed=0)
        for text in ("ta", PREVIOUS_EXAMPLE.text)
    )
    task = SimpleNamespace(
        recipe=recipe, seed=0, pseudo_label_directory=pseudo_label_directory, compute_pseudo_label_key=lambda: "key"
    )
    return TrainingContext(task, data_loader, [previous_data_loader])


def prepare_train_step(model_directory, context, parent_directory=None, window="short"):
    recognizer = load_recognizer(model_directory, parent_directory, window=window, precision="fp32")
    method = CompositeMethod(context.task.recipe)
    torch.manual_seed(0)
    method.prepare(recognizer, context)
    return TrainStep(recognizer, method, context.task.recipe.training)


def run_steps(train_step, batch, step_count):
    for step in range(step_count):
        train_step.run_step(train_step.method.mix(batch, np.random.default_rng(step)), 1 - step / step_count)


@pytest.fixture(scope="module")
def measure_forgetting(random_whisper, tmp_path_factory):
    """Return a function that gives the loss on the previous language after training on a new one."""
    parent_directory = tmp_path_factory.mktemp("parent")
    parent_step = prepare_train_step(random_whisper, create_context("full"))
    run_steps(parent_step, [PREVIOUS_EXAMPLE], 60)
    parent_step.recognizer.save(parent_directory)

    def compute_previous_loss(method_name, **options):
        train_step = prepare_train_step(random_whisper, create_context(method_name, **options), parent_directory)
        run_steps(train_step, EXAMPLE_BATCH[:1], 25)
        train_step.method.finish(train_step.recognizer, None)
        return train_step.recognizer.loss([PREVIOUS_EXAMPLE]).item()

    return compute_previous_loss


@pytest.mark.parametrize(
    ("method_name", "options"), [("replay", {}), ("distill", {"imitation": 3}), ("average", {"amount": 0.6})]
)
def test_modifier_forgets_less_than_full_fine_tuning(measure_forgetting, method_name, options):
    assert measure_forgetting(method_name, **options) < 0.7 * measure_forgetting("full")


def test_replay_appends_its_share_of_the_batch_size(random_whisper):
    method = prepare_train_step(random_whisper, create_context("replay", share=0.5)).method
    texts = [example.text for example in method.mix(EXAMPLE_BATCH, np.random.default_rng(0))]
    assert texts == [example.text for example in EXAMPLE_BATCH] + [PREVIOUS_EXAMPLE.text] * 4


def test_replay_buffer_alternates_between_previous_languages_and_pseudo_labels(tmp_path):
    samples = convert_waveform_to_pcm(generate_noise(0.5))
    with create_audio_table(tmp_path) as audio_table:
        audio_table.write_row("0", samples)
    PseudoLabelManifest([make_utterance("0", "Bonjour.")], {"0": "fr"}, {"looped": 2}).save(tmp_path)
    context = create_context("replay", pseudo_label_directory=tmp_path)
    examples = ReplayBuffer(context).sample_examples(6, np.random.default_rng(0))
    assert Counter((example.text, example.tag, example.is_pseudo_labeled) for example in examples) == {
        ("Bonjour.", "fr", True): 3,
        (PREVIOUS_EXAMPLE.text, "mi", False): 3,
    }
    assert all(example.replayed for example in examples)
    assert all(np.array_equal(example.samples * 32768, samples) for example in examples if example.is_pseudo_labeled)
    assert context.notes == {"replay_audio": {"key": "key", "clips_by_tag": {"fr": 1}, "left_out": {"looped": 2}}}


def test_averaging_selects_the_largest_amount_within_the_cer_tolerance(random_whisper):
    train_step = prepare_train_step(random_whisper, context := create_context("average"))
    initial_weights = clone_weights(train_step.recognizer)
    run_steps(train_step, EXAMPLE_BATCH, 2)
    trained_weights, cers = clone_weights(train_step.recognizer), iter([10, 9, 11, 10.4, 10.6, 12, 1])
    assert train_step.method.finish(train_step.recognizer, lambda: {"cer": next(cers)})
    assert context.notes["average"]["amount"] == 0.3
    for name, weight in clone_weights(train_step.recognizer).items():
        torch.testing.assert_close(weight, 0.7 * trained_weights[name] + 0.3 * initial_weights[name])


def train_on_padded_window(model_directory, run_directory, context):
    """Return the train step after two updates, and the initial and trained weights as stock transformers models."""
    train_step = prepare_train_step(model_directory, context, window="padded")
    run_steps(train_step, EXAMPLE_BATCH[:1], 2)
    train_step.recognizer.save(run_directory)
    return train_step, *map(WhisperForConditionalGeneration.from_pretrained, (model_directory, run_directory))


def test_ewc_penalty_is_the_fisher_weighted_squared_distance(random_whisper, tmp_path, monkeypatch):
    monkeypatch.setattr("storian.methods.ewc.FISHER_EXAMPLE_COUNT", 2)  # every sample is PREVIOUS_EXAMPLE
    context = create_context("ewc", stiffness=3)
    train_step, initial_model, trained_model = train_on_padded_window(random_whisper, tmp_path, context)
    run_stock_model(initial_model, train_step.recognizer, PREVIOUS_EXAMPLE).loss.backward()
    pairs = zip(initial_model.parameters(), trained_model.parameters(), strict=True)
    terms = [(initial.grad.square(), trained - initial) for initial, trained in pairs if initial.grad is not None]
    fisher_total = sum(fisher.sum() for fisher, _ in terms)
    expected = 3 / 2 * sum((fisher * change.square()).sum() for fisher, change in terms) / fisher_total
    assert train_step.method.penalty(train_step.recognizer).item() == pytest.approx(expected.item(), rel=1e-3)


def test_distillation_adds_the_kl_divergence_from_the_initial_model(random_whisper, tmp_path):
    train_step, *models = train_on_padded_window(random_whisper, tmp_path, create_context("distill", imitation=2))
    recognizer, example = train_step.recognizer, EXAMPLE_BATCH[0]
    teacher_output, student_output = (run_stock_model(model, recognizer, example) for model in models)
    teacher_logprobs, student_logprobs = teacher_output.logits.log_softmax(-1), student_output.logits.log_softmax(-1)
    kl_divergence = (teacher_logprobs.exp() * (teacher_logprobs - student_logprobs)).sum()
    expected = student_output.loss * recognizer.count_targets(example) + 2 * kl_divergence
    assert recognizer.loss([example]).item() == pytest.approx(expected.item(), rel=1e-4)
