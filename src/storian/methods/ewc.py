"""Elastic weight consolidation: penalize each parameter's change by its importance to previous languages."""

import torch
from torch import Tensor

from storian.methods.replay_buffer import ReplayBuffer
from storian.models.recognizer import Example, Recognizer
from storian.training.method import Method, TrainingContext
from storian.training.seeding import FISHER_SALT, create_rng

FISHER_EXAMPLE_COUNT = 64


class ElasticWeightConsolidation(Method):
    def prepare(self, recognizer: Recognizer, stage: TrainingContext) -> None:
        self.parameters = [parameter for parameter in recognizer.network.parameters() if parameter.requires_grad]
        self.initial_values = [parameter.detach().clone() for parameter in self.parameters]
        examples = ReplayBuffer(stage).sample_examples(FISHER_EXAMPLE_COUNT, create_rng(stage.task.seed, FISHER_SALT))
        self.fisher_diagonals = self._estimate_fisher_diagonals(recognizer, examples)

    def penalty(self, recognizer: Recognizer) -> Tensor:
        terms = [
            (diagonal * (parameter - initial_value).square()).sum()
            for diagonal, parameter, initial_value in zip(
                self.fisher_diagonals, self.parameters, self.initial_values, strict=True
            )
        ]
        stiffness: float = self.options["stiffness"]
        return stiffness / 2 * torch.stack(terms).sum()

    def _estimate_fisher_diagonals(self, recognizer: Recognizer, examples: list[Example]) -> list[Tensor]:
        """Return the diagonal of the empirical Fisher information for each parameter, at the current weights.

        It is normalized to sum to 1, because its scale depends on how closely the model has memorized `examples`.
        """
        diagonals = [torch.zeros_like(parameter) for parameter in self.parameters]
        for example in examples:
            gradients = torch.autograd.grad(recognizer.loss([example]), self.parameters)
            for diagonal, gradient in zip(diagonals, gradients, strict=True):
                diagonal.addcmul_(gradient, gradient)
        total = torch.stack([diagonal.sum() for diagonal in diagonals]).sum().clamp(min=1e-30)
        return [diagonal / total for diagonal in diagonals]


METHOD = ElasticWeightConsolidation
