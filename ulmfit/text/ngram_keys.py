"""A text's n-grams as whole numbers: its pieces, pairs of neighbouring pieces, and short runs of characters.

Runs cross the borders of pieces, so they find a word's stem however the tokenizer cuts each of its forms. They are read
from the ids, with operations that the ONNX export can hold.
"""

import sys

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ulmfit.text.tokenizer import PAD, Tokenizer

NO_KEY = -1  # stands for padding and repeats
PAIRS, RUNS = 2**31, 2**62  # where their keys start; a piece's key is its id
LONGEST_RUN, LETTERS = 4, 2**15  # so that a run's letters are the digits of one key
LONGEST_PIECE = 16  # a longer one is spelt by its beginning
CHUNK = 2**15  # tokens of a long text, whose keys would take far more memory than its distinct ones


def spellings_of(tokenizer: Tokenizer) -> Tensor:
    """A row for each piece: its letters, numbered from 1, and then zeros. A byte or a marker is one letter."""
    pieces = np.array(tokenizer.pieces(), f"U{LONGEST_PIECE}")
    points = pieces.view(np.uint32).reshape(len(pieces), -1)
    unspelt = np.flatnonzero(np.strings.startswith(pieces, "<") & np.strings.endswith(pieces, ">"))
    points[unspelt] = 0
    points[unspelt, 0] = (sys.maxunicode + 1 + unspelt) * (unspelt != PAD)
    return torch.from_numpy(np.unique(points).searchsorted(points).clip(max=LETTERS - 1)).int()


def keys_in(ids: Tensor, spellings: Tensor | None) -> Tensor:
    """Each row's keys, once each, for `ids` of shape (rows, time), padded at the end. Runs need `spellings`."""
    if len(ids) == 1 and ids.shape[1] > CHUNK:
        chunks = (ids[:, start : start + CHUNK] for start in range(0, ids.shape[1], CHUNK - LONGEST_RUN))
        distinct: Tensor = torch.cat([keys_in(chunk, spellings).unique() for chunk in chunks]).unique()
        return distinct[None]
    parts = [
        torch.where(ids == PAD, NO_KEY, ids),
        torch.where(ids[:, 1:] == PAD, NO_KEY, (ids[:, :-1] + 1) * PAIRS + ids[:, 1:]),
    ]
    if spellings is not None:
        runs = letters = _letters(ids, spellings)
        for _ in range(LONGEST_RUN):
            parts.append(torch.where(letters == 0, NO_KEY, RUNS + runs))
            letters = letters[:, 1:]
            runs = runs[:, :-1] * LETTERS + letters
    keys = torch.cat(parts, 1).sort(1).values
    return torch.cat([keys[:, :1], torch.where(keys[:, 1:] == keys[:, :-1], NO_KEY, keys[:, 1:])], 1)


def _letters(ids: Tensor, spellings: Tensor) -> Tensor:
    """Of shape (rows, letters), with zeros at the end."""
    spelt = functional.pad(spellings[ids].flatten(1).long(), (1, 0))
    places = spelt.sign().cumsum(1) * spelt.sign()  # the gaps all go to place 0
    return torch.zeros_like(spelt).scatter(1, places, spelt)[:, 1 : places.max() + 1]
