"""The one LSTM function, with the fastest implementation for the device behind it."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from ulmfit.kernels import torch_cells
from ulmfit.kernels.graph import in_graphed_step, suits_triton
from ulmfit.kernels.packing import Packing
from ulmfit.kernels.products import suits_onednn
from ulmfit.kernels.stepwise import Cells, StepwiseLayer

WIDE, NARROW, MANY_ROWS, MANY_TOKENS = 768, 256, 24, 1024
LSTM_MODE = 2  # oneDNN's


class Weights(NamedTuple):
    """In `nn.LSTM`'s gate order, with its two biases summed."""

    input: Tensor
    recurrent: Tensor
    bias: Tensor

    def for_inference(self) -> Weights:
        """In oneDNN's own layout, into which each call would otherwise copy them. They then take no gradient."""
        if not suits_onednn(self.input):
            return self
        matrices = torch.ops.mkldnn._reorder_mkldnn_rnn_layer_weight(
            self.input.detach(), self.recurrent.detach(), self.recurrent.shape[1], False, True, False
        )
        return Weights(matrices[0], matrices[1], self.bias.detach())


class State(NamedTuple):
    hidden: Tensor
    cell: Tensor


def lstm(inputs: Tensor, weights: Weights, state: State) -> tuple[Tensor, State]:
    """One layer over `inputs` of shape (time, rows, width), computed in their dtype, which `weights` share."""
    if in_graphed_step() and suits_triton(inputs):
        from ulmfit.kernels import triton_cells

        return stepwise_lstm(inputs, weights, state, triton_cells)
    learning = torch.is_grad_enabled() and (inputs.requires_grad or weights.recurrent.requires_grad)
    if learning and inputs.is_cpu and max(weights.input.shape[1], state.hidden.shape[1]) >= WIDE:
        return stepwise_lstm(inputs, weights, state, torch_cells)
    return library_lstm(inputs, weights, state)


def suits_packing(steps: int, rows: int, width: int) -> bool:
    """For training on a CPU. oneDNN's whole-layer backward pass is half as fast as ours in wide layers. In others it
    is a little faster, but computes the padding, which outweighs that once enough rows hide Python's cost.
    It also asks for a large block of a new size in each pass, which with many tokens scatters gigabytes over the heap.
    """
    return width >= WIDE or (width >= NARROW and (rows >= MANY_ROWS or steps * rows >= MANY_TOKENS))


def packed_lstm(tokens: Tensor, weights: Weights, state: State, packing: Packing) -> Tensor:
    """On a CPU, over packed tokens. `state` has the batch's own order of rows."""
    start = (part[packing.rows] for part in state)
    outputs: Tensor = StepwiseLayer.apply(tokens, *weights, *start, packing.sizes, torch_cells)[0]
    return outputs


def stepwise_lstm(inputs: Tensor, weights: Weights, state: State, cells: Cells) -> tuple[Tensor, State]:
    steps, rows, _ = inputs.shape
    outputs, cell = StepwiseLayer.apply(inputs.flatten(0, 1), *weights, *state, [rows] * steps, cells)
    return outputs.unflatten(0, (steps, rows)), State(outputs[-rows:], cell)


def library_lstm(inputs: Tensor, weights: Weights, state: State) -> tuple[Tensor, State]:
    """cuDNN on a GPU, oneDNN on a CPU."""
    start = [part.to(inputs.dtype)[None] for part in state]
    parameters = [*weights, torch.zeros_like(weights.bias)]
    if weights.input.is_mkldnn:
        outputs, hidden, cell, _ = torch.ops.aten.mkldnn_rnn_layer(
            inputs.contiguous(), *parameters, *start, reverse=False, batch_sizes=[], mode=LSTM_MODE, num_layers=1,
            hidden_size=state.hidden.shape[1], has_biases=True, bidirectional=False, batch_first=False, train=False,
        )  # fmt: skip
        return outputs, State(hidden[0], cell[0])
    with warnings.catch_warnings():
        # Weight drop makes new weights for every batch, so cuDNN has to pack them anyway.
        warnings.filterwarnings("ignore", "RNN module weights")
        outputs, hidden, cell = torch.lstm(
            inputs, start, parameters, True, 1, 0.0, torch.is_grad_enabled(), False, False
        )
    return outputs, State(hidden[0], cell[0])
