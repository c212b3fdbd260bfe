"""Interpolate the trained weights toward the stage's initial weights, as far as validation CER allows."""

import torch
from torch import Tensor

from storian.models.recognizer import Recognizer
from storian.training.method import Method, TrainingContext, ValidationFunction

# `amount` is the coefficient of the initial weights. The search tries 0, 0.1, ..., 0.8.
AMOUNT_STEP = 0.1
AMOUNT_STEP_COUNT = 8


class WeightAveraging(Method):
    def prepare(self, recognizer: Recognizer, stage: TrainingContext) -> None:
        self.parameters = [parameter for parameter in recognizer.network.parameters() if parameter.requires_grad]
        self.initial_values = [parameter.detach().clone() for parameter in self.parameters]
        self.notes = stage.notes

    @torch.no_grad()
    def finish(self, recognizer: Recognizer, validate: ValidationFunction) -> bool:
        trained_values = [parameter.clone() for parameter in self.parameters]
        amount = self.options["amount"]
        validation_cers: dict[float, float] = {}
        if amount is None:
            amount, validation_cers = self._search_amount(trained_values, validate)
        self._interpolate_parameters(trained_values, amount)
        self.notes["average"] = {"amount": amount, "validation_cers": validation_cers}
        return bool(amount)

    def _search_amount(
        self, trained_values: list[Tensor], validate: ValidationFunction
    ) -> tuple[float, dict[float, float]]:
        """Return the largest amount whose CER is within `tolerance` of the trained weights', and every CER measured."""
        best_amount = 0.0
        cers: dict[float, float] = {}
        for amount in (round(index * AMOUNT_STEP, 2) for index in range(AMOUNT_STEP_COUNT + 1)):
            self._interpolate_parameters(trained_values, amount)
            cers[amount] = validate()["cer"]
            if cers[amount] <= (1 + self.options["tolerance"]) * cers[0]:
                best_amount = amount
            elif amount - best_amount > 1.5 * AMOUNT_STEP:  # the second failure in a row; a single one may be noise
                break
        return best_amount, cers

    def _interpolate_parameters(self, trained_values: list[Tensor], amount: float) -> None:
        for parameter, trained, initial in zip(self.parameters, trained_values, self.initial_values, strict=True):
            parameter.copy_(trained.lerp(initial, amount))


METHOD = WeightAveraging
