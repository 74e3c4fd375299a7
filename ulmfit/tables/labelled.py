"""From a table to rows that can be trained on or scored. Every row that is left out is counted."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ulmfit.columns import Columns, Origin
from ulmfit.errors import UserError
from ulmfit.tables.notation import Notation, Written, by_position, label_type, name_of, written
from ulmfit.tables.table import LABEL, Table, folded
from ulmfit.tables.texts import TextReader
from ulmfit.task import Task, names_in
from ulmfit.text.limits import CLASSES
from ulmfit.text.splits import text_columns

MARKED, UNMARKED = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n"}
FEWEST_SUSPECT_CLASSES = 50
HIDDEN = "-1"


@dataclass(frozen=True)
class Labelled:
    rows: pd.DataFrame  # as `ulmfit.text.splits` describes them, indexed by their number in the table
    task: Task
    origin: Origin
    count: int  # of the table's rows, usable or not
    notes: list[str]  # on how the table was read
    row_notes: list[str]  # on rows that were skipped or mended

    def names(self) -> set[str]:
        """Of the classes or labels."""
        return set() if self.task == "regression" else {name for label in self.rows[LABEL] for name in names_in(label)}


def read_labelled(
    table: Table, columns: Columns, task: Task | None, rename: Callable[[str], str | None] | None = None
) -> Labelled:
    """Without `task`, the labels show it. `rename` may give each class another name, or None for no label."""
    reader = TextReader(table, columns)
    names = [table.find(name) for name in columns.label] if table.named else [table.find(LABEL)]
    if shared := set(names) & set(reader.columns):
        raise UserError(f"{table.name} has {shared.pop()!r} as both the label and a text. Name different columns.")
    texts, cells, shifted, count = {}, {}, set(), 0
    for count, row, row_texts in reader.read(names):
        if all(_is_name(row.get(name), name) for name in [*names, *reader.columns]):
            reader.notes.add("Rows skipped for repeating the header", count)
        elif any(row_texts):
            texts[count], cells[count] = row_texts, [row.get(name) for name in names]
            if reader.may_be_shifted(row):
                shifted.add(count)
        elif any(map(name_of, row.values())):
            reader.notes.add("Rows skipped for lack of a text", count)
    try:
        values = _marked(cells, names, shifted) if len(names) > 1 else {row: cell for row, (cell,) in cells.items()}
        labels = {row: label for row, cell in values.items() if (label := written(cell)) is not None}
        places = by_position(labels) if len(names) == 1 else None
        labels = places or labels
        # In a shifted row, the label's cell holds the end of the text, which is no other row's label.
        sound = {label for row, label in labels.items() if row not in shifted}
        labels = {row: label for row, label in labels.items() if label in sound}
        notation = Notation.of(list(labels.values()), task, columns.separator)
        parsed = _parsed(labels, notation, rename)
    except UserError as error:
        raise UserError(f"{table.name}: {error}") from error
    for number in sorted(texts.keys() - parsed.keys()):
        reader.notes.add("Rows skipped for lack of a label", number)
    rows = pd.DataFrame([texts[row] for row in parsed], list(parsed), text_columns(columns.texts), dtype=object)
    rows[LABEL] = pd.Series(list(parsed.values()), list(parsed), float if notation.task == "regression" else object)
    origin = Origin(
        text=tuple(reader.columns),
        join=columns.join,
        label=tuple(names),
        separator=notation.separator,
        label_type="text" if rename else label_type(values[row] for row in parsed),
    )
    notes = [*table.notes, notation.doubt, _lookalikes(rows[LABEL]) if notation.task == "single" else ""]
    if places:
        notes.append("Its 0/1 lists were read by position: the labels are the places of the ones, counted from 0.")
    if len(names) > 1 and not task and notation.task == "single":
        notes.append("Each row marks one column, so they were read as classes. To allow several, give --task multi.")
    return Labelled(rows, notation.task, origin, count, list(filter(None, notes)), reader.notes.sentences())


def read_scored(table: Table, columns: Columns, task: Task, known: Collection[str]) -> Labelled:
    """Rows to score a model on, whose classes are `known`. Data sets hide a test row's label behind -1."""
    hides_labels = task == "single" and HIDDEN not in known
    labelled = read_labelled(
        table, columns, task, (lambda name: None if name == HIDDEN else name) if hides_labels else None
    )
    labels = labelled.rows[LABEL]
    if labels.empty or (task == "regression" and (labels == float(HIDDEN)).all()):
        raise UserError(" ".join([f"{table.name} has no labelled text to score.", *labelled.row_notes]))
    if (names := labelled.names()) and names.isdisjoint(known):
        raise UserError(
            f"{table.name} has none of the model's labels: it has {min(names)!r}, where the model has {min(known)!r}. "
            "Write them alike, or choose another column."
        )
    return labelled


