"""Which device computes, and in what precision."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

import torch

from ulmfit.errors import UserError
from ulmfit.pretrained import Size
from ulmfit.settings import About
from ulmfit.team import Team

MOST_THREADS = 16


@dataclass(frozen=True)
class Runtime:
    """Weights stay in float32; `dtype` is that of the matrix products."""

    device: torch.device
    dtype: torch.dtype
    team: Team = Team()


@dataclass(frozen=True, kw_only=True)
class Hardware:
    device: Annotated[str, About("auto, cpu, cuda or cuda:N")] = "auto"
    precision: Annotated[Literal["auto", "bfloat16", "float32"], About("auto: bfloat16 where the hardware has it")] = (
        "auto"
    )
    threads: Annotated[int, About("CPU threads of one stage", at_least=1)] = 2

    def chosen_device(self) -> torch.device:
        if self.device == "auto":
            return torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
        if self.device == "cpu":
            return torch.device("cpu")
        match = re.fullmatch(r"cuda(?::(\d+))?", self.device)
        if not match:
            raise UserError(f"The device cannot be {self.device!r}. Choose from: auto, cpu, cuda, cuda:N.")
        index = int(match[1] or 0)
        if index >= torch.cuda.device_count():
            raise UserError(
                f"The device is {self.device}, but torch sees {torch.cuda.device_count()} GPUs. Use auto or cpu."
            )
        return torch.device("cuda", index)

    def suitable_size(self) -> Size:
        # A GPU that is asked for by name may be on the machine that will run a workspace, not on this one.
        return "base" if self.device.startswith("cuda") or self.chosen_device().type == "cuda" else "small"

    def activate(self) -> Runtime:
        """Sets this process's thread count and current GPU."""
        device = self.chosen_device()
        torch.set_num_threads(self.threads)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        halved = self.precision == "bfloat16" or (self.precision == "auto" and has_bfloat16(device))
        return Runtime(device, torch.bfloat16 if halved else torch.float32)


def this_machine(device: str = "auto") -> Hardware:
    """With the threads that torch would use, which follow the cores and OMP_NUM_THREADS."""
    return Hardware(device=device, threads=min(torch.get_num_threads(), MOST_THREADS))


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.backends.mkldnn.is_available() and bool(torch.cpu._is_avx512_bf16_supported())
