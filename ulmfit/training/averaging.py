"""Weight averaging: the mean of the last snapshots, an exponential moving average, and NT-ASGD (Merity et al. 2018).

It follows the parameters, not the optimizer, so it covers frozen, tied and unused weights alike.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn

from ulmfit.errors import UserError
from ulmfit.settings import About

FEWEST_INTERVALS = 24


@dataclass(frozen=True, kw_only=True)
class Averaging:
    kind: Annotated[Literal["none", "snapshots", "ema", "nt_asgd"], About("none, snapshots, ema or nt_asgd")] = "none"
    every: Annotated[
        int | Literal["auto"],
        About(
            f"steps between snapshots or checks; auto: an epoch, or 1/{FEWEST_INTERVALS} of the run if less", at_least=1
        ),
    ] = "auto"
    snapshots: Annotated[int, About("snapshots: how many of the last are averaged", at_least=1)] = 5
    decay: Annotated[float, About("ema: a step's weight, over that of the next", at_least=0, below=1)] = 0.99
    patience: Annotated[
        int, About("nt_asgd: starts at a check that is worse than the best before the last so many", at_least=0)
    ] = 5

    def require_validation(self, present: bool) -> None:
        if self.kind == "nt_asgd" and not present:
            raise UserError("NT-ASGD needs validation text. Raise validation_share, or choose another averaging.kind.")


class Average:
    """Follows a network through a run of `steps`."""

    def __init__(self, network: nn.Module, settings: Averaging, steps: int, epoch_steps: int) -> None:
        self._network, self._settings, self._steps = network, settings, steps
        automatic = max(1, min(epoch_steps, math.ceil(steps / FEWEST_INTERVALS)))
        self._every = automatic if settings.every == "auto" else settings.every
        self._parameters = [parameter.detach() for parameter in network.parameters()]
        self._snapshots = deque[list[Tensor]](maxlen=settings.snapshots)
        self._running, self._count = list[Tensor](), 0
        self._merits, self._triggered = list[float](), False

    def awaits_check(self, step: int) -> bool:
        return self._settings.kind == "nt_asgd" and not self._triggered and self._is_due(step)

    def check(self, merit: float) -> None:
        """NT-ASGD's trigger, given a validation of the plain weights."""
        earlier = self._merits[: max(0, len(self._merits) - self._settings.patience)]
        self._triggered = merit < max(earlier, default=-math.inf)
        self._merits.append(merit)

    def update(self, step: int) -> None:
        """Takes in the weights after `step`, which counts from one."""
        kind, decay = self._settings.kind, self._settings.decay
        if kind == "snapshots" and self._is_due(step):
            self._snapshots.append([parameter.clone() for parameter in self._parameters])
            self._count = len(self._snapshots)
        elif kind == "ema" or self._triggered:
            self._count += 1
            # The moving average's weights sum to one from the start, or the first step would outlast a short run.
            share = (1 - decay) / (1 - decay**self._count) if kind == "ema" else 1 / self._count
            self._running = self._running or [parameter.clone() for parameter in self._parameters]
            torch._foreach_lerp_(self._running, self._parameters, share)

    def facts(self) -> dict[str, float]:
        """For the reports. NT-ASGD may never start."""
        return {} if self._settings.kind == "none" else {"averaged": self._count}

    @contextmanager
    def applied(self, refresh: Callable[[], None]) -> Iterator[None]:
        """In the block the network holds the average, if there is one yet. Then it is as it was."""
        if not self._count:
            yield
            return
        trained = copied_weights(self._network)
        # A running mean leaves a weight that never moved exactly as it is.
        for number, weights in enumerate(self._snapshots or [self._running], 1):
            torch._foreach_lerp_(self._parameters, weights, 1 / number)
        refresh()
        yield
        self._network.load_state_dict(trained)

    def state_dict(self) -> Any:
        return [[self._running, *self._snapshots], self._count, self._merits, self._triggered]

    def load_state_dict(self, state: Any) -> None:
        copies, self._count, self._merits, self._triggered = state
        self._running, *snapshots = ([tensor.to(self._parameters[0].device) for tensor in copy] for copy in copies)
        self._snapshots.extend(snapshots)

    def _is_due(self, step: int) -> bool:
        """Counted back from the end, so that the last step is one."""
        return (self._steps - step) % self._every == 0


def copied_weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: value.clone() for name, value in network.state_dict().items()}