def read_unlabelled(table: Table, columns: Columns) -> pd.DataFrame:
    """Where the table has one text in a row and `columns` two, the second is empty."""
    reader = TextReader(table, columns if table.named else Columns())
    rows = [[*texts, ""][: columns.texts] for _, _, texts in reader.read()]
    return pd.DataFrame(rows, columns=text_columns(columns.texts), dtype=object)


def require_trainable(labelled: Labelled, name: object, *, guessed: bool = False) -> None:
    """`guessed`: the user did not name the task, so classes that hardly repeat are taken for a mistake."""
    labels, column = labelled.rows[LABEL], ", ".join(map(repr, labelled.origin.label))
    different = set(map(tuple, labels) if labelled.task == "multi" else labels)
    if len(different) < 2:
        found = f"only the label {different.pop()!r}" if different else "no row with both a text and a label"
        wanted = "numbers" if labelled.task == "regression" else "labels"
        raise UserError(
            " ".join([f"{name} has {found}. Training needs at least two different {wanted}.", *labelled.row_notes])
        )
    classes = len(labelled.names())
    if classes > CLASSES:
        raise UserError(
            f"{name} has {classes:,} classes, and the limit is {CLASSES:,}. Is {column} the label's column?"
        )
    if guessed and labelled.task == "single" and classes > max(FEWEST_SUSPECT_CLASSES, 0.9 * len(labels)):
        raise UserError(
            f"{name} has {classes:,} classes in {len(labels):,} rows. Is {column} the label's column? "
            "If so, give --task."
        )


def _is_name(cell: Any, column: str) -> bool:
    return isinstance(cell, str) and len(cell) < 2 * len(column) + 2 and folded(cell) == folded(column)


def _marked(cells: dict[int, list[Any]], names: list[str], shifted: set[int]) -> dict[int, list[str]]:
    """The names of each row's marked columns. In a table that writes its zeros, a row of empty cells has no label."""
    marks = {row: [name_of(cell).casefold() for cell in each] for row, each in cells.items()}
    has_zeros, marked = any(not UNMARKED.isdisjoint(each) for each in marks.values()), {}
    for row, each in marks.items():
        if odd := [
            (name, mark) for name, mark in zip(names, each, strict=True) if mark not in {"", *MARKED, *UNMARKED}
        ]:
            if row not in shifted:
                raise UserError(f"Row {row:,} has {odd[0][1]!r} in {odd[0][0]!r}. Several label columns take 0 or 1.")
        elif any(each) or not has_zeros:
            marked[row] = [name for name, mark in zip(names, each, strict=True) if mark in MARKED]
    return marked


def _parsed(
    labels: dict[int, Written], notation: Notation, rename: Callable[[str], str | None] | None
) -> dict[int, Any]:
    meanings: dict[Written, Any] = {label: notation.parse(label) for label in dict.fromkeys(labels.values())}
    if rename:
        meanings = {label: rename(name) for label, name in meanings.items() if name is not None}
    return {row: meanings[label] for row, label in labels.items() if meanings.get(label) is not None}


def _lookalikes(labels: Iterable[str]) -> str:
    seen: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        other = seen.setdefault(re.sub(r"\.0*$", "", folded(unicodedata.normalize("NFKC", label))), label)
        if other != label:
            return f"{other!r} and {label!r} count as different classes. If they are one, spell them alike."
    return ""
