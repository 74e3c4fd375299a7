"""Gradual unfreezing: the top layer group trains first, and those below join one at a time."""

from torch import nn


def thawed_groups(epoch: float, thaw_epochs: float, groups: int) -> int:
    """How many groups train at `epoch`, which counts from zero and may be a fraction."""
    return groups if thaw_epochs == 0 else min(groups, 1 + int(epoch / thaw_epochs))


def thaw(groups: list[list[nn.Parameter]], count: int) -> None:
    """Lets the top `count` groups train, and freezes the others."""
    for depth, group in enumerate(reversed(groups)):
        for parameter in group:
            parameter.requires_grad_(depth < count)
