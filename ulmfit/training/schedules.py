"""Learning rates over time and over depth, as pure functions."""


def slanted_triangle(step: int, steps: int, cut_fraction: float, ratio: float) -> float:
    """The share of the peak learning rate at `step`: a short linear rise, then a long linear fall."""
    cut = max(1, int(steps * cut_fraction))
    # The paper divides by cut * (1 / cut_fraction - 1), which sends the rate below zero in short runs.
    height = step / cut if step < cut else 1 - (step - cut) / max(1, steps - cut)
    return (1 + height * (ratio - 1)) / ratio


def discriminative_rates(top_rate: float, decay: float, groups: int) -> list[float]:
    """Each layer group's peak rate, from the bottom up."""
    return [top_rate / decay**depth for depth in reversed(range(groups))]
