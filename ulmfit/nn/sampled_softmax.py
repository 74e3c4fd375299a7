"""The sampled softmax (Jean et al. 2015): a batch trains against its own targets and a sample of other tokens.

Each token joins the batch's vocabulary with a chance Q of its own, and log Q is taken from its logit. That makes the
softmax's denominator an unbiased estimate of the full one, and equal to it once every chance has reached one.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

FLATTENING = 0.5  # a power of the counts: a context can make a rare token far likelier than it is on average
SIZE_STEP = 256  # kernels are compiled for each size, so a vocabulary is padded to a multiple of this


class Sample(NamedTuple):
    tokens: Tensor
    corrections: Tensor  # added to their logits
    places: Tensor  # of the targets, among the tokens


class Sampler:
    def __init__(self, counts: Tensor, negatives: int) -> None:
        weights = (counts + 1.0) ** FLATTENING
        self._chances = (negatives * weights / weights.sum()).clamp(max=1)

    def sample(self, targets: Tensor) -> Sample:
        # A target is there for certain, and only once: so a draw that hits one by accident counts for nothing.
        chances = self._chances.index_fill(0, targets, 1)
        tokens = (torch.rand_like(chances) < chances).nonzero()[:, 0]
        padding = (0, -len(tokens) % SIZE_STEP)
        return Sample(
            functional.pad(tokens, padding),
            functional.pad(-chances[tokens].log(), padding, value=-torch.inf),
            torch.searchsorted(tokens, targets),
        )
