"""The decoder and its cross-entropy as one operation, so that the logits are written once and never kept."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ulmfit.kernels.graph import suits_triton

# (logits, targets, ignored id) -> each row's loss in float32. It overwrites the logits with their gradient.
CrossEntropy = Callable[[Tensor, Tensor, int], Tensor]

# Logits held at once. On a CPU, a larger block would be new memory from the system at every step.
BLOCK_LOGITS = {"cpu": 15_000_000, "cuda": 1_200_000_000}
CACHED_LOGITS = 500_000
NONE_IGNORED = -1


def decoder_loss(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, ignored: int) -> Tensor:
    """The summed cross-entropy of `hidden @ weight.T + bias`, over the targets other than `ignored`."""
    cross_entropy: CrossEntropy = torch_cross_entropy
    if suits_triton(hidden):
        from ulmfit.kernels.triton_loss import triton_cross_entropy

        cross_entropy = triton_cross_entropy
    if torch.is_grad_enabled():
        loss: Tensor = DecoderLoss.apply(hidden, weight, bias, targets, ignored, cross_entropy)
        return loss
    blocks = _logit_blocks(hidden, weight, bias, targets)
    return torch.cat([cross_entropy(logits, wanted, ignored) for _, logits, wanted in blocks]).sum()


def torch_cross_entropy(logits: Tensor, targets: Tensor, ignored: int) -> Tensor:
    rows = max(1, CACHED_LOGITS // logits.shape[1]) if logits.is_cpu else len(logits)
    counted, losses = (targets != ignored)[:, None], []
    for block, wanted, weight in zip(
        logits.split(rows), targets[:, None].split(rows), counted.split(rows), strict=True
    ):
        probabilities = block.softmax(1, dtype=torch.float32)
        right = probabilities.gather(1, wanted)
        losses.append(right.clamp_min(torch.finfo(torch.float32).tiny).log() * weight)
        block.copy_(probabilities.scatter_(1, wanted, right - 1).mul_(weight))
    return -torch.cat(losses)[:, 0]


def _logit_blocks(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    rows = max(1, BLOCK_LOGITS[hidden.device.type] // len(weight))
    for block, wanted in zip(hidden.split(rows), targets.split(rows), strict=True):
        yield block, torch.addmm(bias, block, weight.T), wanted


class DecoderLoss(torch.autograd.Function):
    """Computes the gradients in the forward pass, while each block of logits is at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor,
        targets: Tensor,
        ignored: int,
        cross_entropy: CrossEntropy,
    ) -> Tensor:
        losses, d_hidden = [], []
        d_weight, d_bias = torch.zeros_like(weight, dtype=torch.float32), torch.zeros_like(bias, dtype=torch.float32)
        for block, logits, wanted in _logit_blocks(hidden, weight, bias, targets):
            losses.append(cross_entropy(logits, wanted, ignored))
            d_hidden.append(logits @ weight)
            d_weight += logits.T @ block
            d_bias += logits.sum(0)
        ctx.save_for_backward(torch.cat(d_hidden).float(), d_weight, d_bias)
        return torch.cat(losses).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient.mul_(scale) for gradient in ctx.saved_tensors), None, None, None
