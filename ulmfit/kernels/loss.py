"""The decoder and its cross-entropy as one operation, so that the logits are written once and never kept."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from ulmfit.kernels.graph import suits_triton
from ulmfit.kernels.products import add_product, product

# (logits, targets, ignored id) -> each row's loss in float32. It overwrites the logits with their gradient.
type CrossEntropy = Callable[[Tensor, Tensor, int], Tensor]

# Logits held at once. On a CPU, a larger block would be new memory from the system at every step.
BLOCK_LOGITS = {"cpu": 15_000_000, "cuda": 1_200_000_000}
CACHED_LOGITS = 500_000
ALIGNMENT = 8  # of a matrix's width, for a GPU's tensor cores
ROUNDED_SUMS = 12  # so many blocks may be summed in bfloat16; further ones would be lost in its rounding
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
    blocks = _logit_blocks(*_with_bias(hidden, weight, bias), targets)
    return torch.cat([cross_entropy(logits, wanted, ignored) for _, logits, wanted in blocks]).sum()


def torch_cross_entropy(logits: Tensor, targets: Tensor, ignored: int) -> Tensor:
    rows = max(1, CACHED_LOGITS // logits.shape[1]) if logits.is_cpu else len(logits)
    chances = []
    for block, wanted in zip(logits.split(rows), targets[:, None].split(rows), strict=True):
        probabilities = block.softmax(1, dtype=torch.float32)
        chances.append(probabilities.gather(1, wanted))
        block.copy_(probabilities)
    right, skipped = torch.cat(chances)[:, 0], targets == ignored
    logits[torch.arange(len(logits), device=logits.device), targets] = (right - 1).to(logits.dtype)
    if not logits.is_cpu or skipped.any():  # a GPU must not be asked
        logits.masked_fill_(skipped[:, None], 0)
    return -right.clamp_min(torch.finfo(torch.float32).tiny).log().masked_fill_(skipped, 0)


def _with_bias(hidden: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """The bias as one more column of the weights, which spares two passes over the logits."""
    spare = -(weight.shape[1] + 1) % ALIGNMENT
    return (
        functional.pad(hidden, (0, 1 + spare), value=1),
        torch.cat([weight, functional.pad(bias[:, None], (0, spare))], dim=1),
    )


def _logit_blocks(hidden: Tensor, weight: Tensor, targets: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    rows = max(1, BLOCK_LOGITS[hidden.device.type] // len(weight))
    for block, wanted in zip(hidden.split(rows), targets.split(rows), strict=True):
        yield block, product(block, weight.T), wanted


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
        width, (hidden, weight) = hidden.shape[1], _with_bias(hidden, weight, bias)
        losses, d_hidden, d_weight = [], [], torch.zeros_like(weight)
        for number, (block, logits, wanted) in enumerate(_logit_blocks(hidden, weight, targets)):
            losses.append(cross_entropy(logits, wanted, ignored))
            d_hidden.append(product(logits, weight))
            if number == ROUNDED_SUMS:
                d_weight = d_weight.float()
            add_product(d_weight, logits.T, block)
        ctx.save_for_backward(torch.cat(d_hidden)[:, :width], d_weight[:, :width], d_weight[:, width])
        return torch.cat(losses).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * scale for gradient in ctx.saved_tensors), None, None, None
