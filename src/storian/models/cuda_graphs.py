"""Capture a network's forward and backward passes as CUDA graphs, one pair for each input shape.

A training step on short utterances is thousands of small kernels, and Python launches them more slowly than a GPU runs
them. A graph launches them all with one call. The loss stays outside the graphs, so any loss can be used.
"""

import gc
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear

from storian.models.patching import patch_forward

# Each pending weight gradient keeps its layer's input and output gradient in memory.
MAX_PENDING_GRADIENTS = 24
GRAPH_DEVICE_TYPE = "cuda"
GRAPHS_VARIABLE = "STORIAN_CUDA_GRAPHS"
# Not the cuDNN kernel, which builds an execution plan for each new shape and would need a warm-up before each capture.
ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def are_graphs_enabled(device: torch.device) -> bool:
    return device.type == GRAPH_DEVICE_TYPE and os.environ.get(GRAPHS_VARIABLE, "").strip() == "1"


@contextmanager
def use_capture_settings(stream: torch.cuda.Stream) -> Iterator[None]:
    """Run the block as a capture does: on `stream`, in order with the current stream, and with ATTENTION_BACKENDS."""
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream), sdpa_kernel(ATTENTION_BACKENDS):
        yield
    torch.cuda.current_stream().wait_stream(stream)


@contextmanager
def capture_graph(stream: torch.cuda.Stream, pool: Any) -> Iterator[torch.cuda.CUDAGraph]:
    """Record the kernels launched in the block, without running them.

    Graphs with different lifetimes need different streams, since those of one `stream` share a cuBLAS workspace.
    Unlike `torch.cuda.graph`, this does not synchronize the device or run the garbage collector for each capture.
    """
    graph = torch.cuda.CUDAGraph()
    with ExitStack() as stack:
        if gc.isenabled():  # destroying another graph during a capture is an error
            gc.disable()
            stack.callback(gc.enable)
        stack.enter_context(use_capture_settings(stream))
        graph.capture_begin(pool)
        stack.callback(graph.capture_end)
        yield graph


