"""One optimizer step, with gradient accumulation over micro-batches that fit in memory."""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from storian.errors import StorianError
from storian.models.cuda_graphs import are_graphs_enabled
from storian.models.device import resolve_precision
from storian.models.memory import batch_by_memory, get_memory_budget
from storian.models.recognizer import Example, Recognizer
from storian.training.method import Method

if TYPE_CHECKING:  # the benchmark runs this module on GPU machines that have only torch and transformers
    from storian.config.sections import TrainingConfig

OPTIMIZERS = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}
# Each overflow skips a step and halves the scale. From torch's default of 2**16, a short run would lose too many steps.
INITIAL_LOSS_SCALE = 2.0**10
LR_MULTIPLIER_KEY = "lr_multiplier"  # in each optimizer parameter group, and therefore in checkpoints


@dataclass(frozen=True)
class BatchPlan:
    """A batch divided into micro-batches. It is computed on the host, without running the model."""

    micro_batches: list[list[Example]]
    target_count: int  # of the whole batch, so that the micro-batches' gradients sum to the batch's


def plan_batch(recognizer: Recognizer, batch: list[Example], memory_budget_bytes: int) -> BatchPlan:
    micro_batches = batch_by_memory(batch, recognizer.estimate_training_bytes, memory_budget_bytes)
    return BatchPlan(list(micro_batches), sum(map(recognizer.count_targets, batch)))


class TrainStep:
    """The optimizer and loss scaler for the trainable parameters of `recognizer`. Create it after `method.prepare`."""

    def __init__(
        self, recognizer: Recognizer, method: Method, config: "TrainingConfig", use_graphs: bool = True
    ) -> None:
        self.recognizer = recognizer
        self.method = method
        self.config = config
        self.parameters = {name: weight for name, weight in recognizer.weights().items() if weight.requires_grad}
        self.optimizer = OPTIMIZERS[config.optimizer](self._group_parameters(), lr=config.learning_rate, fused=True)
        device = next(iter(self.parameters.values())).device
        self.memory_budget_bytes = get_memory_budget(device)
        self.use_graphs = use_graphs and are_graphs_enabled(device)
        is_fp16 = resolve_precision(config.precision, device) == "fp16"
        self.scaler = torch.amp.GradScaler(device.type, INITIAL_LOSS_SCALE, enabled=is_fp16)

    def run_step(self, batch: list[Example], lr_multiplier: float) -> Tensor:
        """Compute and apply the gradients of `batch`, and return its mean loss."""
        loss = self.compute_gradients(batch)
        self.apply_gradients(lr_multiplier)
        return loss

    def compute_gradients(self, batch: list[Example]) -> Tensor:
        """Return the mean loss per target, on the device. This modifies nothing in `state_dict`.

        If the device runs out of memory, the batch is retried with smaller micro-batches.
        """
        while True:
            try:
                return self._accumulate_gradients(plan_batch(self.recognizer, batch, self.memory_budget_bytes))
            except torch.OutOfMemoryError:
                self.optimizer.zero_grad()
            # Outside the handler, because the exception's traceback keeps the activations allocated.
            self._reduce_memory_use(batch)

    def apply_gradients(self, lr_multiplier: float) -> None:
        """Clip the gradients and update the parameters, at `lr_multiplier` times the peak learning rate."""
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.config.max_gradient_norm, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = self.config.learning_rate * lr_multiplier * group[LR_MULTIPLIER_KEY]
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        """Return the state to checkpoint. The keys are part of the checkpoint format."""
        return {
            "parameters": {name: parameter.detach() for name, parameter in self.parameters.items()},
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.load_parameters(state["parameters"])
        self.optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # empty unless the precision was fp16
            self.scaler.load_state_dict(state["scaler"])

    @torch.no_grad()
    def load_parameters(self, values: dict[str, Tensor]) -> None:
        for name, value in values.items():
            self.parameters[name].copy_(value)

    def _group_parameters(self) -> list[dict[str, Any]]:
        """Group the parameters by learning rate and weight decay. Biases and normalization gains are not decayed."""
        groups = defaultdict(list)
        for name, parameter in self.parameters.items():
            groups[self.method.rate_of(name), self.config.weight_decay * (parameter.ndim > 1)].append(parameter)
        return [
            {"params": parameters, LR_MULTIPLIER_KEY: lr_multiplier, "weight_decay": weight_decay}
            for (lr_multiplier, weight_decay), parameters in groups.items()
        ]

    def _accumulate_gradients(self, plan: BatchPlan) -> Tensor:
        with self.recognizer.use_graphs() if self.use_graphs else nullcontext():
            losses = [
                self._backpropagate_loss(self.recognizer.loss(micro_batch) / plan.target_count)
                for micro_batch in plan.micro_batches
            ]
        if (penalty := self.method.penalty(self.recognizer)) is not None:
            self._backpropagate_loss(penalty)
        return torch.stack(losses).sum()

    def _backpropagate_loss(self, loss: Tensor) -> Tensor:
        self.scaler.scale(loss).backward()
        return loss.detach()

    def _reduce_memory_use(self, batch: list[Example]) -> None:
        """Halve the memory budget or, once each micro-batch is a single example, disable CUDA graphs."""
        self.recognizer.release_graphs()
        example_bytes = list(map(self.recognizer.estimate_training_bytes, batch))
        if len(batch) > 1 and self.memory_budget_bytes >= min(example_bytes):
            self.memory_budget_bytes = min(self.memory_budget_bytes, sum(example_bytes)) // 2
        elif self.use_graphs:  # their gradient buffers and cast weights need memory too
            self.use_graphs = False
        else:
            raise StorianError("One utterance does not fit in GPU memory. Use the method `lora`, or a smaller `model`.")
