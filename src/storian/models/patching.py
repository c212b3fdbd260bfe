"""Replace the `forward` of layers temporarily, without changing their parameters."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor


@contextmanager
def patch_forward(layers: Sequence[Any], build_forward: Callable[[Any], Callable[[Tensor], Tensor]]) -> Iterator[None]:
    """Layers that an enclosing call has already patched are left as they are."""
    unpatched = [layer for layer in layers if "forward" not in vars(layer)]
    try:
        for layer in unpatched:
            layer.forward = build_forward(layer)
        yield
    finally:
        for layer in unpatched:
            vars(layer).pop("forward", None)
