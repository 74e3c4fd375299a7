"""Each kernel's error against torch's own modules in float64. Shared by the CPU tests and the GPU tests."""

import torch
from torch import nn
from torch.nn import functional

from ulmfit.kernels.loss import DecoderLoss
from ulmfit.kernels.lstm import State, Weights

TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 2e-2}
IGNORED = 1


def worst_error(found, exact):
    errors = [(ours.cpu().double() - theirs).norm() / theirs.norm() for ours, theirs in zip(found, exact, strict=True)]
    return torch.stack(errors).max().item()  # unlike Python's max, it keeps a NaN


def lstm_error(implementation, dtype, device="cpu", steps=5, rows=7, width=10, units=44):
    """Over the outputs, the final state, and the gradients of the inputs, the weights and the first state."""
    torch.manual_seed(0)
    reference = nn.LSTM(width, units, dtype=torch.float64)
    shapes = [(steps, rows, width), (rows, units), (rows, units)]
    inputs, hidden, cell = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)
    leaves = [inputs, hidden, cell, reference.weight_ih_l0, reference.weight_hh_l0, reference.bias_ih_l0]
    outputs, (last_hidden, last_cell) = reference(inputs, (hidden[None], cell[None]))
    exact = [outputs, last_hidden[0], last_cell[0]]
    probes = [torch.randn_like(result) for result in exact]

    def with_gradients(results):
        total = sum((result.cpu().double() * probe).sum() for result, probe in zip(results, probes, strict=True))
        return [*results, *torch.autograd.grad(total, leaves)]

    summed_bias = reference.bias_ih_l0 + reference.bias_hh_l0
    weights = Weights(*(weight.to(device, dtype) for weight in (*leaves[3:5], summed_bias)))
    state = State(hidden.to(device, torch.float32), cell.to(device, torch.float32))
    outputs, state = implementation(inputs.to(device, dtype), weights, state)
    return worst_error(with_gradients([outputs, *state]), with_gradients(exact))


def loss_error(cross_entropy, dtype, device="cpu", rows=13, width=12, words=70):
    """Over the loss, and the gradients of the decoder's inputs, weight and bias."""
    torch.manual_seed(0)
    leaves = [
        (torch.randn(shape, dtype=torch.float64) * width**-0.25).requires_grad_()
        for shape in [(rows, width), (words, width), words]
    ]
    targets = torch.randint(words, (rows,))
    targets[:3] = torch.tensor([IGNORED, 0, words - 1])
    exact = functional.cross_entropy(functional.linear(*leaves), targets, ignore_index=IGNORED, reduction="sum")
    found = DecoderLoss.apply(*(leaf.to(device, dtype) for leaf in leaves), targets.to(device), IGNORED, cross_entropy)
    return worst_error(*([loss, *torch.autograd.grad(loss / 3, leaves)] for loss in (found, exact)))
