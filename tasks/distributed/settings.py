"""The section `distributed` of `params.yaml`."""

import re
import sys
from dataclasses import dataclass
from typing import Annotated

import torch

from ulmfit.errors import UserError
from ulmfit.hardware import Hardware
from ulmfit.settings import About


@dataclass(frozen=True, kw_only=True)
class Distributed:
    processes: Annotated[int, About("on each machine, one for each GPU; each takes batch_size rows", at_least=1)] = 1
    nodes: Annotated[int, About("machines; the others run `ulmfit join ADDRESS`", at_least=1)] = 1
    address: Annotated[str, About("with several nodes: this machine's, as the others reach it")] = "127.0.0.1:29500"

    @property
    def size(self) -> int:
        return self.processes * self.nodes

    def slots(self) -> int:
        """Of this machine's. With several nodes it takes them all, since two stages cannot share the address."""
        return self.processes if self.nodes == 1 else sys.maxsize

    def host_and_port(self) -> tuple[str, int]:
        match = re.fullmatch(r"([\w.-]+):(\d{1,5})", self.address)
        if not (match and 0 < int(match[2]) < 2**16):
            raise UserError(f"The address must be a host and a port, such as 10.0.0.5:29500, not {self.address!r}.")
        return match[1], int(match[2])

    def require_devices(self, hardware: Hardware) -> None:
        if hardware.chosen_device().type == "cpu" or self.size == 1:
            return
        if ":" in hardware.device or self.processes > torch.cuda.device_count():
            raise UserError(
                f"distributed.processes is {self.processes}, and each takes a GPU of its own. Torch sees "
                f"{torch.cuda.device_count()}. Use no more, with hardware.device: auto or cuda."
            )
