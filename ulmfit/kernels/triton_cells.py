"""The cell update as one Triton kernel each way, for CUDA graphs. `stepwise.Cells` describes the arguments."""

import triton
import triton.language as tl
from torch import Tensor

# The backward product has few output tiles and a long inner dimension: two halves fill more of the GPU.
SPLITS = 2
BLOCK = 256


@triton.jit
def _tanh(values):
    return 2 * tl.sigmoid(2 * values) - 1


@triton.jit
def _activated(first_gate, inside, units: tl.constexpr):
    enter = tl.sigmoid(tl.load(first_gate, inside, 0.0).to(tl.float32))
    forget = tl.sigmoid(tl.load(first_gate + units, inside, 0.0).to(tl.float32))
    candidate = _tanh(tl.load(first_gate + 2 * units, inside, 0.0).to(tl.float32))
    emit = tl.sigmoid(tl.load(first_gate + 3 * units, inside, 0.0).to(tl.float32))
    return enter, forget, candidate, emit


@triton.jit
def forward_kernel(gates, cell, new_hidden, new_cell, count, units: tl.constexpr, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    inside = at < count
    enter, forget, candidate, emit = _activated(gates + at // units * 4 * units + at % units, inside, units)
    updated = forget * tl.load(cell + at, inside, 0.0) + enter * candidate
    tl.store(new_cell + at, updated, inside)
    tl.store(new_hidden + at, emit * _tanh(updated), inside)


@triton.jit
def backward_kernel(
    gates,
    cell,
    new_cell,
    d_output,
    d_hidden,
    d_cell,
    count,
    units: tl.constexpr,
    splits: tl.constexpr,
    block: tl.constexpr,
):
    at = tl.program_id(0) * block + tl.arange(0, block)
    inside = at < count
    first_gate = gates + at // units * 4 * units + at % units
    enter, forget, candidate, emit = _activated(first_gate, inside, units)
    d_new_hidden = tl.load(d_output + at, inside, 0.0).to(tl.float32)
    for part in tl.static_range(splits):
        d_new_hidden += tl.load(d_hidden + part * count + at, inside, 0.0).to(tl.float32)
    squashed = _tanh(tl.load(new_cell + at, inside, 0.0))
    d_new_cell = tl.load(d_cell + at, inside, 0.0) + d_new_hidden * emit * (1 - squashed * squashed)
    tl.store(first_gate, d_new_cell * candidate * enter * (1 - enter), inside)
    tl.store(first_gate + units, d_new_cell * tl.load(cell + at, inside, 0.0) * forget * (1 - forget), inside)
    tl.store(first_gate + 2 * units, d_new_cell * enter * (1 - candidate * candidate), inside)
    tl.store(first_gate + 3 * units, d_new_hidden * squashed * emit * (1 - emit), inside)
    tl.store(d_cell + at, d_new_cell * forget, inside)


def forward(gates: Tensor, cell: Tensor, new_hidden: Tensor, new_cell: Tensor) -> None:
    count, units = cell.numel(), cell.shape[1]
    forward_kernel[(triton.cdiv(count, BLOCK),)](gates, cell, new_hidden, new_cell, count, units, BLOCK)


def backward(gates: Tensor, cell: Tensor, new_cell: Tensor, d_output: Tensor, d_hidden: Tensor, d_cell: Tensor) -> None:
    count, units = cell.numel(), cell.shape[1]
    backward_kernel[(triton.cdiv(count, BLOCK),)](
        gates, cell, new_cell, d_output, d_hidden, d_cell, count, units, SPLITS, BLOCK
    )
