"""Muon (Jordan et al. 2024) for an LSTM: each gate's block of a matrix is orthogonalised by itself."""

import torch
from torch import Tensor

MOMENTUM = 0.95
ADAMW_UPDATE_SIZE = 0.2  # the root mean square of AdamW's updates; matching it lets both share one learning rate


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Five Newton-Schulz steps, which bring the singular values of each of a stack of matrices near one."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT, dtype).mT
    estimate: Tensor = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)).to(dtype).contiguous()
    for _ in range(5):
        gram = estimate @ estimate.mT
        estimate = torch.baddbmm(
            estimate, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), estimate, beta=3.4445
        )
    return estimate


def muon_update(gradient: Tensor, momentum: Tensor, dtype: torch.dtype) -> Tensor:
    """The direction of descent for a matrix of four gates. It advances `momentum`."""
    momentum.lerp_(gradient, 1 - MOMENTUM)
    gates = gradient.lerp(momentum, MOMENTUM).unflatten(0, (4, -1))
    size: float = ADAMW_UPDATE_SIZE * max(gates.shape[1:]) ** 0.5
    return orthogonalize(gates, dtype).flatten(0, 1).float() * size
