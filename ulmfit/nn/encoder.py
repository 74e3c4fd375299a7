"""The AWD-LSTM encoder: an embedding and a stack of LSTM layers that ends as wide as it starts."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from ulmfit.errors import UserError
from ulmfit.kernels.lstm import State, Weights, lstm, packed_lstm
from ulmfit.kernels.packing import Packing
from ulmfit.kernels.wavefront import through_layers
from ulmfit.nn.adaptive import AdaptiveEmbedding
from ulmfit.nn.dropout import NO_DROPOUT, Dropout, draw_mask, dropped, masked
from ulmfit.settings import About

type Recurrence = Callable[[Tensor, Weights, State], tuple[Tensor, State]]
BAND_SHARES = (1 / 15, 1 / 3)  # of WikiText-103's words, these come near the published cutoffs of 20,000 and 60,000


@dataclass(frozen=True, kw_only=True)
class Architecture:
    width: Annotated[int, About("of the embeddings and the last layer", at_least=1)] = 400
    hidden: Annotated[int, About("of the other layers", at_least=1)] = 1152
    layers: Annotated[int, About("LSTM layers", at_least=1)] = 3
    embedding: Annotated[Literal["full", "adaptive"], About("full, or adaptive: narrower for rarer tokens")] = "full"
    softmax: Annotated[Literal["full", "adaptive"], About("full, or adaptive: tied to adaptive embeddings")] = "full"
    cutoffs: Annotated[
        tuple[int, ...], About("adaptive: the ranks at which bands start; []: by the vocabulary's size", at_least=1)
    ] = ()
    shrink: Annotated[int, About("adaptive: each band is this many times narrower than the last", at_least=1)] = 4

    def for_vocabulary(self, size: int) -> Architecture:
        """With its cutoffs filled in. It refuses what cannot be built."""
        if self.embedding == "full":
            if self.softmax == "adaptive":
                raise UserError(
                    "The adaptive softmax shares adaptive embeddings. Set architecture.embedding: adaptive."
                )
            return self
        cutoffs = self.cutoffs or tuple(math.ceil(size * share) for share in BAND_SHARES)
        if any(start >= end for start, end in itertools.pairwise([*cutoffs, size])):
            raise UserError(
                f"architecture.cutoffs {list(cutoffs)} must rise, and stay below the vocabulary's size, {size:,}."
            )
        return replace(self, cutoffs=cutoffs)

    def widths(self) -> list[int]:
        """Of the embeddings, then of each layer's output."""
        return [self.width, *[self.hidden] * (self.layers - 1), self.width]


@dataclass(frozen=True)
class Draw:
    """One batch's weights and dropout masks. Every chunk of the batch is read with the same."""

    weights: list[Weights]
    word_mask: Tensor | None  # (vocabulary, 1)
    input_masks: list[Tensor | None]  # (rows, width), for each layer
    input_rates: list[float]  # of ordinary dropout, which draws its masks as it reads
    nudge: Tensor | None = None  # added to the embeddings of the tokens that are read, and of their shape

    def select(self, rows: Tensor) -> Draw:
        return replace(self, input_masks=[None if mask is None else mask[rows] for mask in self.input_masks])


class Layer(nn.Module):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        bound = units**-0.5
        self.weight_ih = nn.Parameter(torch.empty(4 * units, inputs).uniform_(-bound, bound))
        self.weight_hh = nn.Parameter(torch.empty(4 * units, units).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(4 * units).uniform_(-bound, bound))

    def draw(self, weight_drop: float, dtype: torch.dtype) -> Weights:
        return Weights(self.weight_ih.to(dtype), dropped(self.weight_hh.to(dtype), weight_drop), self.bias.to(dtype))


