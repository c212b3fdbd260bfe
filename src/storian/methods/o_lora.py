"""O-LoRA: previous adapters stay active and frozen, and a penalty keeps the new adapter orthogonal to them."""

from dataclasses import replace

import torch
from peft import get_peft_model
from peft.tuners.lora import LoraLayer
from torch import Tensor

from storian.methods.lora import Lora, get_lora_layers, get_lora_matrices
from storian.models.recognizer import Recognizer
from storian.training.method import TrainingContext, ValidationFunction

DEFAULT_ADAPTER_NAME = "default"  # peft's name for a loaded or newly created adapter
NEW_ADAPTER_NAME = "new"
REFERENCE_RANK = 8  # the rank for which the O-LoRA paper chose its penalty weight


class OrthogonalLora(Lora):
    def prepare(self, recognizer: Recognizer, stage: TrainingContext) -> None:
        super().prepare(recognizer, stage)
        recognizer.adapter.add_adapter(NEW_ADAPTER_NAME, self.build_peft_config())
        recognizer.adapter.base_model.set_adapter([DEFAULT_ADAPTER_NAME, NEW_ADAPTER_NAME])
        self.layers = get_lora_layers(recognizer)
        for layer in self.layers:
            for matrix in get_lora_matrices(layer, DEFAULT_ADAPTER_NAME):
                matrix.requires_grad_(False)

    def penalty(self, recognizer: Recognizer) -> Tensor:
        # Each overlap is a sum of rank² terms.
        penalty_weight: float = self.options["orthogonality"] * (REFERENCE_RANK / self.options["rank"]) ** 2
        return penalty_weight * torch.stack([_compute_overlap(layer) for layer in self.layers]).sum()

    def finish(self, recognizer: Recognizer, validate: ValidationFunction) -> bool:
        """Concatenate the adapters into one equivalent adapter of their summed rank, which stock peft can load."""
        concatenated_matrices = [_concatenate_adapters(layer) for layer in self.layers]
        total_rank = len(concatenated_matrices[0][0])
        stage_config = self.build_peft_config()
        peft_config = replace(
            stage_config, r=total_rank, lora_alpha=stage_config.lora_alpha * total_rank / stage_config.r
        )
        recognizer.adapter = get_peft_model(recognizer.adapter.unload(), peft_config)
        with torch.no_grad():
            for layer, values in zip(get_lora_layers(recognizer), concatenated_matrices, strict=True):
                for matrix, value in zip(get_lora_matrices(layer, DEFAULT_ADAPTER_NAME), values, strict=True):
                    matrix.copy_(value)
        return False


def _compute_overlap(layer: LoraLayer) -> Tensor:
    """Return Σ|A_previous · A_newᵀ|."""
    previous_a, _ = get_lora_matrices(layer, DEFAULT_ADAPTER_NAME)
    new_a, _ = get_lora_matrices(layer, NEW_ADAPTER_NAME)
    return (previous_a @ new_a.T).abs().sum()


def _concatenate_adapters(layer: LoraLayer) -> tuple[Tensor, Tensor]:
    """Return A and B of the previous and the new adapter, concatenated along the rank axis."""
    previous_a, previous_b = get_lora_matrices(layer, DEFAULT_ADAPTER_NAME)
    new_a, new_b = get_lora_matrices(layer, NEW_ADAPTER_NAME)
    return torch.cat([previous_a, new_a]), torch.cat([previous_b, new_b], 1)


METHOD = OrthogonalLora
