"""The encoder under a head of two linear blocks: over pooled outputs for one text, over their alignment for a pair."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from ulmfit.nn.alignment import Alignment
from ulmfit.nn.bpt3c import Reading, read
from ulmfit.nn.dropout import NO_DROPOUT, Dropout, dropped
from ulmfit.nn.encoder import Encoder
from ulmfit.nn.pooling import POOLED_STATES, Pooling, pool
from ulmfit.settings import About
from ulmfit.text.batches import Texts

FEWEST_NORMALISED_ROWS = 4
NORM_MOMENTUM = 0.1
INNER_DROPOUT = 0.1


@dataclass(frozen=True, kw_only=True)
class Head:
    pooling: Annotated[Pooling, About("concat: the last, largest and mean output; or last")] = "concat"
    width: Annotated[int, About("between its two linear blocks", at_least=1)] = 128
    span: Annotated[
        int, About("gradients, and a pair's alignment, cover at most a text's last so many tokens", at_least=8)
    ] = 1024


class LinearBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm, self.linear = nn.BatchNorm1d(inputs), nn.Linear(inputs, outputs)
        self._least_momentum = NORM_MOMENTUM

    @contextmanager
    def measuring_anew(self) -> Iterator[None]:
        """Batch norm's statistics become the plain mean over the batches in the block."""
        self._batches().zero_()
        self._least_momentum = 0
        yield
        self._least_momentum = NORM_MOMENTUM

    def _batches(self) -> Tensor:
        return self.norm.get_buffer("num_batches_tracked")

    def forward(self, features: Tensor, dropout: float) -> Tensor:
        # The statistics of a row or two would erase the features, so such a batch takes the running ones.
        self.norm.train(self.training and len(features) >= FEWEST_NORMALISED_ROWS)
        if self.norm.training:
            # A plain mean at first: the initial statistics would outlast a short run, and spoil its predictions.
            self.norm.momentum = max(self._least_momentum, 1 / (int(self._batches()) + 1))
        outputs: Tensor = self.linear(dropped(self.norm(features), dropout))
        return outputs


class ClassifierNetwork(nn.Module):
    def __init__(self, encoder: Encoder, head: Head, texts: int, outputs: int) -> None:
        super().__init__()
        self.encoder, self.span, self.pooling = encoder, head.span, head.pooling
        self.alignment = Alignment(encoder.architecture.widths(), head.pooling) if texts == 2 else None
        pooled = POOLED_STATES[head.pooling] * encoder.architecture.width
        self.first_block = LinearBlock(self.alignment.features if self.alignment else pooled, head.width)
        self.second_block = LinearBlock(head.width, outputs)

    def layer_groups(self) -> list[list[nn.Parameter]]:
        """From the bottom up: the embedding, each layer, the head."""
        head = [parameter for name, parameter in self.named_parameters() if not name.startswith("encoder.")]
        return [self.encoder.embedding_weights(), *(list(layer.parameters()) for layer in self.encoder.layers), head]

    @torch.no_grad()
    def refresh_statistics(self, batches: Iterable[list[Texts]], dtype: torch.dtype) -> None:
        """Measures batch norm's statistics anew, for weights that never took a step themselves."""
        self.train()
        with self.first_block.measuring_anew(), self.second_block.measuring_anew():
            for texts in batches:
                self(texts, NO_DROPOUT, dtype)
        self.eval()

    def forward(self, texts: list[Texts], dropout: Dropout, dtype: torch.dtype) -> Tensor:
        draw = self.encoder.draw(len(texts[0].rows), dropout, dtype)
        return self.outputs([read(self.encoder, column, draw, self.span) for column in texts], dropout)

    def outputs(self, readings: list[Reading], dropout: Dropout) -> Tensor:
        if self.alignment:
            features = self.alignment(*readings, dropout.rate("output"))
        else:
            depths, real, earlier = readings[0]
            features = pool(self.pooling, depths[-1], real, earlier)
        hidden = functional.relu(self.first_block(features, dropout.rate("output")))
        outputs: Tensor = self.second_block(hidden, INNER_DROPOUT if dropout.multiplier else 0)
        return outputs
