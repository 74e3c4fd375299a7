"""The encoder under a head of two linear blocks: over pooled outputs for one text, over their alignment for a pair."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from ulmfit.kernels.graph import rounded_length
from ulmfit.nn.adversary import Adversary
from ulmfit.nn.alignment import Alignment
from ulmfit.nn.bpt3c import Ending, Reading, Span, read_beginning, read_ending
from ulmfit.nn.dropout import NO_DROPOUT, Dropout, dropped
from ulmfit.nn.encoder import Draw, Encoder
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
        self.norm.get_buffer("num_batches_tracked").zero_()
        self._least_momentum = 0
        yield
        self._least_momentum = NORM_MOMENTUM

    def forward(self, features: Tensor, dropout: float) -> Tensor:
        mean, variance, batches = self.norm.buffers()
        # The statistics of a row or two would erase the features, so such a batch takes the running ones.
        if self.training and len(features) >= FEWEST_NORMALISED_ROWS:
            # A plain mean at first: the initial statistics would outlast a short run, and spoil its predictions.
            # Torch's own momentum is a Python number, which a CUDA graph could not change.
            momentum = batches.add_(1).reciprocal().clamp(min=self._least_momentum)
            for running, measured in zip((variance, mean), torch.var_mean(features.detach(), 0), strict=True):
                running.lerp_(measured, momentum)
            normalised = functional.batch_norm(features, None, None, self.norm.weight, self.norm.bias, training=True)
        else:
            normalised = functional.batch_norm(features, mean, variance, self.norm.weight, self.norm.bias)
        outputs: Tensor = self.linear(dropped(normalised, dropout))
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
                self(self.endings(texts, NO_DROPOUT, dtype), NO_DROPOUT, dtype)
        self.eval()

    @torch.no_grad()
    def endings(self, texts: list[Texts], dropout: Dropout, dtype: torch.dtype) -> list[Ending]:
        """Reads what lies before each text's span. The random state is put back, so `forward` draws the same masks."""
        gpus = [self.encoder.device] if self.encoder.device.type == "cuda" else []
        span, longest = Span.for_gradients(self.span), int(max(column.lengths().max() for column in texts))
        steps = rounded_length(min(longest, span.tokens)) if gpus else None
        with torch.random.fork_rng(gpus, enabled=longest > span.tokens):
            draw = self.encoder.draw(len(texts[0].rows), dropout, dtype) if longest > span.tokens else None
            return [read_beginning(self.encoder, column, draw, span, steps) for column in texts]

    def forward(
        self, endings: list[Ending], dropout: Dropout, dtype: torch.dtype, adversary: Adversary | None = None
    ) -> Tensor:
        def outputs(draws: list[Draw]) -> Tensor:
            read = partial(read_ending, self.encoder, top_only=not self.alignment)
            return self.outputs(list(map(read, endings, draws, strict=True)), dropout)

        draw = self.encoder.draw(endings[0].tokens.shape[1], dropout, dtype)
        if not adversary:
            return outputs([draw] * len(endings))
        texts = [ending.tokens.to(self.encoder.device) for ending in endings]
        return outputs(adversary.nudged(draw, self.encoder, texts, outputs))

    def outputs(self, readings: list[Reading], dropout: Dropout) -> Tensor:
        if self.alignment:
            features = self.alignment(*readings, dropout.rate("output"))
        else:
            depths, real, earlier = readings[0]
            features = pool(self.pooling, depths[-1], real, earlier)
        hidden = functional.relu(self.first_block(features, dropout.rate("output")))
        outputs: Tensor = self.second_block(hidden, INNER_DROPOUT if dropout.multiplier else 0)
        return outputs
