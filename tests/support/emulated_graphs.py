"""CUDA graphs emulated on the CPU, so that the capture and replay logic is tested without a GPU."""

from contextlib import nullcontext
from types import SimpleNamespace

import torch
from torch.nn.functional import embedding
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class EmulatedGraph(TorchDispatchMode):
    """Replays the recorded operators on the recorded tensors. As on a GPU, a capture leaves existing tensors intact."""

    def capture_begin(self, pool):
        self.calls, self.backups = [], []
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)
        for tensor, backup in reversed(self.backups):
            tensor.data.copy_(backup)

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        assert operator is not torch.ops.aten._local_scalar_dense.default, "a capture cannot read a value on the host"
        if operator._schema.is_mutable:
            self.backups += [(tensor, tensor.clone()) for tensor in tree_leaves(arguments[0])]
        result = operator(*arguments, **(options or {}))
        if not operator.is_view:
            self.calls.append((operator, arguments, options or {}, result))
        return result

    def replay(self):
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            for operator, arguments, options, captured in self.calls:
                result = operator(*arguments, **options)
                for target, value in zip(tree_leaves(captured), tree_leaves(result), strict=True):
                    if torch.is_tensor(target) and target is not value:
                        target.data.copy_(value)


def emulate_graphs(monkeypatch):
    stream = SimpleNamespace(wait_stream=lambda other: None)
    replacements = {
        "CUDAGraph": EmulatedGraph,
        "Stream": lambda priority=0: stream,
        "current_stream": lambda: stream,
        "stream": nullcontext,
        "graph_pool_handle": lambda: None,
        "MemPool": lambda: SimpleNamespace(id=None),
    }
    for name, replacement in replacements.items():
        monkeypatch.setattr(torch.cuda, name, replacement)
    monkeypatch.setattr("storian.models.cuda_graphs.GRAPH_DEVICE_TYPE", "cpu")
    monkeypatch.setattr("storian.models.whisper.decoder.embedding", lambda *tensors, sparse: embedding(*tensors))
