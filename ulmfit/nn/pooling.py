"""Concat pooling: the last, the largest and the mean output of each text, in float32."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

Pooling = Literal["concat", "last"]
POOLED_STATES = {"concat": 3, "last": 1}


class Summary(NamedTuple):
    """What pooling needs of outputs that have been let go. Each field has a row for each text."""

    largest: Tensor
    total: Tensor
    steps: Tensor

    @classmethod
    def empty(cls, rows: int, width: int, device: torch.device) -> Summary:
        zeros = torch.zeros(rows, width, device=device)
        return cls(torch.full_like(zeros, -torch.inf), zeros, torch.zeros(rows, 1, device=device))

    def extended(self, outputs: Tensor, real: Tensor) -> Summary:
        """With `outputs` of shape (time, rows, width) added, where `real`, of shape (time, rows), is true."""
        outputs, real = outputs.float(), real[..., None]
        return Summary(
            torch.maximum(self.largest, outputs.masked_fill(~real, -torch.inf).amax(0)),
            self.total + (outputs * real).sum(0),
            self.steps + real.sum(0),
        )


def concat_pool(outputs: Tensor, real: Tensor, earlier: Summary | None = None) -> Tensor:
    """Of shape (rows, 3 * width). Padding may be at either end."""
    steps, rows, width = outputs.shape
    summary = (earlier or Summary.empty(rows, width, outputs.device)).extended(outputs, real)
    last_step = (real * torch.arange(steps, device=real.device)[:, None]).amax(0)
    last = outputs.gather(0, last_step[None, :, None].expand(1, rows, width))[0]
    return torch.cat([last.float(), summary.largest, summary.total / summary.steps], dim=1)


def pool(pooling: Pooling, outputs: Tensor, real: Tensor, earlier: Summary | None = None) -> Tensor:
    return concat_pool(outputs, real, earlier)[:, : POOLED_STATES[pooling] * outputs.shape[2]]
