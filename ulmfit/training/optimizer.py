"""AdamW, Muon or plain SGD, with a learning rate for each layer group.

Rates and step counts are tensors on the device, so that a CUDA graph can hold the update while the schedule moves on.
"""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ulmfit.hardware import Runtime
from ulmfit.training.muon import muon_update
from ulmfit.training.schedules import discriminative_rates
from ulmfit.training.settings import Training


class Optimizer:
    def __init__(
        self, groups: list[list[nn.Parameter]], gate_matrices: list[nn.Parameter], settings: Training, runtime: Runtime
    ) -> None:
        self._groups, self._settings, self._dtype = groups, settings, runtime.dtype
        self._parameters = [parameter for group in groups for parameter in group]
        self._muon = set(gate_matrices if settings.optimizer == "muon" else [])
        self._peaks = torch.tensor(
            discriminative_rates(settings.learning_rate, settings.layer_decay, len(groups)), device=runtime.device
        )
        self._rates = self._peaks.clone()
        stateful = [] if settings.optimizer == "sgd" else self._parameters
        self._momenta = {parameter: torch.zeros_like(parameter) for parameter in stateful}
        adaptive = [parameter for parameter in stateful if parameter not in self._muon]
        self._squares = {parameter: torch.zeros_like(parameter) for parameter in adaptive}
        self._steps = {parameter: parameter.new_zeros(()) for parameter in adaptive}

    def scale_rates(self, share: float) -> None:
        torch.mul(self._peaks, share, out=self._rates)

    def learning(self) -> list[nn.Parameter]:
        return [parameter for parameter in self._parameters if parameter.requires_grad]

    def descend(self) -> None:
        """One update of the parameters that have a gradient."""
        with torch.no_grad():
            norm = nn.utils.get_total_norm(each.grad for each in self._parameters if each.grad is not None)
            excess = (norm / self._settings.gradient_clip).clamp(min=1)
            for group, rate in zip(self._groups, self._rates, strict=True):
                for parameter in group:
                    if parameter.grad is not None:
                        self._update(parameter, parameter.grad, rate, excess)
                        parameter.grad = None

    def state_dict(self) -> list[Tensor]:
        return [*self._momenta.values(), *self._squares.values(), *self._steps.values()]

    def load_state_dict(self, state: list[Tensor]) -> None:
        for live, saved in zip(self.state_dict(), state, strict=True):
            live.copy_(saved)

    def _update(self, parameter: nn.Parameter, gradient: Tensor, rate: Tensor, excess: Tensor) -> None:
        """Dividing `gradient` by `excess` clips it. AdamW does so as it reads, which spares a pass."""
        decay = self._settings.weight_decay if parameter.ndim > 1 else 0.0
        if parameter not in self._squares:
            gradient.div_(excess)
            if parameter in self._muon:
                gradient = muon_update(gradient, self._momenta[parameter], self._dtype)
            parameter.sub_(gradient.add_(parameter, alpha=decay).mul_(rate))
            return
        momentum, (beta1, beta2) = self._momenta[parameter], self._settings.betas
        adamw(
            [parameter], [gradient], [momentum], [self._squares[parameter]], [], [self._steps[parameter]],
            fused=True, amsgrad=False, beta1=beta1, beta2=beta2, lr=rate, weight_decay=decay, eps=1e-8, maximize=False,
            grad_scale=excess,
        )  # fmt: skip
