"""A language model's batches: the documents as one stream, cut into rows that are read side by side."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ulmfit.text.documents import Direction, Documents
from ulmfit.text.tokenizer import PAD


class Windows:
    """Batches of shape (window + 1, rows). Each starts on the last token of the one before, so the state carries over.

    The stream is a ring: the first document's start token closes the last document. Given `shuffle`, the documents
    come in a random order and the last row is filled by going round again. Without it the row is padded, and every
    token is a target exactly once. Tokens are looked up as they are needed, so the stream is never built.
    """

    def __init__(
        self,
        documents: Documents,
        direction: Direction,
        rows: int,
        window: int,
        shuffle: np.random.Generator | None = None,
    ) -> None:
        self._documents, self._direction, self._window, self._padded = documents, direction, window, shuffle is None
        self._order = np.arange(len(documents)) if shuffle is None else shuffle.permutation(len(documents))
        self._starts = np.concatenate([[0], np.cumsum(documents.lengths()[self._order])])
        self._count = math.ceil(len(documents.ids) / (rows * window))
        self._first_batch = np.arange(rows)[:, None] * self._count * window + np.arange(window + 1)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Tensor]:
        total = len(self._documents.ids)
        for index in range(self._count):
            places = self._first_batch + index * self._window
            on_ring = places % total
            slots = np.searchsorted(self._starts, on_ring, side="right") - 1
            ids = self._documents.at(self._order[slots], on_ring - self._starts[slots], self._direction)
            if self._padded:
                ids[places > total] = PAD
            yield torch.from_numpy(np.ascontiguousarray(ids.T))
