"""The steps in torch operations, for CPUs. `stepwise.Cells` describes the arguments.

The forward pass leaves the activated gates for the backward pass.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ulmfit.kernels.products import product_with

_through_sigmoid, _through_tanh = torch.ops.aten.sigmoid_backward.grad_input, torch.ops.aten.tanh_backward.grad_input
_MINUS_ONE = torch.tensor(-1.0)


def forward(w_recurrent: Tensor, rows: int) -> Callable[..., None]:
    recur = product_with(w_recurrent.T, rows)

    def step(gates: Tensor, hidden: Tensor, cell: Tensor, new_hidden: Tensor, new_cell: Tensor) -> None:
        activated = recur(hidden).add_(gates).float()
        enter, forget, candidate, emit = activated.chunk(4, dim=1)
        # tanh(x) = 2 sigmoid(2x) - 1, so one pass over contiguous memory serves all four gates.
        candidate.add_(candidate)
        activated.sigmoid_()
        torch.add(_MINUS_ONE, candidate, alpha=2, out=candidate)
        gates.copy_(activated)
        torch.mul(forget, cell, out=new_cell).addcmul_(enter, candidate)
        new_hidden.copy_(_tanh(new_cell).mul_(emit))

    return step


def backward(w_recurrent: Tensor, rows: int) -> Callable[..., None]:
    recur, later = product_with(w_recurrent, rows), None

    def step(gates: Tensor, cell: Tensor, new_cell: Tensor, d_output: Tensor, d_cell: Tensor) -> None:
        nonlocal later
        d_hidden = d_output.to(torch.float32, copy=True)
        if later is not None:
            d_hidden[: len(later)].add_(recur(later).float())
        activated, squashed = gates.to(torch.float32, copy=True), _tanh(new_cell)
        enter, forget, candidate, emit = activated.chunk(4, dim=1)
        # Each gate's gradient takes its place, once nothing else needs the gate.
        through = d_hidden * emit
        _through_sigmoid(d_hidden.mul_(squashed), emit, grad_input=emit)
        d_cell += _through_tanh(through, squashed, grad_input=through)
        torch.mul(d_cell, enter, out=through)
        _through_sigmoid(torch.mul(d_cell, candidate, out=squashed), enter, grad_input=enter)
        _through_tanh(through, candidate, grad_input=candidate)
        torch.mul(d_cell, cell, out=through)
        d_cell *= forget
        _through_sigmoid(through, forget, grad_input=forget)
        later = gates.copy_(activated)

    return step


def _tanh(values: Tensor) -> Tensor:
    # Several times faster than torch.tanh on the processors measured.
    halves = (values + values).sigmoid_()
    return torch.add(_MINUS_ONE, halves, alpha=2, out=halves)
