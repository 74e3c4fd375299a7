"""A training step as a CUDA graph: thousands of small kernels, launched as one."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

SMALLEST_ROUNDING = 8

_graphed = ContextVar("graphed", default=False)
_living = WeakSet["GraphedStep"]()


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


def rounded_length(steps: int) -> int:
    """Each length needs a graph of its own, so there are only four to each doubling."""
    unit = max(SMALLEST_ROUNDING, 1 << (steps - 1).bit_length() >> 3)
    return steps + -steps % unit


@functools.cache
def side_stream(device: torch.device, purpose: object) -> torch.cuda.Stream:
    """They are kept, because cuBLAS gives each new stream a workspace for good."""
    return torch.cuda.Stream(device)


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Any
    result: Tensor


class GraphedStep:
    """Calls `step` by replaying a recording, one for each shape of batch. A batch is tensors, in tuples or lists.

    The first call is not recorded, since it sets up cuBLAS and the kernels. The recordings share their memory.
    """

    def __init__(self, step: Callable[[Any], Tensor], device: torch.device) -> None:
        self._step, self._device, self._stream = step, device, side_stream(device, "recording")
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        self._memory, self._warm = torch.cuda.graph_pool_handle(), False

    def __call__(self, batch: Any) -> Tensor:
        if not self._warm:
            return self._warm_up(self._copy(batch))
        tensors = tree_leaves(batch)
        if (shapes := tuple(tensor.shape for tensor in tensors)) not in self._recordings:
            self._recordings[shapes] = self._record(self._copy(batch))
        recording = self._recordings[shapes]
        for fixed, tensor in zip(tree_leaves(recording.batch), tensors, strict=True):
            fixed.copy_(tensor.pin_memory() if tensor.is_cpu else tensor, non_blocking=True)
        recording.graph.replay()
        return recording.result.clone()

    def _copy(self, batch: Any) -> Any:
        return tree_map(lambda tensor: tensor.to(self._device, copy=True), batch)

    def _warm_up(self, batch: Any) -> Tensor:
        # Left to the garbage collector, an earlier step's graphs could go during a recording, which spoils it, or
        # after one, taking along the cuBLAS workspace that it uses.
        while _living:
            _living.pop()._recordings.clear()
        _living.add(self)
        with self._aside():
            result = self._step(batch)
        self._warm = True
        torch.cuda.synchronize()
        torch.cuda.empty_cache()  # a recording can neither use the memory that is cached now, nor free it
        return result

    def _record(self, batch: Any) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        with self._aside():
            graph.capture_begin(self._memory, capture_error_mode="thread_local")
            try:
                return _Recording(graph, batch, self._step(batch))
            finally:
                graph.capture_end()

    @contextmanager
    def _aside(self) -> Iterator[None]:
        self._stream.wait_stream(torch.cuda.current_stream())
        token = _graphed.set(True)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            _graphed.reset(token)
        torch.cuda.current_stream().wait_stream(self._stream)
