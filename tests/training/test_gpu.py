"""The training step on a GPU. Tests without the `needs_cuda` mark check on the CPU what can be checked there."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from storian.methods.dora import Dora
from storian.training.augmentation import apply_spec_augment
from storian.training.method import Method
from storian.training.train_step import INITIAL_LOSS_SCALE
from tests.support.batches import BATCHES, generate_batch
from tests.support.training import EXAMPLE_BATCH, clone_weights, create_lora, create_train_step

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
METHODS = {
    "full": Method({}),
    "lora": create_lora(rank=2),
    "lora-decoder": create_lora(rank=2, part="decoder"),
    "dora": Dora(create_lora(rank=2).options),
}
for_each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def get_gradients(train_step):
    return {name: weight.grad.clone() for name, weight in train_step.parameters.items()}


def compute_relative_error(actual, expected):
    actual, expected = (torch.cat([tensor.flatten() for tensor in named.values()]) for named in (actual, expected))
    return ((actual - expected).norm() / expected.norm()).item()


@pytest.mark.slow
@pytest.mark.usefixtures("enable_cuda_graphs")
@pytest.mark.parametrize(
    ("method", "precision", "micro_batches"),
    [
        *((method, "fp32", micro_batches) for method in METHODS for micro_batches in (False, True)),
        ("full", "bf16", True),
        ("lora", "bf16", False),
        ("dora", "fp16", True),
    ],
)
def test_graphs_give_the_eager_loss_and_gradients(random_whisper, method, precision, micro_batches):
    method, tolerance = METHODS[method], {"fp32": 1e-3, "bf16": 0.1, "fp16": 0.02}[precision]
    graphed, eager = (create_train_step(random_whisper, method, alphabet="ɯ", precision=precision) for _ in range(2))
    eager.use_graphs = False
    if micro_batches:
        graphed.memory_budget_bytes = 2 * max(map(graphed.recognizer.estimate_training_bytes, BATCHES[0]))
    for batch in BATCHES:
        eager.load_parameters(graphed.parameters)
        eager.scaler.load_state_dict(graphed.scaler.state_dict())
        assert graphed.compute_gradients(batch).item() == pytest.approx(
            eager.compute_gradients(batch).item(), rel=tolerance / 10
        )
        actual, expected = get_gradients(graphed), get_gradients(eager)
        assert compute_relative_error(actual, expected) < tolerance
        if precision == "fp32":
            torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-2)
        graphed.apply_gradients(1)
        eager.apply_gradients(1)
    assert len(graphed.recognizer._graphed_forward.graphs) > 1 and eager.recognizer._graphed_forward is None


@for_each_method
def test_eager_step_reads_no_value_from_the_device(random_whisper, monkeypatch, method):
    """The meta device holds no values, so reading one fails."""
    monkeypatch.setattr("storian.models.factory.get_device", lambda: torch.device("meta"))
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr(torch.amp, "GradScaler", lambda *_, **__: SimpleNamespace(scale=lambda loss: loss))
    train_step, rng = create_train_step(random_whisper, method), np.random.default_rng(0)
    train_step.recognizer.augment_features = lambda features: apply_spec_augment(features, 1, rng)
    train_step.compute_gradients(EXAMPLE_BATCH)
    assert all(weight.grad.is_meta for name, weight in train_step.parameters.items() if name.startswith("model."))


@needs_cuda
@for_each_method
@pytest.mark.parametrize("use_graphs", ["0", "1"], ids=["eager", "graphs"])
def test_step_does_not_synchronize_with_the_host(random_whisper, monkeypatch, method, use_graphs):
    monkeypatch.setenv("STORIAN_CUDA_GRAPHS", use_graphs)
    train_step = create_train_step(random_whisper, method, precision="auto")
    train_step.run_step(BATCHES[0], 1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = train_step.run_step(BATCHES[2], 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@needs_cuda
@pytest.mark.usefixtures("enable_cuda_graphs")
def test_training_splits_a_batch_that_exceeds_gpu_memory(random_whisper):
    limited, unlimited = (create_train_step(random_whisper, Method({})) for _ in range(2))
    batch = generate_batch(0, 200, 30)
    torch.cuda.empty_cache()
    baseline_bytes, initial_budget = torch.cuda.memory_reserved(), limited.memory_budget_bytes
    torch.cuda.set_per_process_memory_fraction((baseline_bytes + 5e8) / torch.cuda.mem_get_info()[1])
    try:
        loss = limited.compute_gradients(batch).item()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert limited.memory_budget_bytes < initial_budget and limited.use_graphs
    assert loss == pytest.approx(unlimited.compute_gradients(batch).item(), rel=1e-4)
    assert compute_relative_error(get_gradients(limited), get_gradients(unlimited)) < 1e-3


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_follows_the_fp32_loss_curve(random_whisper, precision):
    half, full = (create_train_step(random_whisper, Method({}), precision=name) for name in (precision, "fp32"))
    half_losses, full_losses = (
        [train_step.run_step(EXAMPLE_BATCH, 1).item() for _ in range(5)] for train_step in (half, full)
    )
    assert half_losses != full_losses
    assert half_losses == pytest.approx(full_losses, rel=0.05)


def test_fp16_overflow_skips_the_step_and_the_reduced_scale_is_checkpointed(random_whisper):
    train_step, resumed = (create_train_step(random_whisper, Method({}), precision="fp16") for _ in range(2))
    initial_weights = clone_weights(train_step.recognizer)
    train_step.compute_gradients(EXAMPLE_BATCH)
    next(iter(train_step.parameters.values())).grad.fill_(torch.inf)
    train_step.apply_gradients(1)
    torch.testing.assert_close(clone_weights(train_step.recognizer), initial_weights, atol=0, rtol=0)
    resumed.load_state_dict(train_step.state_dict())
    assert resumed.scaler.get_scale() == INITIAL_LOSS_SCALE / 2
