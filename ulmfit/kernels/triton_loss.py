"""Cross-entropy and its gradient as one Triton kernel, a row to a program."""

import torch
import triton
import triton.language as tl
from torch import Tensor

LARGEST_BLOCK = 32_768
OPTIONS = {"num_warps": 16, "enable_fp_fusion": True}  # Triton warns unless fusion is chosen


@triton.jit
def cross_entropy_kernel(logits, targets, losses, ignored: tl.constexpr, words: tl.constexpr, block: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    logits += row * words
    target = tl.load(targets + row)
    counted = (target != ignored).to(tl.float32)
    top = tl.full((), float("-inf"), tl.float32)
    total = tl.zeros((), tl.float32)
    picked = tl.zeros((), tl.float32)
    for start in range(0, words, block):
        at = start + tl.arange(0, block)
        values = tl.load(logits + at, at < words, float("-inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(values))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(values - new_top))
        top = new_top
        # Taken from the block: a load of its own would race with other warps' stores below.
        picked += tl.sum(tl.where(at == target, values, 0.0))
    normalizer = top + tl.log(total)
    tl.store(losses + row, (normalizer - picked) * counted)
    for start in range(0, words, block):
        at = start + tl.arange(0, block)
        values = tl.load(logits + at, at < words, float("-inf")).to(tl.float32)
        tl.store(logits + at, (tl.exp(values - normalizer) - (at == target).to(tl.float32)) * counted, at < words)


def triton_cross_entropy(logits: Tensor, targets: Tensor, ignored: int) -> Tensor:
    rows, words = logits.shape
    losses = torch.empty(rows, device=logits.device)
    block = min(triton.next_power_of_2(words), LARGEST_BLOCK)
    cross_entropy_kernel[(rows,)](logits, targets.contiguous(), losses, ignored, words, block, **OPTIONS)
    return losses
