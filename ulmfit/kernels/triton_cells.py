"""The cell update as one Triton kernel each way, for CUDA graphs. `stepwise.Cells` describes the arguments.

A graph has one shape, so every step has all rows. The forward pass leaves the pre-activations for the backward pass.
"""

from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

# The backward product has few output tiles and a long inner dimension: two halves fill more of the GPU.
SPLITS = 2
BLOCK = 256
OPTIONS = {"num_warps": 4, "enable_fp_fusion": True}  # Triton warns unless fusion is chosen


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


def forward(w_recurrent: Tensor, rows: int) -> Callable[..., None]:
    units = w_recurrent.shape[1]
    launch = partial(forward_kernel[(triton.cdiv(rows * units, BLOCK),)], **OPTIONS)

    def step(gates: Tensor, hidden: Tensor, cell: Tensor, new_hidden: Tensor, new_cell: Tensor) -> None:
        launch(gates.addmm_(hidden, w_recurrent.T), cell, new_hidden, new_cell, rows * units, units, BLOCK)

    return step


def backward(w_recurrent: Tensor, rows: int) -> Callable[..., None]:
    units, later = w_recurrent.shape[1], None
    launch = partial(backward_kernel[(triton.cdiv(rows * units, BLOCK),)], **OPTIONS)
    d_hidden, parts = w_recurrent.new_zeros(SPLITS, rows, units), w_recurrent.view(SPLITS, -1, units)

    def step(gates: Tensor, cell: Tensor, new_cell: Tensor, d_output: Tensor, d_cell: Tensor) -> None:
        nonlocal later
        if later is not None:
            torch.bmm(later.view(rows, SPLITS, -1).transpose(0, 1), parts, out=d_hidden)
        launch(later := gates, cell, new_cell, d_output, d_hidden, d_cell, rows * units, units, SPLITS, BLOCK)

    return step
