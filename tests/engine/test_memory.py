import platform

import psutil
import pytest
import torch
from torch import nn

from tests import tiny
from ulmfit.kernels import memory
from ulmfit.training.loop import Lesson, fit
from ulmfit.training.settings import Training

BLOCK, STEPS = 2**24, 30


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other C libraries are left as they are")
@pytest.mark.parametrize(("spare_blocks", "bounded"), [(4, True), (1000, False)])
def test_training_keeps_freed_memory_only_up_to_a_bound(spare_blocks, bounded, monkeypatch):
    monkeypatch.setattr(memory, "MOST_SPARE_BYTES", spare_blocks * BLOCK)
    network, held = nn.Linear(1, 1), []

    def losses(_):
        blocks.pop().fill_(1)  # each step uses and frees another part of the heap
        held.append(psutil.Process().memory_info().rss)
        return (network.bias.sum(),) * 2

    lesson = Lesson(
        name="toy",
        epochs=1,
        network=network,
        layer_groups=[list(network.parameters())],
        gate_matrices=[],
        batches=lambda _: range(STEPS),
        tokens_in=lambda _: 1,
        losses=losses,
        validate=dict,
        merit=lambda _: 0,
    )
    with memory.reusing_memory(then_returning=True):  # so that the blocks lie in the heap, and take no memory yet
        blocks = [torch.empty(BLOCK, dtype=torch.uint8) for _ in range(STEPS)]
    fit(lesson, Training(epochs=1, learning_rate=0.1), tiny.CPU, tiny.ignore)
    assert (max(held) - held[1] < STEPS / 2 * BLOCK) == bounded
