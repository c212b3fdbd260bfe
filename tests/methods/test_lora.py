"""LoRA, DoRA and O-LoRA, against stock peft and direct computations."""

from types import SimpleNamespace

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import WhisperConfig, WhisperForConditionalGeneration

from storian.config.method_registry import LoraOptions, OrthogonalLoraOptions
from storian.config.sections import TrainingConfig
from storian.methods.dora import Dora
from storian.methods.lora import Lora, get_lora_layers, get_lora_matrices, set_input_casting
from storian.methods.o_lora import DEFAULT_ADAPTER_NAME, OrthogonalLora
from storian.metrics.drift import compute_layer_distances
from storian.models.factory import load_recognizer
from storian.models.recognizer import Example
from storian.training.train_step import TrainStep
from tests.support.samples import generate_noise
from tests.support.training import create_lora, create_train_step, run_stock_model

EXAMPLE = Example(generate_noise(0.9), "ɯta ka", "mi")
RANK, ALPHA = 4, 6
LORA_OPTIONS = LoraOptions(rank=RANK, alpha=ALPHA).model_dump()


def load_short_window_recognizer(model_directory, run_directory=None, **options):
    return load_recognizer(model_directory, run_directory, window="short", precision="fp32", **options)


def train_stage(model_directory, run_directory, method, parent_directory=None, step_count=10, seed=0, alphabet=""):
    """Train on EXAMPLE and save to `run_directory`. Return the loss before `method.finish`."""
    recognizer = load_short_window_recognizer(model_directory, parent_directory, alphabet=alphabet)
    torch.manual_seed(seed)
    method.prepare(recognizer, None)
    train_step = TrainStep(recognizer, method, TrainingConfig(learning_rate=1e-2))
    for step in range(step_count):
        train_step.run_step([EXAMPLE], 1 - step / step_count)
    loss = recognizer.loss([EXAMPLE]).item()
    method.finish(recognizer, None)
    recognizer.save(run_directory)
    return loss


def create_orthogonal_lora(**options):
    return OrthogonalLora(OrthogonalLoraOptions(**LORA_OPTIONS, **options).model_dump())


def load_adapter_weights(run_directory):
    return load_file(run_directory / "adapter_model.safetensors")


@pytest.mark.parametrize(
    ("part", "expected_count"), [("both", 20_054_016), ("encoder", 4_718_592), ("decoder", 15_335_424)]
)
def test_lora_has_the_papers_parameter_count_on_whisper_small(part, expected_count):
    stack_sizes = {"layers": 12, "attention_heads": 12, "ffn_dim": 3072}
    sizes = {f"{stack}_{name}": size for stack in ("encoder", "decoder") for name, size in stack_sizes.items()}
    with torch.device("meta"):
        network = WhisperForConditionalGeneration(WhisperConfig(d_model=768, **sizes))
        create_lora(part=part).prepare(recognizer := SimpleNamespace(network=network, adapter=None), None)
    assert recognizer.adapter.get_nb_trainable_parameters()[0] == expected_count


@pytest.fixture
def lora_layer(random_whisper):
    """The last feed-forward layer, whose input and output sizes differ."""
    return get_lora_layers(create_train_step(random_whisper, Lora(LORA_OPTIONS)).recognizer)[-1]


@torch.no_grad()
def test_peft_contract_lora_matrices_determine_the_layer_output(lora_layer):
    matrix_a, matrix_b = get_lora_matrices(lora_layer, DEFAULT_ADAPTER_NAME)
    inputs = torch.randn(3, lora_layer.in_features, device=matrix_a.device)
    base_outputs = lora_layer(inputs)  # B starts at zero
    matrix_b.normal_()
    torch.testing.assert_close(lora_layer(inputs), base_outputs + ALPHA / RANK * inputs @ matrix_a.T @ matrix_b.T)


@pytest.mark.parametrize(("enabled", "expected_dtype"), [(True, torch.float32), (False, torch.bfloat16)])
def test_peft_contract_input_casting_sets_the_dtype_that_the_adapter_receives(lora_layer, enabled, expected_dtype):
    matrix_a, _ = get_lora_matrices(lora_layer, DEFAULT_ADAPTER_NAME)
    (projection,) = (module for module in lora_layer.modules() if any(p is matrix_a for p in module.parameters(False)))
    input_dtypes = []
    projection.register_forward_pre_hook(lambda module, inputs: input_dtypes.append(inputs[0].dtype))
    set_input_casting(lora_layer, enabled)
    with torch.autocast(matrix_a.device.type, torch.bfloat16):
        lora_layer(torch.ones(1, lora_layer.in_features, dtype=torch.bfloat16, device=matrix_a.device))
    assert input_dtypes == [expected_dtype]


