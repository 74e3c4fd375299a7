"""BPT3C: a text of any length is read in chunks with the state carried, and gradients flow through its end.

Where that end starts depends on the text's own length alone, so its batch mates change nothing but the rounding.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ulmfit.kernels.lstm import State, suits_packing
from ulmfit.kernels.packing import Packing
from ulmfit.nn.encoder import Draw, Encoder
from ulmfit.nn.pooling import Summary
from ulmfit.text.batches import Texts
from ulmfit.text.tokenizer import PAD

CHUNKS_IN_SPAN = 8
TOKENS_AT_ONCE = 2048  # a few rows take several chunks together, since each call has a cost of its own


class Span(NamedTuple):
    """The outputs of at most a text's last `tokens` are kept. Whole chunks before them leave only a summary."""

    tokens: int
    chunk: int

    @classmethod
    def for_gradients(cls, tokens: int) -> Span:
        return cls(tokens, math.ceil(tokens / CHUNKS_IN_SPAN))

    def starts(self, lengths: Any) -> Any:
        """Where the kept part starts, for an array or a tensor of lengths."""
        return (lengths - self.tokens + self.chunk - 1).clip(min=0) // self.chunk * self.chunk


class Ending(NamedTuple):
    tokens: Tensor  # (time, rows): what is still to be read
    state: list[State]
    earlier: Summary  # of the last layer's outputs so far


class Reading(NamedTuple):
    """Of the texts' ends."""

    depths: list[Tensor]  # the embeddings and each layer's outputs, or the top's alone: (time, rows, width)
    real: Tensor  # (time, rows); false at padding
    earlier: Summary  # of the last layer's outputs before that


def read(encoder: Encoder, texts: Texts, draw: Draw, span: Span) -> Reading:
    return read_ending(encoder, read_beginning(encoder, texts, draw, span), draw)


@torch.no_grad()
def read_beginning(encoder: Encoder, texts: Texts, draw: Draw | None, span: Span, steps: int | None = None) -> Ending:
    """Texts that fit the span need no `draw`. The rest is padded to `steps`, or else to its longest."""
    device, lengths = encoder.device, texts.lengths()
    starts = span.starts(lengths)
    state = encoder.zero_state(len(lengths))
    earlier = Summary.empty(len(lengths), encoder.architecture.width, device)
    start = 0
    while len(unfinished := np.flatnonzero(starts > start)):
        assert draw
        chunks = max(1, TOKENS_AT_ONCE // (span.chunk * len(unfinished)))
        size = min(chunks * span.chunk, starts[unfinished].min() - start)
        rows = torch.from_numpy(unfinished).to(device, non_blocking=True)
        tokens = texts.select(unfinished).span(start, size).to(device, non_blocking=True)
        depths, carried = encoder(
            tokens, [State(hidden[rows], cell[rows]) for hidden, cell in state], draw.select(rows)
        )
        summary = Summary(*(part[rows] for part in earlier)).extended(depths[-1], tokens != PAD)
        for whole, update in zip([*state, earlier], [*carried, summary], strict=True):
            for part, new in zip(whole, update, strict=True):
                part[rows] = new.float()
        start += size
    return Ending(texts.span(starts, steps or int((lengths - starts).max())), state, earlier)


def read_ending(encoder: Encoder, ending: Ending, draw: Draw, *, top_only: bool = False) -> Reading:
    tokens, kept = ending.tokens.to(encoder.device), slice(-1 if top_only else 0, None)
    real = tokens != PAD
    learning = torch.is_grad_enabled() and any(parameter.requires_grad for parameter in encoder.parameters())
    steps, rows = tokens.shape
    if not (learning and tokens.is_cpu and suits_packing(steps, rows, max(encoder.architecture.widths()))):
        return Reading(encoder(tokens, ending.state, draw)[0][kept], real, ending.earlier)
    packing = Packing.of(real.sum(0).numpy())
    depths = [packing.padded(depth) for depth in encoder.packed(tokens, ending.state, draw, packing)[kept]]
    return Reading(depths, real[: len(packing.sizes)], ending.earlier)
