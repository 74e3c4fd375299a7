"""An LSTM layer as matrix products and cell updates, with its own backward pass.

Only the recurrent product runs step by step. The input's product and the weight gradients are each one large
product over all steps, which is where the time is saved. The cell state stays in float32.

Tokens are packed: each step's rows follow the last step's, and a step may have fewer, so padding costs nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ulmfit.kernels.products import product, product_with


class Cells(Protocol):
    """The steps of one pass. `gates` come in as the input's share of the pre-activations: (rows, 4 * units)."""

    def forward(self, w_recurrent: Tensor, rows: int) -> Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], None]:
        """Its step takes `gates, hidden, cell`, fills `new_hidden, new_cell`, and leaves in `gates` what it needs."""

    def backward(self, w_recurrent: Tensor, rows: int) -> Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], None]:
        """Its step takes `gates, cell, new_cell, d_output`, overwrites `gates` with their gradient, and moves `d_cell`
        one step back. It is called from the last step on, and itself carries the gradient of the hidden state."""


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
        sizes: Sequence[int],
        cells: Cells,
    ) -> tuple[Tensor, Tensor]:
        """`sizes` are the steps' numbers of rows. Returns the packed outputs, and the last step's cells."""
        rows, units = hidden.shape
        gates = product_with(w_input.T, rows, bias)(inputs)
        hiddens = inputs.new_empty(rows + len(inputs), units)
        states = torch.empty_like(hiddens, dtype=torch.float32)
        hiddens[:rows], states[:rows] = hidden, cell
        (old_hiddens, new_hiddens), (old_states, new_states) = _by_step(hiddens, sizes), _by_step(states, sizes)
        step = cells.forward(w_recurrent, rows)
        for parts in zip(gates.split(sizes), old_hiddens, old_states, new_hiddens, new_states, strict=True):
            step(*parts)
        ctx.save_for_backward(inputs, w_input, w_recurrent, gates, hiddens, states)
        ctx.sizes, ctx.cells = sizes, cells
        return hiddens[rows:], new_states[-1].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_outputs: Tensor, d_last_cell: Tensor) -> tuple[Tensor | None, ...]:
        inputs, w_input, w_recurrent, gates, hiddens, states = ctx.saved_tensors
        sizes, rows, needs = ctx.sizes, ctx.sizes[0], ctx.needs_input_grad
        d_cell = states.new_zeros(rows, states.shape[1])
        d_cell[: sizes[-1]] = d_last_cell
        step = ctx.cells.backward(w_recurrent, rows)
        steps = zip(gates.split(sizes), *_by_step(states, sizes), d_outputs.contiguous().split(sizes), strict=True)
        for parts in reversed(list(steps)):
            step(*parts, d_cell[: len(parts[0])])
        old_hiddens = hiddens[:-rows] if sizes[-1] == rows else torch.cat(_by_step(hiddens, sizes)[0])
        return (
            product(gates, w_input) if needs[0] else None,
            product(gates.T, inputs) if needs[1] else None,
            product(gates.T, old_hiddens) if needs[2] else None,
            gates.sum(0) if needs[3] else None,
            product(gates[:rows], w_recurrent) if needs[4] else None,
            d_cell if needs[5] else None,
            None,
            None,
        )


def _by_step(states: Tensor, sizes: Sequence[int]) -> tuple[list[Tensor], list[Tensor]]:
    """Each step's states before it and after it. The first state lies ahead of the packed ones."""
    parts = list(states.split([sizes[0], *sizes]))
    return [part[:size] for part, size in zip(parts, sizes, strict=False)], parts[1:]
