"""A batch without its padding: each step's tokens follow the last step's, and a text drops out once it has ended."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

ROWS_STEP = 4  # oneDNN compiles a kernel for each number of rows


class Packing(NamedTuple):
    rows: Tensor  # from the longest to the shortest
    sizes: list[int]  # how many of them each step takes
    times: Tensor  # of each packed token
    owners: Tensor  # each packed token's row

    @classmethod
    def of(cls, lengths: np.ndarray) -> Packing:
        rows, steps = np.argsort(-lengths, kind="stable"), np.arange(lengths.max())[:, None]
        sizes = (np.ceil((lengths > steps).sum(1) / ROWS_STEP).astype(int) * ROWS_STEP).clip(max=len(rows))
        times, ranks = np.nonzero(np.arange(len(rows)) < sizes[:, None])
        return cls(torch.from_numpy(rows), sizes.tolist(), torch.from_numpy(times), torch.from_numpy(rows[ranks]))

    def packed(self, padded: Tensor) -> Tensor:
        """From shape (time, rows, ...), padded at the end, to (tokens, ...)."""
        return padded[self.times, self.owners]

    def padded(self, packed: Tensor) -> Tensor:
        """From (tokens, width) to (time, rows, width). What stands at padding may be anything finite."""
        steps, rows = len(self.sizes), len(self.rows)
        flat = packed.new_zeros(steps * rows, packed.shape[1]).index_copy_(0, self.times * rows + self.owners, packed)
        return flat.view(steps, rows, -1)