class Encoder(nn.Module):
    def __init__(self, vocabulary_size: int, architecture: Architecture) -> None:
        super().__init__()
        self.vocabulary_size, self.architecture = vocabulary_size, architecture.for_vocabulary(vocabulary_size)
        self.embedding: nn.Parameter | AdaptiveEmbedding = (
            AdaptiveEmbedding(vocabulary_size, architecture.width, self.architecture.cutoffs, architecture.shrink)
            if architecture.embedding == "adaptive"
            else nn.Parameter(torch.empty(vocabulary_size, architecture.width).uniform_(-0.1, 0.1))
        )
        self.layers = nn.ModuleList(itertools.starmap(Layer, itertools.pairwise(architecture.widths())))

    @property
    def device(self) -> torch.device:
        return self.stack()[0].bias.device

    def embed(self, tokens: Tensor) -> Tensor:
        if isinstance(self.embedding, AdaptiveEmbedding):
            return self.embedding.forward(tokens)
        return functional.embedding(tokens, self.embedding)

    def embedding_weights(self) -> list[nn.Parameter]:
        return list(self.embedding.parameters()) if isinstance(self.embedding, AdaptiveEmbedding) else [self.embedding]

    def stack(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def gate_matrices(self) -> list[nn.Parameter]:
        return [matrix for layer in self.stack() for matrix in (layer.weight_ih, layer.weight_hh)]

    def zero_state(self, rows: int) -> list[State]:
        zeros = self.stack()[0].bias.new_zeros
        return [State(zeros(rows, units), zeros(rows, units)) for units in self.architecture.widths()[1:]]

    def draw(self, rows: int, dropout: Dropout, dtype: torch.dtype) -> Draw:
        weights = [layer.draw(dropout.rate("weight"), dtype) for layer in self.stack()]
        rates = [dropout.rate("hidden" if depth else "input") for depth in range(len(weights))]
        input_masks = [
            draw_mask((rows, layer.input.shape[1]), rate * dropout.variational, layer.input)
            for rate, layer in zip(rates, weights, strict=True)
        ]
        word_mask = draw_mask((self.vocabulary_size, 1), dropout.rate("embedding"), self.stack()[0].bias)
        return Draw(weights, word_mask, input_masks, [rate * (not dropout.variational) for rate in rates])

    def draw_for_inference(self, dtype: torch.dtype) -> Draw:
        """With no masks, it suits any number of rows."""
        draw = self.draw(0, NO_DROPOUT, dtype)
        return replace(draw, weights=[weights.for_inference() for weights in draw.weights])

    def forward(self, tokens: Tensor, state: list[State], draw: Draw) -> tuple[list[Tensor], list[State]]:
        """For `tokens` of shape (time, rows): the embeddings and each layer's outputs, and the final state."""
        return self._through(lstm, tokens, state, draw)

    def packed(self, tokens: Tensor, state: list[State], draw: Draw, packing: Packing) -> list[Tensor]:
        """The same outputs, packed. With texts that end apart, there is no one final state."""

        def layer(inputs: Tensor, weights: Weights, start: State) -> tuple[Tensor, State]:
            return packed_lstm(inputs, weights, start, packing), start

        draw = replace(draw.select(packing.owners), nudge=None if draw.nudge is None else packing.packed(draw.nudge))
        return self._through(layer, packing.packed(tokens), state, draw)[0]

    def _through(
        self, recur: Recurrence, tokens: Tensor, state: list[State], draw: Draw
    ) -> tuple[list[Tensor], list[State]]:
        words = self.embed(tokens) if draw.nudge is None else self.embed(tokens) + draw.nudge
        words = masked(words, None if draw.word_mask is None else draw.word_mask[tokens])
        layers = list(zip(draw.weights, draw.input_masks, draw.input_rates, strict=True))

        def run(inputs: Tensor, layer: tuple[Weights, Tensor | None, float], start: State) -> tuple[Tensor, State]:
            weights, mask, rate = layer
            return recur(dropped(masked(inputs, mask), rate), weights, start)

        return through_layers(run, words.to(draw.weights[0].input.dtype), layers, state)
