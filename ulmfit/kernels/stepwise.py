"""An LSTM layer as matrix products and cell updates, with its own backward pass.

Only the recurrent product runs step by step. The input's product and the weight gradients are each one large
product over all steps, which is where the time is saved. The cell state stays in float32.
"""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional


class Cells(Protocol):
    """The element-wise part of a step. `gates` are the pre-activations, of shape (rows, 4 * units)."""

    SPLITS: int  # the backward pass's recurrent product is computed as this many partial sums

    def forward(self, gates: Tensor, cell: Tensor, new_hidden: Tensor, new_cell: Tensor) -> None:
        """Fills `new_hidden` and `new_cell`."""

    def backward(
        self, gates: Tensor, cell: Tensor, new_cell: Tensor, d_output: Tensor, d_hidden: Tensor, d_cell: Tensor
    ) -> None:
        """Overwrites `gates` with their gradient, and moves `d_cell` one step back."""


class StepwiseLayer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        w_input: Tensor,
        w_recurrent: Tensor,
        bias: Tensor,
        hidden: Tensor,
        cell: Tensor,
        cells: Cells,
    ) -> tuple[Tensor, Tensor]:
        gates = functional.linear(inputs, w_input, bias)
        hiddens = inputs.new_empty(len(inputs) + 1, *hidden.shape)
        states = torch.empty_like(hiddens, dtype=torch.float32)
        hiddens[0], states[0] = hidden, cell
        for step, now in enumerate(gates):
            now.addmm_(hiddens[step], w_recurrent.T)
            cells.forward(now, states[step], hiddens[step + 1], states[step + 1])
        ctx.save_for_backward(inputs, w_input, w_recurrent, gates, hiddens, states)
        ctx.cells = cells
        return hiddens[1:], states[-1].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_outputs: Tensor, d_last_cell: Tensor) -> tuple[Tensor | None, ...]:
        inputs, w_input, w_recurrent, gates, hiddens, states = ctx.saved_tensors
        splits, (steps, rows, units) = ctx.cells.SPLITS, d_outputs.shape
        d_outputs, d_cell = d_outputs.contiguous(), d_last_cell.clone(memory_format=torch.contiguous_format)
        d_hidden = d_outputs.new_zeros(splits, rows, units)
        recurrent_parts = w_recurrent.view(splits, -1, units)
        needs = ctx.needs_input_grad
        for step in reversed(range(steps)):
            ctx.cells.backward(gates[step], states[step], states[step + 1], d_outputs[step], d_hidden, d_cell)
            if step or needs[4]:
                torch.bmm(gates[step].view(rows, splits, -1).transpose(0, 1), recurrent_parts, out=d_hidden)
        d_gates = gates.flatten(0, 1)
        return (
            (d_gates @ w_input).view(inputs.shape) if needs[0] else None,
            d_gates.T @ inputs.flatten(0, 1) if needs[1] else None,
            d_gates.T @ hiddens[:-1].flatten(0, 1) if needs[2] else None,
            d_gates.sum(0) if needs[3] else None,
            d_hidden.sum(0) if needs[4] else None,
            d_cell if needs[5] else None,
            None,
        )
