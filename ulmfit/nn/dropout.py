"""AWD-LSTM's five dropouts. Each is variational: a mask drawn once for a batch, and so constant in time."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from torch import Tensor

from ulmfit.settings import About

Site = Literal["embedding", "input", "weight", "hidden", "output"]
HIGHEST_RATE = 0.95


@dataclass(frozen=True, kw_only=True)
class Dropout:
    multiplier: Annotated[float, About("scales all five rates", at_least=0)] = 1.0
    embedding: Annotated[float, About("whole words", at_least=0, below=1)] = 0.02
    input: Annotated[float, About("the first layer's input", at_least=0, below=1)] = 0.25
    weight: Annotated[float, About("the hidden-to-hidden weights", at_least=0, below=1)] = 0.2
    hidden: Annotated[float, About("between layers", at_least=0, below=1)] = 0.15
    output: Annotated[float, About("the last layer's output", at_least=0, below=1)] = 0.1
    variational: Annotated[bool, About("false: input, hidden and output get a new mask at each step")] = True

    def rate(self, site: Site) -> float:
        return min(HIGHEST_RATE, self.multiplier * float(getattr(self, site)))


NO_DROPOUT = Dropout(multiplier=0)


def draw_mask(shape: tuple[int, ...], rate: float, like: Tensor) -> Tensor | None:
    """Zeros at `rate`, and elsewhere the factor that keeps the mean. None at rate zero."""
    if rate == 0:
        return None
    # Four 16-bit draws from each random number: on a CPU, Bernoulli draws for weight drop take a fifth of a short step.
    count = math.prod(shape)
    bits = torch.empty(math.ceil(count / 4), dtype=torch.int64, device=like.device).random_(-(2**63), None)
    kept = bits.view(torch.int16)[:count].view(shape) >= round(rate * 2**16) - 2**15
    return kept.view(torch.uint8).to(like.dtype).div_(1 - rate)  # converting from bool is seven times slower


def masked(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else values * mask


def dropped(values: Tensor, rate: float) -> Tensor:
    return masked(values, draw_mask(values.shape, rate, values))
