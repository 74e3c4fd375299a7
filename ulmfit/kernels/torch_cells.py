"""The cell update in torch operations, for CPUs. `stepwise.Cells` describes the arguments."""

import torch
from torch import Tensor

SPLITS = 1

_through_sigmoid, _through_tanh = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward


def _activated(gates: Tensor) -> tuple[Tensor, ...]:
    # tanh(x) = 2 sigmoid(2x) - 1, so one pass over contiguous memory serves all four gates.
    activated = gates.to(torch.float32, copy=True)
    enter, forget, candidate, emit = activated.chunk(4, dim=1)
    candidate.mul_(2)
    activated.sigmoid_()
    return enter, forget, candidate.mul_(2).sub_(1), emit


def _tanh(values: Tensor) -> Tensor:
    # Several times faster than torch.tanh on the processors measured.
    return values.mul(2).sigmoid_().mul_(2).sub_(1)


def forward(gates: Tensor, cell: Tensor, new_hidden: Tensor, new_cell: Tensor) -> None:
    enter, forget, candidate, emit = _activated(gates)
    torch.mul(forget, cell, out=new_cell).addcmul_(enter, candidate)
    new_hidden.copy_(_tanh(new_cell).mul_(emit))


def backward(gates: Tensor, cell: Tensor, new_cell: Tensor, d_output: Tensor, d_hidden: Tensor, d_cell: Tensor) -> None:
    enter, forget, candidate, emit = _activated(gates)
    d_new_hidden, squashed = d_output.float() + d_hidden[0].float(), _tanh(new_cell)
    d_cell += _through_tanh(d_new_hidden * emit, squashed)
    d_enter, d_forget, d_candidate, d_emit = gates.chunk(4, dim=1)
    d_enter.copy_(_through_sigmoid(d_cell * candidate, enter))
    d_forget.copy_(_through_sigmoid(d_cell * cell, forget))
    d_candidate.copy_(_through_tanh(d_cell * enter, candidate))
    d_emit.copy_(_through_sigmoid(d_new_hidden * squashed, emit))
    d_cell *= forget
