"""The processes that train one model together. Each holds all weights, and reads its own rows of every batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from ulmfit.errors import PassingError


@dataclass(frozen=True)
class Team:
    """All members must make the same calls in the same order. For a process alone, they do nothing."""

    rank: int = 0
    size: int = 1

    @property
    def rows(self) -> slice:
        return slice(self.rank, None, self.size)

    def summed(self, values: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            with _together():
                distributed.all_reduce(values)
        return values

    def total(self, *numbers: float) -> list[float]:
        return self.summed(torch.tensor(numbers, dtype=torch.float64)).tolist() if self.size > 1 else list(numbers)

    def gathered(self, values: Tensor) -> Tensor:
        """Every member's, stacked by rank."""
        everyones = values.new_zeros(self.size, *values.shape)
        everyones[self.rank] = values
        return self.summed(everyones)


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise PassingError(
            f"Another of the training's processes has ended. Run it again to go on. ({error})"
        ) from error
