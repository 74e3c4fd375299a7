"""The AWD-LSTM encoder: an embedding and a stack of LSTM layers that ends as wide as it starts."""

import itertools
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from ulmfit.kernels.lstm import State, Weights, lstm
from ulmfit.nn.dropout import Dropout, draw_mask, dropped, masked
from ulmfit.settings import About


@dataclass(frozen=True, kw_only=True)
class Architecture:
    width: Annotated[int, About("of the embeddings and the last layer", at_least=1)] = 400
    hidden: Annotated[int, About("of the other layers", at_least=1)] = 1152
    layers: Annotated[int, About("LSTM layers", at_least=1)] = 3

    def widths(self) -> list[int]:
        """Of the embeddings, then of each layer's output."""
        return [self.width, *[self.hidden] * (self.layers - 1), self.width]


@dataclass(frozen=True)
class Draw:
    """One batch's weights and dropout masks. Every chunk of the batch is read with the same."""

    weights: list[Weights]
    word_mask: Tensor | None  # (vocabulary, 1)
    input_masks: list[Tensor | None]  # (rows, width), for each layer

    def select(self, rows: Tensor) -> "Draw":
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
        self.architecture = architecture
        self.embedding = nn.Parameter(torch.empty(vocabulary_size, architecture.width).uniform_(-0.1, 0.1))
        self.layers = nn.ModuleList(itertools.starmap(Layer, itertools.pairwise(architecture.widths())))

    def stack(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def gate_matrices(self) -> list[nn.Parameter]:
        return [matrix for layer in self.stack() for matrix in (layer.weight_ih, layer.weight_hh)]

    def zero_state(self, rows: int) -> list[State]:
        zeros = self.embedding.new_zeros
        return [State(zeros(rows, units), zeros(rows, units)) for units in self.architecture.widths()[1:]]

    def draw(self, rows: int, dropout: Dropout, dtype: torch.dtype) -> Draw:
        weights = [layer.draw(dropout.rate("weight"), dtype) for layer in self.stack()]
        input_masks = [
            draw_mask((rows, layer.input.shape[1]), dropout.rate("hidden" if depth else "input"), layer.input)
            for depth, layer in enumerate(weights)
        ]
        return Draw(
            weights, draw_mask((len(self.embedding), 1), dropout.rate("embedding"), self.embedding), input_masks
        )

    def forward(self, tokens: Tensor, state: list[State], draw: Draw) -> tuple[list[Tensor], list[State]]:
        """For `tokens` of shape (time, rows): the embeddings and each layer's outputs, and the final state."""
        words = masked(
            functional.embedding(tokens, self.embedding), None if draw.word_mask is None else draw.word_mask[tokens]
        )
        depths, new_state = [words.to(draw.weights[0].input.dtype)], []
        for weights, mask, start in zip(draw.weights, draw.input_masks, state, strict=True):
            outputs, end = lstm(masked(depths[-1], mask), weights, start)
            depths.append(outputs)
            new_state.append(end)
        return depths, new_state
