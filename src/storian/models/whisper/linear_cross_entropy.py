"""The output layer fused with its loss, which retains one (tokens, vocabulary) matrix instead of four."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

# Whisper's vocabulary has an odd size, and cuBLAS uses its fast kernels only on aligned matrices.
VOCABULARY_SIZE_MULTIPLES = {"cuda": 64}


def compute_linear_cross_entropy(states: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy of the logits `states @ weight.T`, summed over `targets`."""
    device_type = states.device.type
    dtype = torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else states.dtype
    states, weight = states.to(dtype), weight.to(dtype)
    with torch.autocast(device_type, enabled=False):
        loss: Tensor = _LinearCrossEntropy.apply(states, weight, targets[:, None])
    return loss


class _LinearCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
        context.vocabulary_size = len(weight)
        if padding := -len(weight) % VOCABULARY_SIZE_MULTIPLES.get(weight.device.type, 1):
            weight = pad(weight, (0, 0, 0, padding))
        logits = states @ weight.T
        logits[:, context.vocabulary_size :].fill_(-torch.inf)
        target_margins = logits.amax(-1, keepdim=True).float() - logits.gather(1, targets).float()
        probabilities = logits.softmax(-1)
        loss = (target_margins - probabilities.amax(-1, keepdim=True).float().log()).sum()
        # The target's gradient is its probability minus 1, which bf16 would round to 0. The negated sum of the other
        # probabilities is the same value without cancellation.
        probabilities.scatter_(1, targets, 0)
        logit_gradients = probabilities.scatter_(1, targets, -probabilities.sum(-1, keepdim=True))
        context.save_for_backward(states, weight, logit_gradients)
        return loss

    @staticmethod
    def backward(context: Any, loss_gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        states, weight, logit_gradients = context.saved_tensors
        weight_gradient = None
        if context.needs_input_grad[1]:
            weight_gradient = (logit_gradients.T @ (states * loss_gradient))[: context.vocabulary_size]
        return (logit_gradients @ weight) * loss_gradient, weight_gradient, None
