"""One step of training: by a process alone or by a team, eagerly or as a CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ulmfit.hardware import Runtime
from ulmfit.kernels.graph import GraphedStep
from ulmfit.training.optimizer import Optimizer

type Step = Callable[[Any], Tensor]  # takes a batch, and returns its loss


def build_step(
    losses: Callable[[Any], tuple[Tensor, Tensor]], optimizer: Optimizer, runtime: Runtime, graphable: bool
) -> Step:
    """For the parameters that are not frozen now."""
    team, learning = runtime.team, optimizer.learning()

    def fast(work: Step) -> Step:
        return GraphedStep(work, runtime.device) if graphable and runtime.device.type == "cuda" else work

    def alone(batch: Any) -> Tensor:
        loss, objective = losses(batch)
        objective.backward()
        optimizer.descend()
        return loss.detach()

    @fast
    def own_share(batch: Any) -> Tensor:
        """The loss and all gradients in one tensor. Their exchange stays outside the graph."""
        loss, objective = losses(batch)
        gradients = torch.autograd.grad(objective, learning, materialize_grads=True)
        return torch.cat([part.flatten() for part in (loss.detach(), *gradients)]).div_(team.size)

    def together(batch: Any) -> Tensor:
        packed = team.summed(own_share(batch))
        for parameter, gradient in zip(learning, packed[1:].split(list(map(torch.numel, learning))), strict=True):
            parameter.grad = gradient.view_as(parameter)
        optimizer.descend()
        return packed[0].clone()

    return fast(alone) if team.size == 1 else together
