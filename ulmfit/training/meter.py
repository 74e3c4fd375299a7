"""Counts a run's steps, tokens and time, and reports the mean loss every few steps."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ulmfit.errors import UserError
from ulmfit.training.reports import Listener, Report

REPORTS = 100  # in a short run
MOST_STEPS_BETWEEN_REPORTS = 100
FEWEST_GPU_STEPS_BETWEEN_REPORTS = 20  # reading the loss leaves a GPU idle until the next batch is ready


class Meter:
    def __init__(self, name: str, steps: int, listener: Listener) -> None:
        self._name, self._steps, self._listener = name, steps, listener
        self._interval = min(MOST_STEPS_BETWEEN_REPORTS, math.ceil(steps / REPORTS))
        self._losses: list[Tensor] = []
        self._reports: list[Report] = []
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
        if ends_epoch or len(self._losses) >= max(self._interval, loss.is_cuda * FEWEST_GPU_STEPS_BETWEEN_REPORTS):
            mean, self._losses = torch.stack([each.to(loss.device) for each in self._losses]).mean().item(), []
            self._seconds = time.perf_counter() - self._started
            self.report({"loss": mean, "learning_rate": learning_rate})

    def report(self, values: dict[str, float]) -> None:
        require_finite(all(map(math.isfinite, values.values())), self.step)
        self._reports.append(Report(self._name, self.step, self._steps, self._tokens, self._seconds, values))
        self._listener(self._reports[-1])

    def state_dict(self) -> Any:
        seconds = time.perf_counter() - self._started
        return [self.step, self._tokens, seconds, self._losses, list(map(vars, self._reports))]

    def load_state_dict(self, state: Any) -> None:
        """The listener hears the earlier reports again, so that its curve is whole."""
        self.step, self._tokens, seconds, self._losses, reports = state
        self._reports = [Report(**report) for report in reports]
        for report in self._reports:
            self._listener(replace(report, replayed=True))
        self._started = time.perf_counter() - seconds


def require_finite(finite: bool, step: int) -> None:
    if not finite:
        raise UserError(
            f"Training diverged by step {step}: the loss or the weights are not finite. Lower learning_rate."
        )
