"""A language model's batches: the documents as one stream, cut into rows that are read side by side."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ulmfit.text.documents import Direction, Documents
from ulmfit.text.tokenizer import PAD

# AWD-LSTM draws lengths around the window, and around half of it one time in twenty. Each size needs a CUDA graph of
# its own, so here there are four. They are shares of the window, with their chances.
VARIABLE_SIZES = {0.5: 0.05, 0.9: 0.25, 1.0: 0.45, 1.1: 0.25}


class Windows:
    """Batches of shape (window + 1, rows). Each starts on the last token of the one before, so the state carries over.

    The stream is a ring: the first document's start token closes the last document. Given `shuffle`, the documents
    come in a random order and the last row is filled by going round again. Without it the row is padded, and every
    token is a target exactly once. Tokens are looked up as they are needed, so the stream is never built.
    With `variable` and `shuffle`, windows differ in length, so that a token's place in its window varies more.
    A process of a team reads only its `own_rows`.
    """

    def __init__(
        self,
        documents: Documents,
        direction: Direction,
        rows: int,
        window: int,
        shuffle: np.random.Generator | None = None,
        variable: bool = False,
        own_rows: slice = slice(None),
    ) -> None:
        self._documents, self._direction, self._padded = documents, direction, shuffle is None
        self._order = np.arange(len(documents)) if shuffle is None else shuffle.permutation(len(documents))
        self._starts = np.concatenate([[0], np.cumsum(documents.lengths()[self._order])])
        count = math.ceil(len(documents.ids) / (rows * window))
        sizes = np.full(count, window)
        if variable and shuffle is not None:
            shares = shuffle.choice(list(VARIABLE_SIZES), 3 * count, p=list(VARIABLE_SIZES.values()))
            sizes = np.maximum(2, window * shares).round().astype(int)
            sizes = sizes[: np.searchsorted(sizes.cumsum(), len(documents.ids) / rows) + 1]
        self._edges = np.concatenate([[0], sizes.cumsum()])
        self._row_starts = np.arange(rows)[own_rows, None] * self._edges[-1]

    def __len__(self) -> int:
        return len(self._edges) - 1

    @property
    def rows(self) -> int:
        return len(self._row_starts)

    def __iter__(self) -> Iterator[Tensor]:
        total = len(self._documents.ids)
        for start, end in itertools.pairwise(self._edges):
            places = self._row_starts + np.arange(start, end + 1)
            on_ring = places % total
            slots = np.searchsorted(self._starts, on_ring, side="right") - 1
            ids = self._documents.at(self._order[slots], on_ring - self._starts[slots], self._direction)
            if self._padded:
                ids[places > total] = PAD
            yield torch.from_numpy(np.ascontiguousarray(ids.T))
