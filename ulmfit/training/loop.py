"""The one training loop. What differs between pretraining, LM fine-tuning and the classifier comes in as a `Lesson`."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ulmfit.errors import UserError
from ulmfit.hardware import Runtime
from ulmfit.kernels.graph import graphed
from ulmfit.training.averaging import Average, copied_weights
from ulmfit.training.optimizer import Optimizer
from ulmfit.training.reports import Listener, Report
from ulmfit.training.schedules import rate_share
from ulmfit.training.settings import Training
from ulmfit.training.unfreezing import thaw, thawed_groups

Batch = TypeVar("Batch")
Batch_co = TypeVar("Batch_co", covariant=True)

REPORTS = 100  # in a short run; reading the loss makes a GPU wait, so it is not read at every step
MOST_STEPS_BETWEEN_REPORTS = 100


class Epoch(Protocol[Batch_co]):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Batch_co]: ...


@dataclass(frozen=True, kw_only=True)
class Lesson(Generic[Batch]):
    name: str
    epochs: float
    network: nn.Module
    layer_groups: list[list[nn.Parameter]]  # from the bottom up
    gate_matrices: list[nn.Parameter]
    batches: Callable[[np.random.Generator], Epoch[Batch]]
    tokens_in: Callable[[Batch], int]
    losses: Callable[[Batch], tuple[Tensor, Tensor]]  # the loss to report, and the objective with its penalties
    validate: Callable[[], dict[str, float]]  # empty where there is nothing to validate on
    merit: Callable[[dict[str, float]], float]  # of a validation; the epoch with the highest is kept
    pace: Callable[[Batch], float] = lambda _: 1  # scales a batch's learning rate
    refresh: Callable[[], None] = lambda: None  # brings statistics up to date with averaged weights
    graphable: bool = False  # batches are tensors of a few shapes, and `losses` never waits for the GPU


def fit(lesson: Lesson[Any], settings: Training, runtime: Runtime, listener: Listener) -> dict[str, float]:
    """Trains `lesson.network` in place, keeps its best epoch's weights, and returns that epoch's validation."""

    def batches(epoch: int) -> Epoch[Any]:
        return lesson.batches(np.random.default_rng([settings.seed, epoch]))

    # A last, partial epoch has its share of the batches.
    plan = [math.ceil(len(batches(epoch)) * min(1, lesson.epochs - epoch)) for epoch in range(math.ceil(lesson.epochs))]
    steps, groups = sum(plan), lesson.layer_groups
    optimizer = Optimizer(groups, lesson.gate_matrices, settings, runtime)
    meter = _Meter(lesson.name, steps, listener)

    def step(batch: Any) -> Tensor:
        loss, objective = lesson.losses(batch)
        optimizer.descend(objective)
        return loss.detach()

    def validate() -> dict[str, float]:
        lesson.network.eval()
        with meter.paused():
            return lesson.validate()

    torch.manual_seed(settings.seed)
    average = Average(lesson.network, settings.averaging, steps, plan[0] if plan else 0)
    thawed_at = partial(thawed_groups, settings.unfreezing, len(groups), settings.thaw_epochs, lesson.epochs)
    thawed, best_scores, best_weights = None, dict[str, float](), None
    for epoch, count in enumerate(plan):
        epoch_batches = batches(epoch)
        lesson.network.train()
        for index, batch in enumerate(itertools.islice(epoch_batches, count)):
            if thawed != (thawed := thawed_at(epoch + index / len(epoch_batches))):
                thaw(groups, thawed)
                run = graphed(step, runtime.device) if lesson.graphable and runtime.device.type == "cuda" else step
            share = rate_share(settings.schedule, meter.step, steps, settings.cut_fraction, settings.rate_ratio)
            optimizer.scale_rates(share * lesson.pace(batch))
            meter.count(
                run(batch), lesson.tokens_in(batch), settings.learning_rate * share, ends_epoch=index + 1 == count
            )
            if average.awaits_check(meter.step):
                average.check(lesson.merit(validate()))
                lesson.network.train()
            average.update(meter.step)
        with average.applied(lesson.refresh):
            if scores := validate():
                meter.report({f"validation_{name}": value for name, value in scores.items()} | average.facts())
            if not best_scores or lesson.merit(scores) >= lesson.merit(best_scores):
                best_scores, best_weights = scores, copied_weights(lesson.network)
    if best_weights is not None:
        lesson.network.load_state_dict(best_weights)
    _require_finite(all(parameter.isfinite().all() for parameter in lesson.network.parameters()), meter.step)
    thaw(groups, range(len(groups)))
    lesson.network.eval()
    return best_scores or lesson.validate()


class _Meter:
    """Counts steps, tokens and time, and reports the mean loss every few steps."""

    def __init__(self, name: str, steps: int, listener: Listener) -> None:
        self._name, self._steps, self._listener = name, steps, listener
        self._interval = min(MOST_STEPS_BETWEEN_REPORTS, math.ceil(steps / REPORTS))
        self._losses: list[Tensor] = []
        self._started, self._seconds = time.perf_counter(), 0.0
        self.step = self._tokens = 0

    @contextmanager
    def paused(self) -> Iterator[None]:
        if self._losses:
            self._losses[-1].item()  # the steps that a GPU still has queued are training time
        began = time.perf_counter()
        yield
        self._started += time.perf_counter() - began

    def count(self, loss: Tensor, tokens: int, learning_rate: float, ends_epoch: bool) -> None:
        self.step += 1
        self._tokens += tokens
        self._losses.append(loss)
        if ends_epoch or len(self._losses) == self._interval:
            mean, self._losses = torch.stack(self._losses).mean().item(), []
            self._seconds = time.perf_counter() - self._started
            self.report({"loss": mean, "learning_rate": learning_rate})

    def report(self, values: dict[str, float]) -> None:
        _require_finite(all(map(math.isfinite, values.values())), self.step)
        self._listener(Report(self._name, self.step, self._steps, self._tokens, self._seconds, values))


def _require_finite(finite: bool, step: int) -> None:
    if not finite:
        raise UserError(
            f"Training diverged by step {step}: the loss or the weights are not finite. Lower learning_rate."
        )
