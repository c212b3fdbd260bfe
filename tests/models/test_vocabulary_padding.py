import torch
from torch.nn.functional import cross_entropy

from storian.models.whisper import linear_cross_entropy


def test_padding_the_vocabulary_changes_neither_loss_nor_gradients(monkeypatch):
    monkeypatch.setattr(linear_cross_entropy, "VOCABULARY_SIZE_MULTIPLES", {"cpu": 64})
    generator = torch.Generator().manual_seed(0)
    states, rows = (torch.randn(size, 8, generator=generator, requires_grad=True) for size in (5, 71))
    targets = torch.tensor([0, 70, 3, 3, 64])
    losses = (
        linear_cross_entropy.compute_linear_cross_entropy(states, rows, targets),
        cross_entropy(states @ rows.T, targets, reduction="sum"),
    )
    torch.testing.assert_close(*((loss, *torch.autograd.grad(loss, (states, rows))) for loss in losses))