class _GradientWriter:
    """Writes parameter gradients to buffers that all graphs share.

    No other part of a backward pass depends on a weight gradient, so these run concurrently on a second stream.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.buffers = {parameter: torch.zeros_like(parameter) for parameter in parameters}
        self._stream = torch.cuda.Stream()
        self._written: set[Tensor] = set()
        self._pending: list[tuple[Tensor, Tensor]] = []

    def write(self, parameter: Tensor, gradient: Tensor) -> None:
        buffer = self.buffers[parameter]
        buffer.add_(gradient) if parameter in self._written else buffer.copy_(gradient)
        self._written.add(parameter)

    def write_linear(self, layer: nn.Linear, inputs: Tensor, output_gradient: Tensor) -> None:
        if len(self._pending) == MAX_PENDING_GRADIENTS:
            self.join_stream()
        self._pending.append((inputs, output_gradient))
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            if layer.weight in self.buffers:
                self.write(layer.weight, output_gradient.T @ inputs)
            if layer.bias in self.buffers:
                self.write(layer.bias, output_gradient.sum(0))

    def join_stream(self) -> None:
        if self._pending:
            torch.cuda.current_stream().wait_stream(self._stream)
        self._pending.clear()

    def pop_written(self) -> dict[Tensor, Tensor]:
        """Return the buffer of each parameter that has received a gradient since the last call."""
        written, self._written = self._written, set()
        return {parameter: buffer for parameter, buffer in self.buffers.items() if parameter in written}


class _Linear(torch.autograd.Function):
    """A linear layer whose parameter gradients go to a `_GradientWriter` and bypass autograd."""

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, _: Tensor, weight: Tensor, bias: Tensor | None, write: Callable[..., None]
    ) -> Tensor:
        """The second argument is a trainable parameter of the layer, which makes the output require a gradient."""
        context.save_for_backward(inputs, weight)
        context.write = write
        return linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        context.write(inputs.flatten(0, -2), gradient.flatten(0, -2))
        return gradient @ weight if context.needs_input_grad[0] else None, None, None, None, None


@dataclass(frozen=True)
class _GraphPair:
    forward: torch.cuda.CUDAGraph
    backward: torch.cuda.CUDAGraph
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    output_gradients: tuple[Tensor, ...]
    parameter_gradients: dict[Tensor, Tensor]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, _: Tensor, graphs: _GraphPair) -> tuple[Tensor, ...]:
        """The first argument is a placeholder that makes the outputs require a gradient."""
        context.graphs = graphs
        graphs.forward.replay()
        return tuple(output.detach() for output in graphs.outputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, None]:
        graphs = context.graphs
        for static_gradient, gradient in zip(graphs.output_gradients, gradients, strict=True):
            static_gradient.copy_(gradient)
        for parameter, buffer in graphs.parameter_gradients.items():
            if parameter.grad is buffer:  # from a previous micro-batch, and about to be overwritten
                parameter.grad = buffer.clone()
        graphs.backward.replay()
        for parameter, buffer in graphs.parameter_gradients.items():
            parameter.grad = buffer if parameter.grad is None else parameter.grad.add_(buffer)
        return None, None


class GraphedFunction:
    """A differentiable function of tensors, replayed from CUDA graphs.

    All graphs share one memory pool. Each call therefore invalidates the previous call's outputs, and its backward
    pass must run before the next call. Gradients reach `.grad` only: `torch.autograd.grad` does not return them.
    Frozen parameters must not change, and `function` must not draw random numbers or synchronize with the host.
    """

    def __init__(
        self,
        function: Callable[..., tuple[Tensor, ...]],
        network: nn.Module,
        parameters: Sequence[Tensor],
        dtype: torch.dtype,
    ) -> None:
        """`parameters` are all the trainable ones that `function` may use. `network`'s linear layers run in `dtype`."""
        self._function, self._dtype = function, dtype
        self._writer = _GradientWriter(parameters)
        self._layers = [module for module in network.modules() if isinstance(module, nn.Linear)]
        self._cast_parameters: dict[Tensor, Tensor] = {
            parameter: parameter.detach().to(dtype) for layer in self._layers for parameter in layer.parameters()
        }
        self._placeholder = torch.zeros((), device=parameters[0].device, requires_grad=True)
        self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.graphs: dict[Any, _GraphPair] = {}

    def __call__(self, shape: Hashable, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Calls with equal `shape` must have `inputs` of equal sizes and dtypes."""
        if shape not in self.graphs:
            self.graphs[shape] = self._capture(tuple(tensor.clone() for tensor in inputs))
        graphs = self.graphs[shape]
        for static_input, tensor in zip(graphs.inputs, inputs, strict=True):
            static_input.copy_(tensor)
        outputs: tuple[Tensor, ...] = _Replay.apply(self._placeholder, graphs)
        return outputs

    def _capture(self, inputs: tuple[Tensor, ...]) -> _GraphPair:
        if not self.graphs:  # libraries create their handles at first use, which a capture forbids
            with use_capture_settings(self._stream):
                outputs = self._run_forward(inputs)
                self._run_backward(outputs, tuple(map(torch.zeros_like, outputs)))
            del outputs
        torch.cuda.empty_cache()  # during a capture the allocator cannot return cached blocks to make room
        with capture_graph(self._stream, self._pool) as forward_graph:
            outputs = self._run_forward(inputs)
        output_gradients = tuple(map(torch.empty_like, outputs))
        with capture_graph(self._stream, self._pool) as backward_graph:
            parameter_gradients = self._run_backward(outputs, output_gradients)
        outputs = tuple(output.detach() for output in outputs)
        return _GraphPair(forward_graph, backward_graph, inputs, outputs, output_gradients, parameter_gradients)

    def _run_forward(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        stale = {source: cast for source, cast in self._cast_parameters.items() if source.requires_grad}
        if stale and self._dtype != torch.float32:
            with torch.no_grad():
                torch._foreach_copy_(list(stale.values()), list(stale))
        # Autocast's cache would hold tensors that only one graph computes.
        autocast = torch.autocast(GRAPH_DEVICE_TYPE, self._dtype, self._dtype != torch.float32, cache_enabled=False)
        with autocast, self._patch_linear_layers():
            return self._function(*inputs)

    def _patch_linear_layers(self) -> AbstractContextManager[None]:
        return patch_forward(self._layers, lambda layer: partial(self._apply_linear, layer))

    def _apply_linear(self, layer: nn.Linear, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._dtype)
        weight, bias = self._cast_parameters[layer.weight], self._cast_parameters.get(layer.bias)
        trainable = next((parameter for parameter in layer.parameters() if parameter.requires_grad), None)
        if trainable is None:
            return linear(inputs, weight, bias)
        output: Tensor = _Linear.apply(inputs, trainable, weight, bias, partial(self._writer.write_linear, layer))
        return output

    def _run_backward(self, outputs: tuple[Tensor, ...], gradients: tuple[Tensor, ...]) -> dict[Tensor, Tensor]:
        parameters = list(self._writer.buffers)
        roots = {output: gradient for output, gradient in zip(outputs, gradients, strict=True) if output.requires_grad}
        try:
            with torch.autocast(GRAPH_DEVICE_TYPE, enabled=False):
                results = torch.autograd.grad(list(roots), parameters, list(roots.values()), allow_unused=True)
        finally:
            self._writer.join_stream()
        for parameter, gradient in zip(parameters, results, strict=True):
            if gradient is not None:
                self._writer.write(parameter, gradient)
        return self._writer.pop_written()
