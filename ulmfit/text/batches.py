"""A classifier's batches: texts of like length, within a budget of tokens."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ulmfit.text.documents import Direction, Documents, Integers
from ulmfit.text.tokenizer import PAD

LENGTH_JITTER = 0.1


def length_batches(
    lengths: Integers, rows: int, token_budget: int, shuffle: np.random.Generator | None = None
) -> list[Integers]:
    """Row numbers, in batches of at most `rows` that fit `token_budget` once padded. A longer row stands alone.

    `lengths` has shape (rows, texts in a row). With `shuffle`, batch mates and the batches' order are random.
    """
    keys = lengths.sum(1) * (1.0 if shuffle is None else shuffle.lognormal(0, LENGTH_JITTER, len(lengths)))
    batches: list[Integers] = []
    for group in (
        np.array_split(np.argsort(keys, kind="stable"), math.ceil(len(lengths) / rows)) if len(lengths) else []
    ):
        fitting = max(1, token_budget // int(lengths[group].max(0).sum()))
        # Even parts: a small remainder would give batch norm poor statistics.
        batches += np.array_split(group, math.ceil(len(group) / fitting))
    return batches if shuffle is None else [batches[index] for index in shuffle.permutation(len(batches))]


class Texts(NamedTuple):
    """Some documents, read in one direction."""

    documents: Documents
    rows: Integers
    direction: Direction

    def lengths(self) -> Integers:
        return self.documents.offsets[self.rows + 1] - self.documents.offsets[self.rows]

    def select(self, chosen: Integers) -> "Texts":
        return self._replace(rows=self.rows[chosen])

    def span(self, starts: Integers | int, size: int) -> Tensor:
        """`size` tokens of each text from `starts` on, padded at the end, of shape (time, rows)."""
        positions = np.arange(size)[:, None] + starts
        inside = positions < self.lengths()
        return torch.from_numpy(np.where(inside, self.documents.at(self.rows, positions * inside, self.direction), PAD))
