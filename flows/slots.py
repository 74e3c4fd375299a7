"""Shares the machine among training stages: a GPU for each, or `hardware.threads` of its cores."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from ulmfit.hardware import Hardware

GPUS_VARIABLE = "CUDA_VISIBLE_DEVICES"


class Slots:
    def __init__(self, count: int, gpus: Sequence[str] = ()) -> None:
        self.count, self._gpus = count, gpus
        self._free, self._changed = list(range(count)), threading.Condition()
        self._turn = threading.Lock()  # or stages that need one slot could keep one that needs several waiting

    @classmethod
    def of(cls, hardware: Hardware, jobs: int | None = None) -> Slots:
        if hardware.chosen_device().type == "cpu":
            return cls(jobs or max(1, available_cores() // hardware.threads))
        if hardware.device.startswith("cuda:"):
            return cls(jobs or 1)
        visible = os.environ.get(GPUS_VARIABLE, "").split(",")
        gpus = [visible[index] if visible[0] else str(index) for index in range(torch.cuda.device_count())]
        return cls(jobs or len(gpus), gpus)

    @contextmanager
    def taken(self, wanted: int) -> Iterator[dict[str, str]]:
        """Waits for so many, or for all there are. Yields the variables that keep a process to them."""
        if not (count := min(wanted, self.count)):
            yield {}
            return
        with self._turn, self._changed:
            self._changed.wait_for(lambda: len(self._free) >= count)
            mine, self._free = self._free[:count], self._free[count:]
        gpus = dict.fromkeys(self._gpus[slot % len(self._gpus)] for slot in mine if self._gpus)
        try:
            yield {GPUS_VARIABLE: ",".join(gpus)} if len(gpus) == wanted else {}
        finally:
            with self._changed:
                self._free = sorted([*self._free, *mine])
                self._changed.notify_all()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