def test_decoder_lora_with_added_characters_changes_only_the_decoder_states(random_whisper, tmp_path):
    train_stage(random_whisper, tmp_path, Lora(LORA_OPTIONS | {"part": "decoder"}), alphabet="ɯ")
    base_states, adapted_states = (
        {
            stack: states.half().cpu().numpy()
            for stack, states in load_recognizer(random_whisper, run_directory, precision="fp32")
            .compute_hidden_states(EXAMPLE)
            .items()
        }
        for run_directory in (None, tmp_path)
    )
    assert not compute_layer_distances(base_states["encoder"], adapted_states["encoder"]).any()
    assert compute_layer_distances(base_states["decoder"], adapted_states["decoder"]).min() > 1e-3
    # The added character does not change the token positions.
    assert adapted_states["encoder"].shape == (2, 45, 16)
    assert adapted_states["decoder"].shape == (2, len(" ɯta ka".encode()), 16)


def test_o_lora_freezes_previous_adapters_and_saves_an_equivalent_adapter(random_whisper, tmp_path):
    train_stage(random_whisper, tmp_path / "1", Lora(LORA_OPTIONS))
    for stage_number in (2, 3):
        parent_directory, run_directory = tmp_path / str(stage_number - 1), tmp_path / str(stage_number)
        loss = train_stage(random_whisper, run_directory, create_orthogonal_lora(), parent_directory, seed=stage_number)
        reloaded = load_short_window_recognizer(random_whisper, run_directory)
        assert reloaded.loss([EXAMPLE]).item() == pytest.approx(loss, rel=1e-4)
        weights = load_adapter_weights(run_directory)
        for name, parent_matrix in load_adapter_weights(parent_directory).items():
            rank_axis = 0 if "lora_A" in name else 1
            previous_matrix, new_matrix = weights[name].split([RANK * (stage_number - 1), RANK], rank_axis)
            assert torch.equal(previous_matrix, parent_matrix)
            assert new_matrix.any()


def test_o_lora_penalty_reduces_the_overlap_between_adapters(random_whisper, tmp_path):
    train_stage(random_whisper, tmp_path / "1", Lora(LORA_OPTIONS))

    def measure_overlap(orthogonality):
        method = create_orthogonal_lora(orthogonality=orthogonality)
        train_stage(random_whisper, tmp_path / "2", method, tmp_path / "1", step_count=40, seed=1)
        matrices = [matrix for name, matrix in load_adapter_weights(tmp_path / "2").items() if "lora_A" in name]
        return sum((matrix[:RANK] @ matrix[RANK:].T).abs().sum() for matrix in matrices)

    assert measure_overlap(0.5) < 0.2 * measure_overlap(0)


@pytest.mark.parametrize("method_class", [Lora, Dora])
def test_next_stage_continues_training_the_parents_adapter(random_whisper, tmp_path, method_class):
    parent_directory = tmp_path / "1"
    parent_loss = train_stage(random_whisper, parent_directory, method_class(LORA_OPTIONS))
    initial_loss = train_stage(random_whisper, tmp_path / "0", method_class(LORA_OPTIONS), parent_directory, 0)
    assert initial_loss == pytest.approx(parent_loss)
    train_stage(random_whisper, tmp_path / "2", method_class(LORA_OPTIONS), parent_directory)
    weights = load_adapter_weights(tmp_path / "2")
    for name, parent_weight in load_adapter_weights(parent_directory).items():
        assert weights[name].shape == parent_weight.shape and not torch.equal(weights[name], parent_weight)
    assert any("magnitude" in name for name in weights) == (method_class is Dora)


@pytest.mark.parametrize("method_class", [Lora, Dora])
def test_stock_peft_loads_the_saved_adapter(random_whisper, tmp_path, method_class):
    recognizer, method = load_recognizer(random_whisper, precision="fp32"), method_class(LORA_OPTIONS)
    method.prepare(recognizer, None)
    train_step = TrainStep(recognizer, method, TrainingConfig(learning_rate=3e-2))
    for _ in range(3):
        train_step.run_step([EXAMPLE], 1)
    recognizer.save(tmp_path)
    stock_model = PeftModel.from_pretrained(WhisperForConditionalGeneration.from_pretrained(random_whisper), tmp_path)
    stock_loss = run_stock_model(stock_model, recognizer, EXAMPLE).loss.item() * recognizer.count_targets(EXAMPLE)
    assert stock_loss == pytest.approx(recognizer.loss([EXAMPLE]).item(), rel=1e-4)


def test_dora_decodes_with_its_latest_weights(random_whisper, tmp_path):
    train_step = create_train_step(random_whisper, Dora(LORA_OPTIONS))
    for _ in range(3):
        train_step.run_step([EXAMPLE], 1)
        hypotheses = train_step.recognizer.transcribe([EXAMPLE.samples], "mi")
    train_step.recognizer.save(tmp_path)
    assert load_short_window_recognizer(random_whisper, tmp_path).transcribe([EXAMPLE.samples], "mi") == hypotheses
