"""The one training loop. What differs between pretraining, LM fine-tuning and the classifier comes in as a `Lesson`."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ulmfit.hardware import Runtime
from ulmfit.kernels.memory import Sweeper, reusing_memory
from ulmfit.team import Team
from ulmfit.training.averaging import Average, copied_weights
from ulmfit.training.checkpoints import Checkpoints, Stateful
from ulmfit.training.meter import Meter, require_finite
from ulmfit.training.optimizer import Optimizer
from ulmfit.training.reports import Listener
from ulmfit.training.schedules import rate_share
from ulmfit.training.settings import Training
from ulmfit.training.steps import build_step
from ulmfit.training.unfreezing import thaw, thawed_groups

SEEDS_APART = 1_000_003  # so that no process repeats the dropout of a run with the next seed


class Epoch[Batch](Protocol):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Batch]: ...


@dataclass(frozen=True, kw_only=True)
class Lesson[Batch]:
    name: str
    epochs: float
    network: nn.Module
    layer_groups: list[list[nn.Parameter]]  # from the bottom up
    gate_matrices: list[nn.Parameter]
    batches: Callable[[np.random.Generator], Epoch[Batch]]
    tokens_in: Callable[[Batch], int]
    inputs: Callable[[Batch], Any] = lambda batch: batch  # for `losses`; the work that a CUDA graph cannot hold
    losses: Callable[[Any], tuple[Tensor, Tensor]]  # the loss to report, and the objective with its penalties
    validate: Callable[[], dict[str, float]]  # empty where there is nothing to validate on
    merit: Callable[[dict[str, float]], float]  # of a validation; the epoch with the highest is kept
    lead: Callable[[dict[str, float]], float] = lambda _: 0  # what the last epoch's merit may lack of this best one
    pace: Callable[[Batch], float] = lambda _: 1  # scales a batch's learning rate
    refresh: Callable[[], None] = lambda: None  # brings statistics up to date with averaged weights
    carried: Sequence[Tensor] = ()  # what `losses` passes from one batch to the next, in place
    graphable: bool = False  # inputs are tensors of a few shapes, and `losses` never waits for the GPU


@reusing_memory(then_returning=True)
def fit(
    lesson: Lesson[Any],
    settings: Training,
    runtime: Runtime,
    listener: Listener,
    checkpoints: Checkpoints | None = None,
) -> dict[str, float]:
    """Trains `lesson.network` in place, keeps the chosen epoch's weights, and returns that epoch's validation."""

    def batches(epoch: int) -> Epoch[Any]:
        return lesson.batches(np.random.default_rng([settings.seed, epoch]))

    # A last, partial epoch has its share of the batches.
    plan = [math.ceil(len(batches(epoch)) * min(1, lesson.epochs - epoch)) for epoch in range(math.ceil(lesson.epochs))]
    steps, groups, network = sum(plan), lesson.layer_groups, lesson.network
    optimizer, meter = Optimizer(groups, lesson.gate_matrices, settings, runtime), Meter(lesson.name, steps, listener)
    average, best = Average(network, settings.averaging, steps, plan[0] if plan else 0), _Best()
    parts: dict[str, Stateful] = {"network": network, "optimizer": optimizer, "average": average, "best": best}
    parts |= {"meter": meter, "surroundings": _Surroundings(lesson.carried, runtime.device, runtime.team)}
    name = f"{type(network).__name__} {lesson.name}"

    def validate() -> dict[str, float]:
        network.eval()
        with meter.paused():
            return lesson.validate()

    torch.manual_seed(settings.seed + runtime.team.rank * SEEDS_APART)
    if checkpoints:
        checkpoints.begin(name, parts)
    thawed_at = partial(thawed_groups, settings.unfreezing, len(groups), settings.thaw_epochs, lesson.epochs)
    thawed, sweeper = None, Sweeper()
    for epoch, count in enumerate(plan):
        if (done := meter.step - sum(plan[:epoch])) >= count:
            continue
        epoch_batches = batches(epoch)
        network.train()
        for index, batch in enumerate(itertools.islice(epoch_batches, done, count), done):
            if checkpoints:
                checkpoints.offer(name, parts)
            if thawed != (thawed := thawed_at(epoch + index / len(epoch_batches))):
                thaw(groups, thawed)
                step = build_step(lesson.losses, optimizer, runtime, lesson.graphable)
            share = rate_share(settings.schedule, meter.step, steps, settings.cut_fraction, settings.rate_ratio)
            optimizer.scale_rates(share * lesson.pace(batch))
            loss = step(lesson.inputs(batch))
            meter.count(loss, lesson.tokens_in(batch), settings.learning_rate * share, ends_epoch=index + 1 == count)
            if average.awaits_check(meter.step):
                average.check(lesson.merit(validate()))
                network.train()
            average.update(meter.step)
            sweeper.after_step()
        with average.applied(lesson.refresh):
            if scores := validate():
                meter.report({f"validation_{name}": value for name, value in scores.items()} | average.facts())
            lead = lesson.lead(best.scores) if best.scores and epoch + 1 == len(plan) else 0
            if not best.scores or lesson.merit(scores) + lead >= lesson.merit(best.scores):
                best.scores, best.weights = scores, copied_weights(network)
    if best.weights:
        network.load_state_dict(best.weights)
    require_finite(all(parameter.isfinite().all() for parameter in network.parameters()), meter.step)
    thaw(groups, range(len(groups)))
    network.eval()
    if checkpoints:
        checkpoints.finish(name, parts, lasting=("best", "meter"))
    return best.scores or lesson.validate()


@dataclass
class _Best:
    scores: dict[str, float] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)

    def state_dict(self) -> Any:
        return [self.scores, self.weights]

    def load_state_dict(self, state: Any) -> None:
        self.scores, self.weights = state


@dataclass(frozen=True)
class _Surroundings:
    """What else a step depends on: the state that the last one left, and the random generator's."""

    carried: Sequence[Tensor]
    device: torch.device
    team: Team

    def state_dict(self) -> Any:
        on_gpu = self.device.type == "cuda"
        random = torch.cuda.get_rng_state(self.device) if on_gpu else torch.get_rng_state()
        return [self.team.gathered(part) for part in (*self.carried, random)]

    def load_state_dict(self, state: Any) -> None:
        *carried, random = (part[self.team.rank].clone() for part in state)
        for live, saved in zip(self.carried, carried, strict=True):
            live.copy_(saved)
        torch.cuda.set_rng_state(random, self.device) if self.device.type == "cuda" else torch.set_rng_state(random)
