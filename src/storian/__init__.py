"""Speech recognition for languages with a few transcribed hours."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from storian.errors import StorianError
    from storian.formats.segment import Segment
    from storian.inference.transcriber import Transcriber
    from storian.training.method import Method

__all__ = ["Method", "Segment", "StorianError", "Transcriber"]
_EXPORT_MODULES = {
    "Method": "storian.training.method",
    "Segment": "storian.formats.segment",
    "StorianError": "storian.errors",
    "Transcriber": "storian.inference.transcriber",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `import storian` does not import torch."""
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'storian' has no attribute '{name}'")
    return getattr(import_module(_EXPORT_MODULES[name]), name)
