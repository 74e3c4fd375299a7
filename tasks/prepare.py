"""Stage `prepare@target`: reads a target's rows, and sets its validation and test rows aside."""

import contextlib
import sys
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import pandas as pd

from tasks.data.cleaning import without_markup
from tasks.data.source import Source
from tasks.data.splits import MissingSplitError, split_table
from tasks.data.stored import Facts, Prepared
from tasks.layout import PREPARED
from tasks.stage import Stage
from ulmfit.errors import UserError, suggestion
from ulmfit.tables.labelled import HIDDEN, Labelled, read_labelled, read_scored, read_unlabelled, require_trainable
from ulmfit.text.splits import repetition, row_hashes, strata, stratified_order, text_columns, without


def run(stage: Stage) -> None:
    tables, facts = read_target(stage.settings("source", Source()))
    for note in [*facts.notes, *facts.caveats.values()]:
        print(f"{stage.target}: {note}", file=sys.stderr)
    Prepared(PREPARED / stage.target).write(tables, facts)


def read_target(source: Source) -> tuple[dict[str, pd.DataFrame], Facts]:
    read = _labelled_splits(source)
    tables = {name: _cleaned(labelled.rows, source) for name, labelled in read.items()}
    train = tables["train"]
    if "test" not in tables:
        held_out = row_hashes(train) < source.test_share
        train, tables["test"] = train[~held_out], train[held_out]
    scored = ["test", *source.more_tests]
    require_trainable(replace(read["train"], rows=train), f"{source.path}, less its test rows,")
    _require_scorable(source, train, {name: tables[name] for name in scored})
    tables["train"], tables["validation"] = source.split(train, source.task)

    unlabeled = pd.concat(
        [train[text_columns(source.texts)][:0], *(_texts(source, split) for split in source.unlabeled)]
    )
    tables["unlabeled"] = without(unlabeled, [tables[name] for name in [*scored, "validation"]])
    caveats = _caveats(source, read)
    if len(tables["train"]) > source.most_labels:
        caveats["few_labels"] = f"{source.most_labels:,} of {len(tables['train']):,} training rows kept their labels."
        tables["train"], spare = _few_labels(tables["train"], source)
        require_trainable(replace(read["train"], rows=tables["train"]), f"{source.path}, cut to most_labels,")
        tables["unlabeled"] = pd.concat([spare, tables["unlabeled"]])
    for name, split in source.predict.items():
        with contextlib.suppress(MissingSplitError):
            tables[name] = _texts(source, split, numbered=True)

    notes = [*(note for labelled in read.values() for note in labelled.notes), repetition(tables["test"], train)]
    return tables, Facts(
        task=source.task,
        origin=asdict(read["train"].origin),
        positive=source.positive,
        scored=scored,
        predicted=[name for name in source.predict if name in tables],
        rows={name: len(table) for name, table in tables.items()},
        notes=list(filter(None, dict.fromkeys(notes))),
        caveats=caveats,
    )


def _few_labels(rows: pd.DataFrame, source: Source) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that keep their labels, and the spare texts. Together they are the same for any number of labels."""
    rows = rows.iloc[stratified_order(strata(rows["label"].to_numpy(), source.task), source.seed)]
    spare = rows.iloc[source.most_labels :] if source.spare_text else rows.iloc[:0]
    return rows.iloc[: source.most_labels], spare[text_columns(source.texts)]


def _labelled_splits(source: Source) -> dict[str, Labelled]:
    def read(split: str, train: Labelled | None = None) -> Labelled:
        table = split_table(Path(source.path), split, [*source.text, *source.label], source)
        if source.classes:
            return read_labelled(table, source, source.task, partial(_class_name, source.classes))
        return (
            read_scored(table, source, source.task, train.names())
            if train
            else read_labelled(table, source, source.task)
        )

    splits = {"train": (train := read(source.train))}
    require_trainable(train, source.path)
    try:
        splits["test"] = read(source.test or "test", train)
    except MissingSplitError:
        if source.test:
            raise
    return splits | {name: read(split, train) for name, split in source.more_tests.items()}


def _class_name(classes: tuple[str, ...], label: str) -> str | None:
    if label.isdecimal() and int(label) < len(classes):
        return classes[int(label)]
    if label in classes and not label.isdecimal():
        return label
    if label == HIDDEN:
        return None
    raise UserError(f"A row has the label {label!r}, but `classes` names only 0 to {len(classes) - 1}.")


def _texts(source: Source, split: str, *, numbered: bool = False) -> pd.DataFrame:
    table = split_table(Path(source.path), split, source.text, source, may_be_lines=True)
    rows = _cleaned(read_unlabelled(table, source), source)
    if not (numbered and source.index):
        return rows.reset_index() if numbered else rows
    index = table.find(source.index)
    return rows.assign(index=[row.get(index) for row in table.rows([index])])


def _cleaned(rows: pd.DataFrame, source: Source) -> pd.DataFrame:
    if source.markup == "none":
        return rows
    names = text_columns(source.texts)
    return rows.assign(**{name: [without_markup(text, source.markup).strip() for text in rows[name]] for name in names})


def _require_scorable(source: Source, train: pd.DataFrame, tests: dict[str, pd.DataFrame]) -> None:
    classes = set(train["label"]) if source.task == "single" else set()
    if source.positive and source.positive not in classes:
        raise UserError(f"{source.path} has no class {source.positive!r}. {suggestion(source.positive, classes)}")
    for name, table in tests.items():
        if source.task == "regression" and table["label"].nunique() < 2:
            raise UserError(f"{source.path} has no two different labels in its {name} rows. Name a labelled split.")
        if table.empty or (classes and classes.isdisjoint(table["label"])):
            raise UserError(
                f"{source.path} has no {name} rows with a training row's label. Add some, or name a labelled split."
            )


def _caveats(source: Source, read: dict[str, Labelled]) -> dict[str, str]:
    sampled = [
        f"{name} has {read[name].count:,} of the published {rows:,} rows"
        for name, rows in source.published_rows.items()
        if name in read and read[name].count < rows
    ]
    caveats = {
        "sampled": sampled and f"Sampled: {', '.join(sampled)}.",
        "skipped": " ".join(
            f"In {name}: {' '.join(split.row_notes)}" for name, split in read.items() if split.row_notes
        ),
        "note": source.note,
    }
    return {name: str(caveat) for name, caveat in caveats.items() if caveat}
