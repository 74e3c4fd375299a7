"""The files in which prepared data passes from stage to stage."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ulmfit.files import read_json, write_json
from ulmfit.task import Task

CORPUS_SPLITS = ("train", "validation", "test")


def corpus_line(document: str) -> str:
    return json.dumps(document, ensure_ascii=False) + "\n"


def corpus_documents(folder: Path, split: str) -> Iterator[str]:
    with (folder / f"{split}.jsonl").open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What later stages need to know of a target's rows."""

    task: Task
    origin: dict[str, Any]
    positive: str
    scored: list[str]  # the first is "test"
    predicted: list[str]
    rows: dict[str, int]
    notes: list[str]  # on the files, and how they were read
    caveats: dict[str, str]  # to be shown wherever a score is


@dataclass(frozen=True)
class Prepared:
    """A table for each split: train, validation, unlabeled, and those that are scored or predicted."""

    folder: Path

    def write(self, tables: dict[str, pd.DataFrame], facts: Facts) -> None:
        write_json(self.folder / "facts.json", asdict(facts))
        # Training depends on this part alone, so that new test rows or a new note do not repeat it.
        few_labels = "few_labels" in facts.caveats
        write_json(self.folder / "task.json", {"task": facts.task, "origin": facts.origin, "few_labels": few_labels})
        for split, table in tables.items():
            table.to_parquet(self.folder / f"{split}.parquet", index=False)

    def facts(self) -> Facts:
        return Facts(**read_json(self.folder / "facts.json"))

    def task(self) -> dict[str, Any]:
        return dict(read_json(self.folder / "task.json"))

    def rows(self, split: str) -> pd.DataFrame:
        return pd.read_parquet(self.folder / f"{split}.parquet")
