"""A training step as a CUDA graph: hundreds of small kernels, launched as one."""

import functools
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar

import torch
from torch import Tensor

_graphed = ContextVar("graphed", default=False)


def in_graphed_step() -> bool:
    """Outside a graph, launching a kernel from Python for each time step costs more than it saves."""
    return _graphed.get()


def suits_triton(tensor: Tensor) -> bool:
    return tensor.is_cuda and tensor.dtype == torch.bfloat16 and _has_triton()


@functools.cache
def _has_triton() -> bool:
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except Exception:  # it builds its launcher here, and fails in many ways without a C compiler or Python's headers
        return False
    return torch.cuda.get_device_capability() >= (8, 0)


def graphed(step: Callable[[Tensor], Tensor], device: torch.device) -> Callable[[Tensor], Tensor]:
    """`step`, with a graph for each shape of batch."""
    graphs = defaultdict[torch.Size, GraphedStep](lambda: GraphedStep(step, device))
    return lambda batch: graphs[batch.shape](batch)


class GraphedStep:
    """Calls `step` on batches of one shape: eagerly at first, then by replaying a recording of it.

    The eager calls are real steps. They compile the kernels and create the optimizer's state, which a graph cannot do.
    """

    EAGER_CALLS = 3

    def __init__(self, step: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self._step, self._device, self._calls = step, device, 0
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self, batch: Tensor) -> Tensor:
        if self._calls == 0:
            self._batch = torch.empty_like(batch, device=self._device)
        self._batch.copy_(batch.pin_memory(), non_blocking=True)
        self._calls += 1
        if self._calls <= self.EAGER_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._result = self._run()
            torch.cuda.current_stream().wait_stream(self._stream)
        else:
            if self._calls == self.EAGER_CALLS + 1:
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._result = self._run()
            self._graph.replay()
        return self._result.clone()

    def _run(self) -> Tensor:
        token = _graphed.set(True)
        try:
            return self._step(self._batch)
        finally:
            _graphed.reset(token)
