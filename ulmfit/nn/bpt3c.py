"""BPT3C: a text of any length is read in chunks with the state carried, and gradients flow through its end.

A text's chunks depend on its own length alone, so neither its outputs nor its gradients depend on its batch mates.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ulmfit.kernels.lstm import Packing, State
from ulmfit.nn.encoder import Draw, Encoder
from ulmfit.nn.pooling import Summary
from ulmfit.text.batches import Texts
from ulmfit.text.tokenizer import PAD

CHUNKS_IN_SPAN = 8


class Reading(NamedTuple):
    depths: list[Tensor]  # the embeddings and each layer's outputs over the texts' ends: (time, rows, width)
    real: Tensor  # (time, rows); false at padding
    earlier: Summary  # of the last layer's outputs before that


def kept_from(lengths: Any, span: int) -> Any:
    """For an array or a tensor of lengths: where the chunks start that hold a text's last `span` tokens at most."""
    chunk = math.ceil(span / CHUNKS_IN_SPAN)
    return (lengths - span + chunk - 1).clip(min=0) // chunk * chunk


def read(encoder: Encoder, texts: Texts, draw: Draw, span: int) -> Reading:
    """Keeps the outputs of at most the last `span` tokens of each text, and a summary of the others."""
    device, lengths, chunk = encoder.device, texts.lengths(), math.ceil(span / CHUNKS_IN_SPAN)
    starts = kept_from(lengths, span)
    state = encoder.zero_state(len(lengths))
    earlier = Summary.empty(len(lengths), encoder.architecture.width, device)
    with torch.no_grad():
        for start in range(0, starts.max(), chunk):
            unfinished = np.flatnonzero(starts > start)
            rows, tokens = (
                torch.from_numpy(unfinished).to(device),
                texts.select(unfinished).span(start, chunk).to(device),
            )
            depths, carried = encoder(
                tokens, [State(hidden[rows], cell[rows]) for hidden, cell in state], draw.select(rows)
            )
            summary = Summary(*(part[rows] for part in earlier)).extended(depths[-1], tokens != PAD)
            for whole, update in zip([*state, earlier], [*carried, summary], strict=True):
                for part, new in zip(whole, update, strict=True):
                    part[rows] = new.float()
    tokens = texts.span(starts, int((lengths - starts).max())).to(device)
    return Reading(encoder(tokens, state, draw, Packing.of(lengths - starts))[0], tokens != PAD, earlier)
