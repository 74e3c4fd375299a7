"""Adversarial training (Miyato et al. 2017): each text's embeddings are nudged the way that most raises its loss."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ulmfit.kernels.lstm import Weights
from ulmfit.nn.encoder import Draw, Encoder
from ulmfit.text.tokenizer import PAD


class Adversary(NamedTuple):
    size: Tensor  # of a text's nudge, as a share of its embeddings' length
    loss: Callable[[Tensor], Tensor]  # of the network's outputs

    def nudged(
        self, draw: Draw, encoder: Encoder, texts: list[Tensor], outputs: Callable[[list[Draw]], Tensor]
    ) -> list[Draw]:
        """A draw for each of a row's texts. Finding them takes a pass with `draw`'s masks and fixed weights.

        The head treats that pass like any other: it draws its own masks, and its statistics take it in.
        """
        with torch.no_grad():
            words = [encoder.embed(tokens) * (tokens != PAD)[..., None] for tokens in texts]
        zeros = [torch.zeros_like(each, requires_grad=True) for each in words]
        fixed = [Weights(*(part.detach() for part in layer)) for layer in draw.weights]
        loss = self.loss(outputs([replace(draw, weights=fixed, nudge=zero) for zero in zeros]))
        return [
            replace(draw, nudge=slope / _lengths(slope).clamp(min=1e-20) * (self.size * _lengths(each)))
            for slope, each in zip(torch.autograd.grad(loss, zeros), words, strict=True)
        ]


def _lengths(texts: Tensor) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(texts, dim=(0, 2), keepdim=True)
    return lengths
