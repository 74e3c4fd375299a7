"""Which layer groups train when. Groups are numbered from the bottom up."""

from typing import Literal

from torch import nn

Unfreezing = Literal["all", "last", "gradual", "chain_thaw"]


def phases(unfreezing: Unfreezing, groups: int) -> list[range]:
    """The groups that train in each phase. The last phase runs to the end."""
    everything, top = range(groups), range(groups - 1, groups)
    return {
        "all": [everything],
        "last": [top],
        "gradual": [range(lowest, groups) for lowest in reversed(everything)],
        # Felbo et al. 2017: the new layer, each of the others from the bottom up, and then all.
        "chain_thaw": [top, *(range(group, group + 1) for group in range(groups - 1)), everything],
    }[unfreezing]


def thawed_groups(
    unfreezing: Unfreezing, groups: int, thaw_epochs: float | Literal["auto"], epochs: float, epoch: float
) -> range:
    """At `epoch`, which counts from zero and may be a fraction, in a run of `epochs`."""
    plan = phases(unfreezing, groups)
    # A run that is cut short of one epoch must still reach the lower groups.
    phase_epochs = min(1, epochs / len(plan)) if thaw_epochs == "auto" else thaw_epochs * min(1, epochs)
    return plan[min(int(epoch / phase_epochs), len(plan) - 1)] if phase_epochs else plan[-1]


def thaw(groups: list[list[nn.Parameter]], thawed: range) -> None:
    """Lets those groups train, and freezes the others."""
    for number, group in enumerate(groups):
        for parameter in group:
            parameter.requires_grad_(number in thawed)
