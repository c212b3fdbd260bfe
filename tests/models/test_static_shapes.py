"""The fixed-shape computations that CUDA graphs capture, against the packed ones. They run on any device."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from storian.models.factory import load_recognizer
from storian.models.whisper.decoder import IncrementalDecoder
from storian.models.whisper.encoder import collate_clips
from storian.models.whisper.greedy_search import run_greedy_search
from storian.models.whisper.kv_cache import INITIAL_CAPACITY, MIN_ROWS_TO_DROP, StaticIncrementalDecoder
from storian.models.whisper.static_batch import (
    BatchShape,
    assign_rows,
    collate_static_batch,
    run_static_batch,
    select_shape,
)
from tests.support.batches import BATCHES, generate_batch


@given(st.lists(st.tuples(st.integers(32, 1500), st.integers(5, 447)), min_size=1, max_size=40))
def test_each_utterance_is_in_one_row_that_fits_the_shape(lengths):
    frame_counts, token_counts = zip(*lengths, strict=True)
    rows, shape = assign_rows(frame_counts, token_counts)
    assert sorted(index for row in rows for index in row) == list(range(len(lengths)))
    assert len(rows) == shape.row_count <= 2 * sum(frame_counts) / shape.row_frames + 1
    assert all(sum(frame_counts[index] for index in row) <= shape.row_frames for row in rows)
    assert all(sum(token_counts[index] for index in row) <= shape.row_tokens for row in rows)


def test_existing_shape_is_reused_only_if_it_fits_with_little_padding():
    required, too_short, too_large = BatchShape(8, 512, 96), BatchShape(9, 512, 64), BatchShape(16, 512, 96)
    assert select_shape(required, [too_short, too_large]) == required
    assert select_shape(required, [BatchShape(9, 512, 128), BatchShape(8, 512, 128)]) == BatchShape(8, 512, 128)


@pytest.mark.parametrize("window", ["short", "padded"])
@pytest.mark.parametrize("batch", BATCHES[:4], ids=range(4))
def test_static_batch_gives_the_packed_states_and_gradients(random_whisper, window, batch):
    recognizer = load_recognizer(random_whisper, window=window, precision="fp32", alphabet="ɯ")
    encoder, expected = recognizer.network.model.encoder, recognizer.forward(batch)
    inputs = collate_clips(encoder, [example.samples for example in batch], window)
    token_lists = [label[:-1] for label in expected.labels]
    required = collate_static_batch(inputs, token_lists, []).shape
    static = collate_static_batch(inputs, token_lists, [required._replace(row_count=required.row_count + 1)])
    encoder_states, decoder_states = run_static_batch(encoder, recognizer.decoder, *static.inputs)
    torch.testing.assert_close(
        encoder_states[static.frame_indices], expected.encoder_output.states, atol=1e-3, rtol=1e-3
    )
    torch.testing.assert_close(decoder_states[static.token_indices], expected.decoder_states, atol=1e-3, rtol=1e-3)
    weights = [encoder.conv1.weight, recognizer.decoder.added_embeddings]
    gradients = [
        torch.autograd.grad(states.square().mean(), weights, allow_unused=True)
        for states in (decoder_states[static.token_indices], expected.decoder_states)
    ]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-2)


@pytest.mark.usefixtures("enable_cuda_graphs")
@torch.no_grad()
def test_preallocated_cache_gives_the_same_greedy_hypotheses(random_whisper):
    recognizer = load_recognizer(random_whisper, window="short", precision="fp32")
    clips = [example.samples for example in generate_batch(0, 3 * MIN_ROWS_TO_DROP, 4)]
    encoder_output, durations = recognizer.encode_audio(clips), [len(clip) / 16000 for clip in clips]
    arguments = recognizer.tokenizer, recognizer.network.generation_config, durations, "mi"
    static_decoder = StaticIncrementalDecoder(recognizer.decoder, encoder_output)
    actual, expected = (
        run_greedy_search(static_decoder, *arguments),
        run_greedy_search(IncrementalDecoder(recognizer.decoder, encoder_output), *arguments),
    )
    assert static_decoder.cache_length > INITIAL_CAPACITY and len(static_decoder.cross_attention_bias) < len(clips)
    assert [hypothesis.text for hypothesis in actual] == [hypothesis.text for hypothesis in expected]
