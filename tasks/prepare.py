"""Stage `prepare@target`: reads a target's rows, and sets its validation and test rows aside."""

import contextlib
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tasks.data.cleaning import without_markup
from tasks.data.source import Source
from tasks.data.splits import MissingSplitError, split_rows
from tasks.data.stored import Facts, Prepared, text_columns
from tasks.layout import PREPARED
from tasks.stage import Stage
from ulmfit.errors import UserError, suggestion
from ulmfit.text.splits import stratified_holdout, text_hash

MOST_CLASSES = 10_000


def run(stage: Stage) -> None:
    tables, facts = read_target(stage.settings("source", Source()))
    for caveat in facts.caveats.values():
        print(f"{stage.target}: {caveat}", file=sys.stderr)
    Prepared(PREPARED / stage.target).write(tables, facts)


def read_target(source: Source) -> tuple[dict[str, pd.DataFrame], Facts]:
    texts = text_columns(1 if source.join else len(source.text))
    read = _labelled_splits(source, texts)
    tables = {name: table[table["label"].notna() & (table[texts] != "").any(axis=1)] for name, table in read.items()}
    caveats = _caveats(source, read, tables)
    train = tables["train"]
    if "test" not in tables:
        held_out = _hashes(train, texts) < source.test_share
        train, tables["test"] = train[~held_out], train[held_out]
    scored = ["test", *source.more_tests]
    _require_usable(source, train, {name: tables[name] for name in scored})

    single = source.task == "single"
    share = min(source.validation_share, source.validation_rows / len(train))
    validating = stratified_holdout(
        _hashes(train, texts), train["label"].to_numpy() if single else np.zeros(len(train)), share
    )
    tables |= {"train": train[~validating], "validation": train[validating]}

    unlabeled = pd.concat([train[texts][:0], *(_read_split(source, split, texts) for split in source.unlabeled)])
    if len(unlabeled):
        seen_in_tests = np.concatenate([_hashes(tables[name], texts) for name in scored])
        unlabeled = unlabeled[~np.isin(_hashes(unlabeled, texts), seen_in_tests)]
    tables["unlabeled"] = unlabeled

    for name, split in source.predict.items():
        with contextlib.suppress(MissingSplitError):
            table = _read_split(source, split, texts, **({"index": source.index} if source.index else {}))
            tables[name] = table if source.index else table.reset_index()

    return tables, Facts(
        task=source.task,
        texts=len(texts),
        columns={"text": source.text, "join": source.join, "label": source.label},
        positive=source.positive,
        majority=train["label"].mode()[0] if single else "",
        scored=scored,
        predicted=[name for name in source.predict if name in tables],
        rows={name: len(table) for name, table in tables.items()},
        caveats=caveats,
    )


def _labelled_splits(source: Source, texts: list[str]) -> dict[str, pd.DataFrame]:
    def read(split: str) -> pd.DataFrame:
        table = _read_split(source, split, texts, label=source.label)
        return table.assign(label=[_label(value, source) for value in table["label"]])

    tables = {"train": read(source.train)}
    try:
        tables["test"] = read(source.test or "test")
    except MissingSplitError:
        if source.test:
            raise
    return tables | {name: read(split) for name, split in source.more_tests.items()}


def _read_split(source: Source, split: str, texts: list[str], **others: str) -> pd.DataFrame:
    count, rows = len(source.text), []
    for row in split_rows(Path(source.path), split, [*source.text, *others.values()]):
        parts = [without_markup("" if cell is None else str(cell), source.markup).strip() for cell in row[:count]]
        rows.append([*([" ".join(parts).strip()] if source.join else parts), *row[count:]])
    return pd.DataFrame(rows, columns=[*texts, *others], dtype=object)


def _label(value: Any, source: Source) -> str | float | None:
    """A class's name or a number; None where the row has no label."""
    if isinstance(value, list | dict):
        raise UserError(f"{source.path} has the label {value!r}. A row takes one class or one number.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # a column of whole numbers turns into floats once it has a gap
    written = "" if pd.isna(value) else str(value).strip()
    if not written or (source.classes and written == "-1"):
        return None
    if source.task == "regression":
        with contextlib.suppress(ValueError):
            if math.isfinite(number := float(written)):
                return number
        raise UserError(f"{source.path} has the label {written!r}, but regression needs a number such as 3.5.")
    if not source.classes or (written in source.classes and not written.isdecimal()):
        return written
    if not (written.isdecimal() and int(written) < len(source.classes)):
        raise UserError(
            f"{source.path} has the label {written!r}, but `classes` names only 0 to {len(source.classes) - 1}."
        )
    return source.classes[int(written)]


def _hashes(table: pd.DataFrame, texts: Sequence[str]) -> np.ndarray:
    return np.array([text_hash(row) for row in table[texts].itertuples(index=False)])


def _require_usable(source: Source, train: pd.DataFrame, tests: dict[str, pd.DataFrame]) -> None:
    labels = set(train["label"])
    if len(labels) < 2:
        raise UserError(
            f"{source.path} has {len(labels)} label(s) in its {len(train)} usable training rows. It needs at least two."
        )
    if source.task == "single" and len(labels) > MOST_CLASSES:
        raise UserError(
            f"{source.path} has over {MOST_CLASSES:,} classes, the limit. Is {source.label!r} the label's column?"
        )
    if source.positive and source.positive not in labels:
        raise UserError(
            f"{source.path} has no class {source.positive!r}. {suggestion(source.positive, map(str, labels))}"
        )
    for name, table in tests.items():
        if source.task == "regression" and table["label"].nunique() < 2:
            raise UserError(f"{source.path} has no two different labels in its {name} rows. Name a labelled split.")
        if table.empty or (source.task == "single" and labels.isdisjoint(table["label"])):
            raise UserError(
                f"{source.path} has no {name} rows with a training row's label. Add some, or name a labelled split."
            )


def _caveats(source: Source, read: dict[str, pd.DataFrame], usable: dict[str, pd.DataFrame]) -> dict[str, str]:
    sampled = [
        f"{name} has {len(read[name]):,} of the published {rows:,} rows"
        for name, rows in source.published_rows.items()
        if name in read and len(read[name]) < rows
    ]
    skipped = [f"{count:,} in {name}" for name in read if (count := len(read[name]) - len(usable[name]))]
    caveats = {
        "sampled": sampled and f"Sampled: {', '.join(sampled)}.",
        "skipped": skipped and f"Rows skipped for lack of a text or a label: {', '.join(skipped)}.",
        "note": source.note,
    }
    return {name: str(caveat) for name, caveat in caveats.items() if caveat}
