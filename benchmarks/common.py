"""What the benchmarks share. They need only the engine's dependencies, and fastai where it is the peer."""

import os
import platform
import sys
from pathlib import Path
from typing import Literal

import pandas as pd
import torch

from flows.catalog import KNOWN_TARGETS
from tasks.data.cleaning import without_markup
from ulmfit.hardware import Hardware, Runtime
from ulmfit.text.splits import text_columns


def data_folder() -> Path:
    if "ULMFIT_TEST_DATA" not in os.environ:
        sys.exit("Set ULMFIT_TEST_DATA to the folder with the benchmark data: see docs/development.md.")
    return Path(os.environ["ULMFIT_TEST_DATA"])


def known_rows(name: str, split: str) -> pd.DataFrame:
    """A split of a known data set, without its markup. A row with no label gets the last class."""
    hub, source = KNOWN_TARGETS[name]
    table = pd.read_parquet(hub.folder_in(data_folder() / "hub") / f"{split}.parquet")
    columns = [table[column].map(lambda text: without_markup(text, source.markup)) for column in source.text]
    columns = [columns[0].str.cat(columns[1:], " ")] if source.join else columns
    labels = table[source.label[0]]
    rows = pd.DataFrame(dict(zip(text_columns(len(columns)), columns, strict=True)))
    return rows.assign(label=labels.map(source.classes.__getitem__) if source.classes else labels)


def announced_runtime(precision: Literal["auto", "float32"] = "auto") -> Runtime:
    runtime = Hardware(precision=precision, threads=torch.get_num_threads()).activate()
    machine = torch.cuda.get_device_name() if runtime.device.type == "cuda" else f"{platform.machine()} CPU"
    print(f"{machine}, {torch.get_num_threads()} threads, {runtime.dtype}, torch {torch.__version__}", flush=True)
    return runtime
