"""The files in which prepared data passes from stage to stage."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ulmfit.files import read_json, write_json
from ulmfit.text.documents import Documents

CORPUS_SPLITS = ("train", "validation", "test")


def corpus_line(document: str) -> str:
    return json.dumps(document, ensure_ascii=False) + "\n"


def corpus_documents(folder: Path, split: str) -> Iterator[str]:
    with (folder / f"{split}.jsonl").open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What later stages need to know of a target's rows."""

    task: Literal["single", "regression"]
    texts: int  # in a row; the tables name them text0 and text1
    columns: dict[str, Any]  # as the source names them
    positive: str
    majority: str  # the training split's commonest class
    scored: list[str]  # the first is "test"
    predicted: list[str]
    rows: dict[str, int]
    caveats: dict[str, str]  # to be shown wherever a score is


@dataclass(frozen=True)
class Prepared:
    """A table for each split: train, validation, unlabeled, and those that are scored or predicted."""

    folder: Path

    def write(self, tables: dict[str, pd.DataFrame], facts: Facts) -> None:
        write_json(self.folder / "facts.json", asdict(facts))
        for split, table in tables.items():
            table.to_parquet(self.folder / f"{split}.parquet", index=False)

    def facts(self) -> Facts:
        return Facts(**read_json(self.folder / "facts.json"))

    def column(self, split: str, name: str) -> np.ndarray:
        return np.asarray(pd.read_parquet(self.folder / f"{split}.parquet", columns=[name])[name].to_numpy())


def encoded_columns(folder: Path, split: str, facts: Facts) -> list[Documents]:
    return [Documents.open(folder / split / f"text{number}") for number in range(facts.texts)]
