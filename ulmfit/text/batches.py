"""A classifier's batches: texts of like length, within a budget of tokens."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ulmfit.text.documents import Direction, Documents, Integers
from ulmfit.text.tokenizer import PAD

LENGTH_JITTER = 0.1
FEW_ROWS = 8  # fewer are no faster, since reading the weights then takes the time
PRIOR_ROWS = 10  # of average length, added to each class so that a tiny one does not seem to differ


class Limits(NamedTuple):
    """On a batch for prediction."""

    rows: int
    tokens: int  # with padding; a longer row stands alone
    padding: int  # about what starting another batch costs, in tokens


def column_lengths(columns: Sequence[Documents]) -> Integers:
    """Of shape (rows, texts in a row)."""
    return np.stack([column.lengths() for column in columns], axis=1)


def prediction_batches(lengths: Integers, span: int, limits: Limits) -> list[Integers]:
    """Row numbers, from the shortest texts up. `lengths` has shape (rows, texts in a row).

    Only a text's last `span` tokens are padded and held.
    """
    order, batches = np.argsort(lengths.sum(1), kind="stable"), list[Integers]()
    while len(order):
        sizes = lengths[order[: limits.rows]].clip(max=span)
        counts = np.arange(1, len(sizes) + 1)
        padded = np.maximum.accumulate(sizes).sum(1) * counts
        thrifty = (padded - sizes.sum(1).cumsum() <= limits.padding) | (counts <= FEW_ROWS)
        batch, order = np.split(order, [max(1, np.sum(thrifty & (padded <= limits.tokens)))])
        batches.append(batch)
    return batches


def training_batches(
    lengths: Integers, strata: Integers, rows: int, token_budget: int, shuffle: np.random.Generator
) -> list[Integers]:
    """At most `rows` of like length that fit `token_budget`, in a random order. `strata` numbers each row's class.

    Classes that differ in length would fill separate batches, and batch norm would subtract what tells them apart. So
    lengths are blurred by as much as the classes differ. Shifting each class's lengths instead does harm: a row's
    length beside its batch mates' then gives its class away in training.
    """
    sizes = np.log(lengths.sum(1))
    sizes -= sizes.mean()
    typical = np.bincount(strata, sizes) / (np.bincount(strata) + PRIOR_ROWS)
    order = np.argsort(shuffle.normal(sizes, math.hypot(LENGTH_JITTER, typical[strata].std())))
    batches = _cut(order, lengths, rows, token_budget)
    return [batches[index] for index in shuffle.permutation(len(batches))]


def _cut(order: Integers, lengths: Integers, rows: int, token_budget: int) -> list[Integers]:
    batches: list[Integers] = []
    # The last two groups are made even, since a small remainder would give batch norm poor statistics. The others are
    # full, since each number of rows needs its own CUDA graphs.
    groups = np.split(order, range(rows, len(order), rows)) if len(order) else []
    if len(groups) > 1:
        groups[-2:] = np.array_split(np.concatenate(groups[-2:]), 2)
    for group in groups:
        fitting = max(1, token_budget // int(lengths[group].max(0).sum()))
        batches += np.array_split(group, math.ceil(len(group) / fitting))
    return batches


class Texts(NamedTuple):
    """Some documents, read in one direction."""

    documents: Documents
    rows: Integers
    direction: Direction

    def lengths(self) -> Integers:
        return self.documents.offsets[self.rows + 1] - self.documents.offsets[self.rows]

    def select(self, chosen: Integers) -> Texts:
        return self._replace(rows=self.rows[chosen])

    def span(self, starts: Integers | int, size: int) -> Tensor:
        """`size` tokens of each text from `starts` on, padded at the end, of shape (time, rows)."""
        positions = np.arange(size)[:, None] + starts
        inside = positions < self.lengths()
        return torch.from_numpy(np.where(inside, self.documents.at(self.rows, positions * inside, self.direction), PAD))
