"""Learning rates over time and over depth, as pure functions."""

import math
from typing import Literal

Schedule = Literal["slanted_triangle", "cosine", "constant"]


def rate_share(schedule: Schedule, step: int, steps: int, cut_fraction: float, ratio: float) -> float:
    """The share of the peak learning rate at `step`."""
    if schedule == "constant":
        return 1.0
    return cosine(step, steps, ratio) if schedule == "cosine" else slanted_triangle(step, steps, cut_fraction, ratio)


def cosine(step: int, steps: int, ratio: float) -> float:
    """One annealing from the peak to the lowest rate, with no warm-up (Loshchilov and Hutter 2017)."""
    return (1 + (1 + math.cos(math.pi * step / steps)) / 2 * (ratio - 1)) / ratio


def slanted_triangle(step: int, steps: int, cut_fraction: float, ratio: float) -> float:
    """A short linear rise, then a long linear fall."""
    cut = max(1, int(steps * cut_fraction))
    # The paper divides by cut * (1 / cut_fraction - 1), which sends the rate below zero in short runs.
    height = step / cut if step < cut else 1 - (step - cut) / max(1, steps - cut)
    return (1 + height * (ratio - 1)) / ratio


def discriminative_rates(top_rate: float, decay: float, groups: int) -> list[float]:
    """Each layer group's peak rate, from the bottom up."""
    return [top_rate / decay**depth for depth in reversed(range(groups))]
