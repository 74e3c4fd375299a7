"""Features of a pair of texts: each token attends to the other text, and is compared with what it finds there.

Attention follows the cosine similarity at every depth of the encoder, so it works before the head has learnt anything.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ulmfit.nn.bpt3c import Reading
from ulmfit.nn.dropout import dropped
from ulmfit.nn.pooling import POOLED_STATES, Pooling, pool

WIDTH = 256
GAIN = 10  # brings the entries of unit vectors, and differences between cosines, to about unit size
INITIAL_SHARPNESS = 5
SHARPNESS_PACE = 20  # a few numbers that must move far, at the head's learning rate


class Alignment(nn.Module):
    def __init__(self, widths: list[int], pooling: Pooling) -> None:
        super().__init__()
        self.pooling, self.features = pooling, 4 * POOLED_STATES[pooling] * WIDTH
        self.sharpness = nn.Parameter(torch.zeros(len(widths)))
        self.project = nn.Linear(sum(widths), WIDTH)
        self.compare = nn.Linear(4 * WIDTH + 2 * len(widths), WIDTH)

    def forward(self, first: Reading, second: Reading, dropout: float) -> Tensor:
        # Below, rows come first: (rows, time, width).
        units = [
            [functional.normalize(depth, dim=-1).transpose(0, 1) for depth in text.depths] for text in (first, second)
        ]
        cosines = torch.stack(
            [ours @ theirs.transpose(-1, -2) for ours, theirs in zip(*units, strict=True)], dim=1
        ).float()
        one, other = (_linear(self.project, dropped(torch.cat(text, dim=-1), dropout) * GAIN) for text in units)
        there = self._compared(one, other, cosines, first.real, second.real)
        back = self._compared(other, one, cosines.transpose(-1, -2), second.real, first.real)
        return torch.cat([there, back, (there - back).abs(), there * back], dim=1)

    def _compared(self, ours: Tensor, theirs: Tensor, cosines: Tensor, our_real: Tensor, their_real: Tensor) -> Tensor:
        """`cosines` has shape (rows, depths, our time, their time)."""
        padding = ~their_real.T[:, None, None, :]
        sharpness = INITIAL_SHARPNESS + SHARPNESS_PACE * self.sharpness[:, None, None]
        attention = (cosines * sharpness).sum(1, keepdim=True).masked_fill(padding, -torch.inf).softmax(-1)
        found = attention[:, 0].to(theirs.dtype) @ theirs
        closeness = torch.cat(
            [cosines.masked_fill(padding, -1).amax(-1), (cosines * attention).sum(-1)], dim=1
        ).transpose(-1, -2)
        evidence = [ours, found, (ours - found).abs(), ours * found, (GAIN * (closeness - 0.5)).to(ours.dtype)]
        compared = functional.gelu(_linear(self.compare, torch.cat(evidence, dim=-1)))
        return pool(self.pooling, compared.transpose(0, 1), our_real)


def _linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    return functional.linear(inputs, layer.weight.to(inputs.dtype), layer.bias.to(inputs.dtype))
