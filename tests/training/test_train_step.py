import pytest
import torch
from transformers import WhisperForConditionalGeneration

from storian.errors import StorianError
from storian.models.factory import load_recognizer
from storian.training.method import Method
from storian.training.train_step import plan_batch
from tests.support.training import EXAMPLE_BATCH, clone_weights, create_lora, create_train_step, run_stock_model


@pytest.mark.parametrize(
    ("method", "is_trainable"),
    [
        (Method({}), lambda name: "encoder.embed_positions" not in name),
        (create_lora(rank=2), lambda name: "lora_" in name or name == "added_characters"),
    ],
    ids=["full", "lora"],
)
def test_step_updates_and_saves_exactly_the_trainable_parameters(random_whisper, tmp_path, method, is_trainable):
    train_step = create_train_step(random_whisper, method, alphabet="ɯa")
    recognizer, initial_weights = train_step.recognizer, clone_weights(train_step.recognizer)
    for _ in range(2):
        train_step.run_step(EXAMPLE_BATCH, 1)
    weights = clone_weights(recognizer)
    updated_names = {name for name, weight in weights.items() if not torch.equal(weight, initial_weights[name])}
    assert updated_names == set(filter(is_trainable, initial_weights))
    recognizer.save(tmp_path)
    reloaded = load_recognizer(random_whisper, tmp_path, window="short", precision="fp32")
    assert reloaded.loss(EXAMPLE_BATCH).item() == pytest.approx(recognizer.loss(EXAMPLE_BATCH).item(), rel=1e-6)


def test_added_characters_start_at_the_mean_embedding(random_whisper):
    weights = create_train_step(random_whisper, Method({}), alphabet="ɯa").recognizer.weights()
    mean_embedding = weights["model.decoder.embed_tokens.weight"].mean(0, keepdim=True)
    torch.testing.assert_close(weights["added_characters"], mean_embedding)


def test_added_characters_have_the_gradient_of_stock_resized_tied_embeddings(random_whisper):
    recognizer, example = load_recognizer(random_whisper, precision="fp32", alphabet="ɯ"), EXAMPLE_BATCH[1]
    stock_model = WhisperForConditionalGeneration.from_pretrained(random_whisper)
    mean_embedding = stock_model.proj_out.weight.detach().mean(0)
    stock_model.resize_token_embeddings(stock_model.config.vocab_size + 1).weight.data[-1] = mean_embedding
    run_stock_model(stock_model, recognizer, example).loss.backward()
    (recognizer.loss([example]) / recognizer.count_targets(example)).backward()
    gradient = recognizer.weights()["added_characters"].grad[0].cpu()
    torch.testing.assert_close(gradient, stock_model.proj_out.weight.grad[-1], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("precision", ["fp32", pytest.param("bf16", marks=pytest.mark.slow)])
def test_model_learns_added_characters_and_suppressed_tokens(random_whisper, tmp_path, precision):
    train_step = create_train_step(random_whisper, Method({}), alphabet="ɯ", precision=precision)
    for _ in range(80):
        train_step.run_step(EXAMPLE_BATCH[:1], 1)
    train_step.recognizer.save(tmp_path)
    reloaded = load_recognizer(random_whisper, tmp_path, window="short", precision=precision)
    assert reloaded.transcribe([EXAMPLE_BATCH[0].samples], "mi")[0].text == "ɯa:"


def test_batch_plan_counts_the_targets_of_all_micro_batches(random_whisper):
    recognizer = load_recognizer(random_whisper, window="short", precision="fp32")
    plan = plan_batch(recognizer, EXAMPLE_BATCH, memory_budget_bytes=1)
    assert list(map(len, plan.micro_batches)) == [1, 1, 1]
    # Each label has the language, task and no-timestamps tokens, a space, the text's bytes and the end token.
    assert plan.target_count == sum(5 + len(example.text.encode()) for example in EXAMPLE_BATCH)


@pytest.mark.parametrize("cause", ["small memory budget", "out of memory"])
def test_micro_batches_give_the_update_of_the_whole_batch(random_whisper, monkeypatch, cause):
    whole_step, accumulating_step = (create_train_step(random_whisper, Method({})) for _ in range(2))
    computed_batches, compute_loss = [], accumulating_step.recognizer.loss

    def compute_loss_of_one_example(batch):
        if len(batch) > 1:
            raise torch.OutOfMemoryError
        computed_batches.append(batch)
        return compute_loss(batch)

    monkeypatch.setattr(accumulating_step.recognizer, "loss", compute_loss_of_one_example)
    if cause == "small memory budget":
        accumulating_step.memory_budget_bytes = 1
    expected_loss = whole_step.run_step(EXAMPLE_BATCH, 1).item()
    assert accumulating_step.run_step(EXAMPLE_BATCH, 1).item() == pytest.approx(expected_loss, rel=1e-5)
    assert len(computed_batches) >= 3
    for name in whole_step.parameters:
        moments = [step.optimizer.state[step.parameters[name]]["exp_avg"] for step in (whole_step, accumulating_step)]
        torch.testing.assert_close(*moments, atol=1e-6, rtol=1e-3)


def test_example_that_never_fits_in_memory_is_reported(random_whisper, monkeypatch):
    train_step = create_train_step(random_whisper, Method({}))

    def raise_out_of_memory(batch):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(train_step.recognizer, "loss", raise_out_of_memory)
    with pytest.raises(StorianError, match="does not fit in GPU memory"):
        train_step.run_step(EXAMPLE_BATCH, 1)
