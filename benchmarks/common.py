"""What the benchmarks share. They need only the engine's dependencies, and fastai where it is the peer."""

import os
import platform
import sys
from pathlib import Path
from typing import Literal

import torch

from ulmfit.hardware import Hardware, Runtime


def data_folder() -> Path:
    if "ULMFIT_TEST_DATA" not in os.environ:
        sys.exit("Set ULMFIT_TEST_DATA to the folder with the benchmark data: see docs/development.md.")
    return Path(os.environ["ULMFIT_TEST_DATA"])


def announced_runtime(precision: Literal["auto", "float32"] = "auto") -> Runtime:
    runtime = Hardware(precision=precision, threads=torch.get_num_threads()).activate()
    machine = torch.cuda.get_device_name() if runtime.device.type == "cuda" else f"{platform.machine()} CPU"
    print(f"{machine}, {torch.get_num_threads()} threads, {runtime.dtype}, torch {torch.__version__}", flush=True)
    return runtime
