"""How training stages share a machine."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from flows import slots
from flows.slots import GPUS_VARIABLE, Slots
from ulmfit.hardware import Hardware


@pytest.fixture
def three_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setenv(GPUS_VARIABLE, "4,5,7")


def test_cores_are_shared_by_threads(monkeypatch):
    monkeypatch.setattr(slots, "available_cores", lambda: 14)
    assert [Slots.of(Hardware(device="cpu", threads=threads)).count for threads in (1, 4, 16)] == [14, 3, 1]


def test_no_two_stages_hold_one_gpu(three_gpus):
    shared, held, most = Slots.of(Hardware()), [], []

    def stage(wanted):
        with shared.taken(wanted) as variables:
            held.extend(mine := variables[GPUS_VARIABLE].split(","))
            most.append(sorted(held))
            time.sleep(0.01)
            for gpu in mine:
                held.remove(gpu)
        return len(mine)

    wanted = random.Random(0).choices([1, 1, 1, 2, 3], k=30)
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(stage, wanted)) == wanted
    assert all(len(set(gpus)) == len(gpus) for gpus in most)
    assert ["4", "5", "7"] in most


def test_a_named_gpu_or_too_few_jobs_hide_no_gpu(three_gpus):
    for shared, wanted in [(Slots.of(Hardware(device="cuda:2")), 1), (Slots.of(Hardware(), jobs=1), 2)]:
        with shared.taken(wanted) as variables:
            assert (shared.count, variables) == (1, {})
