"""The one LSTM function, with the fastest implementation for the device behind it."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from ulmfit.kernels import torch_cells
from ulmfit.kernels.graph import in_graphed_step, suits_triton
from ulmfit.kernels.stepwise import Cells, StepwiseLayer

# On a CPU in bfloat16, oneDNN's whole-layer backward pass is as fast as ours at 512 units, and half as fast at 1152.
STEPWISE_UNITS = 768


class Weights(NamedTuple):
    """In `nn.LSTM`'s gate order, with its two biases summed."""

    input: Tensor
    recurrent: Tensor
    bias: Tensor


class State(NamedTuple):
    hidden: Tensor
    cell: Tensor


def lstm(inputs: Tensor, weights: Weights, state: State) -> tuple[Tensor, State]:
    """One layer over `inputs` of shape (time, rows, width), computed in their dtype, which `weights` share."""
    if in_graphed_step() and suits_triton(inputs):
        from ulmfit.kernels import triton_cells

        return stepwise_lstm(inputs, weights, state, triton_cells)
    learning = torch.is_grad_enabled() and (inputs.requires_grad or weights.recurrent.requires_grad)
    if learning and inputs.is_cpu and inputs.dtype == torch.bfloat16 and state.hidden.shape[1] >= STEPWISE_UNITS:
        return stepwise_lstm(inputs, weights, state, torch_cells)
    return library_lstm(inputs, weights, state)


def stepwise_lstm(inputs: Tensor, weights: Weights, state: State, cells: Cells) -> tuple[Tensor, State]:
    outputs, cell = StepwiseLayer.apply(inputs, *weights, *state, cells)
    return outputs, State(outputs[-1], cell)


def library_lstm(inputs: Tensor, weights: Weights, state: State) -> tuple[Tensor, State]:
    """cuDNN on a GPU, oneDNN on a CPU."""
    start = [part.to(inputs.dtype)[None] for part in state]
    parameters = [*weights, torch.zeros_like(weights.bias)]
    with warnings.catch_warnings():
        # Weight drop makes new weights for every batch, so cuDNN has to pack them anyway.
        warnings.filterwarnings("ignore", "RNN module weights")
        outputs, hidden, cell = torch.lstm(
            inputs, start, parameters, True, 1, 0.0, torch.is_grad_enabled(), False, False
        )
    return outputs, State(hidden[0], cell[0])
