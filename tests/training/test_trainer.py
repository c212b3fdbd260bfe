import numpy as np
import pytest
import torch
from transformers import get_cosine_schedule_with_warmup

from storian.errors import StorianError
from storian.training.data_loader import TrainingDataLoader
from storian.training.lr_schedule import LearningRateSchedule
from storian.training.method import Method
from storian.training.trainer import train_model
from tests.support.samples import make_utterance
from tests.support.training import EXAMPLE_BATCH, FakeAudioTable, clone_weights, create_train_step

CONVOLUTION_NAME = "model.encoder.conv1.weight"


def train_with_scripted_cers(model_directory, cers, method=None, **settings):
    """Train for two steps per epoch. Return the final state, the weights at each validation, and the final weights."""
    train_step = create_train_step(
        model_directory, method or Method({}), epochs=len(cers), batch_size=2, patience=2, **settings
    )
    utterances = [make_utterance(f"u{index}", "ta") for index in range(4)]
    data_loader = TrainingDataLoader(utterances, FakeAudioTable(), "mi", train_step.config, seed=0)
    weights_by_epoch = []

    def validate():
        weights_by_epoch.append(clone_weights(train_step.recognizer))
        return {"cer": cers[len(weights_by_epoch) - 1]}

    state = train_model("test", train_step, data_loader, validate)
    return state, weights_by_epoch, clone_weights(train_step.recognizer)


def test_schedule_equals_transformers_schedule_without_its_zero_rate_step():
    stock_multiplier = get_cosine_schedule_with_warmup(torch.optim.SGD([torch.zeros(1)], lr=1), 10, 100).lr_lambdas[0]
    schedule = LearningRateSchedule.from_warmup(0.1, 100)
    assert schedule == LearningRateSchedule.from_warmup(10, 100)
    expected = [stock_multiplier(step + (step < 10)) for step in range(100)]
    assert [schedule.get_multiplier(step) for step in range(100)] == pytest.approx(expected)


@pytest.mark.parametrize(("warmup", "epoch_count", "best_epoch"), [(0, 4, 2), (8, 7, 5), (500, 8, 8)])
def test_early_stopping_starts_after_warmup_and_restores_best_epoch(random_whisper, warmup, epoch_count, best_epoch):
    cers = [50, 40, 45, 40, 30, 35, 36, 20]
    state, weights_by_epoch, final_weights = train_with_scripted_cers(random_whisper, cers, warmup=warmup)
    assert (len(state.curves), state.best_epoch) == (epoch_count, best_epoch)
    assert all(torch.equal(weight, weights_by_epoch[best_epoch - 1][name]) for name, weight in final_weights.items())


def test_trainer_calls_the_mix_and_penalty_hooks(random_whisper):
    class L2Penalty(Method):
        mix_call_count = 0

        def mix(self, batch, random):
            self.mix_call_count += 1
            return [*batch, EXAMPLE_BATCH[0]]

        def penalty(self, recognizer):
            return 1e3 * recognizer.weights()[CONVOLUTION_NAME].square().sum()

    method = L2Penalty({})
    *_, baseline_weights = train_with_scripted_cers(random_whisper, [2, 1])
    *_, penalized_weights = train_with_scripted_cers(random_whisper, [2, 1], method)
    assert method.mix_call_count == 4
    assert penalized_weights[CONVOLUTION_NAME].norm() < 0.95 * baseline_weights[CONVOLUTION_NAME].norm()


def test_nan_loss_stops_training(random_whisper):
    train_step = create_train_step(random_whisper, Method({}), noise=0)
    audio_table = FakeAudioTable(np.full(1600, np.nan, np.float32))
    data_loader = TrainingDataLoader([make_utterance("u")], audio_table, "mi", train_step.config, seed=0)
    with pytest.raises(StorianError, match="loss became nan"):
        train_model("test", train_step, data_loader, validate=dict)
