import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch import nn
from torch.nn.functional import linear

from storian.methods.dora import Dora
from storian.models.whisper import inference_weights
from storian.training.method import Method
from tests.support.training import EXAMPLE_BATCH, clone_weights, create_lora, create_train_step

for_each_method = pytest.mark.parametrize(
    "method", [Method({}), create_lora(rank=2), Dora(create_lora(rank=2).options)], ids=["full", "lora", "dora"]
)
CLIPS = [example.samples for example in EXAMPLE_BATCH]


@torch.no_grad()
def compute_logits(recognizer):
    with recognizer.use_autocast():
        return recognizer.decoder.compute_logits(recognizer.forward(EXAMPLE_BATCH).decoder_states).float()


@for_each_method
@pytest.mark.parametrize("allow_prepacking", [True, False])
def test_inference_weights_give_the_same_logits(random_whisper, monkeypatch, method, allow_prepacking):
    if not allow_prepacking:
        monkeypatch.setattr(inference_weights, "_supports_prepacking", lambda dtype: False)
    train_step = create_train_step(random_whisper, method, alphabet="ɯ")
    initial_logits = compute_logits(train_step.recognizer)
    for _ in range(3):
        train_step.run_step(EXAMPLE_BATCH, 1)
    expected_logits = compute_logits(train_step.recognizer)
    assert (expected_logits - initial_logits).abs().max() > 0.1
    with train_step.recognizer.use_inference_weights():
        torch.testing.assert_close(compute_logits(train_step.recognizer), expected_logits, atol=1e-4, rtol=1e-4)


@for_each_method
def test_transcribe_between_steps_does_not_modify_weights(random_whisper, method):
    reference, interleaved = (create_train_step(random_whisper, method) for _ in range(2))
    for _ in range(3):
        reference.run_step(EXAMPLE_BATCH, 1)
        interleaved.recognizer.transcribe(CLIPS, "mi")
        interleaved.run_step(EXAMPLE_BATCH, 1)
    torch.testing.assert_close(clone_weights(interleaved.recognizer), clone_weights(reference.recognizer))


@for_each_method
def test_transcribe_uses_updated_weights(random_whisper, method):
    reference, interleaved = (create_train_step(random_whisper, method) for _ in range(2))
    initial_hypotheses = interleaved.recognizer.transcribe(CLIPS, "mi")
    reference.run_step(EXAMPLE_BATCH, 1)
    interleaved.run_step(EXAMPLE_BATCH, 1)
    hypotheses = interleaved.recognizer.transcribe(CLIPS, "mi")
    assert hypotheses != initial_hypotheses
    assert hypotheses == reference.recognizer.transcribe(CLIPS, "mi")


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
@pytest.mark.parametrize("has_bias", [True, False])
def test_onednn_linear_matches_torch_linear(dtype, tolerance, has_bias):
    """The contract with torch's private oneDNN operators."""
    if not inference_weights._supports_prepacking(dtype):
        pytest.skip(f"this CPU has no oneDNN kernels for {dtype}")
    torch.manual_seed(0)
    weight, bias, states = torch.randn(7, 16).to(dtype), torch.randn(7).to(dtype), torch.randn(2, 3, 16)
    bias = bias if has_bias else None
    outputs = inference_weights.build_onednn_linear(weight, bias)(states)
    torch.testing.assert_close(outputs, linear(states.to(dtype), weight, bias), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("use_dora", [False, True])
@torch.no_grad()
def test_merge_adapter_returns_an_equivalent_copy(use_dora):
    """The contract with the internals of peft's layers."""
    torch.manual_seed(0)
    network, states = nn.Sequential(nn.Linear(8, 6)), torch.randn(3, 8)
    base_outputs, base_weight = network(states), network[0].weight.clone()
    get_peft_model(network, LoraConfig(r=2, target_modules=["0"], init_lora_weights=False, use_dora=use_dora))
    expected_outputs = network(states)
    assert not torch.allclose(expected_outputs, base_outputs)
    merged = inference_weights.merge_adapter(network[0])
    assert type(merged) is nn.Linear
    torch.testing.assert_close(merged(states), expected_outputs)
    assert torch.equal(network[0].weight, base_weight)
