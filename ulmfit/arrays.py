"""Texts and labels as a Python program holds them: in lists, NumPy arrays or pandas."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ulmfit.columns import Columns
from ulmfit.errors import UserError
from ulmfit.metrics import objects
from ulmfit.tables.notation import label_type, name_of
from ulmfit.tables.table import TEXT, cell_text
from ulmfit.tables.texts import joined
from ulmfit.task import Task
from ulmfit.text.limits import require_within_limit
from ulmfit.text.splits import text_columns

SEVERAL = (list, tuple, set, frozenset, np.ndarray)


def text_rows(texts: Any, columns: Columns | None = None) -> pd.DataFrame:
    """`columns` are those of a trained model. A data frame that has them may have others too."""
    if isinstance(texts, pd.DataFrame):
        chosen = texts[list(columns.text)] if columns and set(columns.text) <= set(texts.columns) else texts
        texts = chosen.itertuples(index=False, name=None)
    elif isinstance(texts, str | bytes | dict) or not isinstance(texts, Iterable):
        raise UserError("The texts must be a list of strings, or of pairs of strings. For one text, give [text].")
    rows = []
    for number, row in enumerate(texts, 1):
        parts = [cell_text(None if _missing(part) else part) for part in (row if isinstance(row, SEVERAL) else [row])]
        rows.append(joined(parts, bool(columns and columns.join)))
        if not 1 <= len(rows[-1]) == len(rows[0]) <= 2:
            raise UserError(f"Row {number:,} has {len(parts)} texts. Give one in every row, or two in every row.")
        for text in rows[-1]:
            require_within_limit(text, "The texts", number)
    return pd.DataFrame(
        rows, columns=text_columns(len(rows[0]) if rows else (columns or Columns()).texts), dtype=object
    )


def text_names(texts: Any, count: int) -> tuple[str, ...]:
    """The columns in which `ulmfit predict` will look for these texts."""
    names: list[Any] = list(texts.columns) if isinstance(texts, pd.DataFrame) else [getattr(texts, "name", None)]
    if len(names) == count and all(isinstance(name, str) for name in names):
        return tuple(names)
    return (TEXT,) if count == 1 else (f"{TEXT}1", f"{TEXT}2")


def class_labels(labels: Any) -> tuple[Task, np.ndarray, dict[str, Any]]:
    """The task, each row's name or names, and what the model's origin needs to give them back in the same form."""
    given = labels.toarray() if sparse.issparse(labels) else labels
    rows = _plain_rows(given)
    if not any(isinstance(row, list) for row in rows):
        return "single", objects(map(_name, rows)), {"label_type": label_type(rows), **label_column(labels)}
    if not all(row is None or isinstance(row, list) for row in rows):
        raise UserError("Some rows have a list of labels and some do not. Give a list in every row.")
    widths = {len(row or ()) for row in rows}
    if len(widths) == 1 and widths.pop() > 1 and all(cell in (0, 1) for row in rows for cell in row):
        named = isinstance(given, pd.DataFrame)
        columns = list(given.columns) if named else list(range(len(rows[0])))
        names = tuple(map(name_of, columns))
        marked = ([name for name, cell in zip(names, row, strict=True) if cell] for row in rows)
        return "multi", objects(marked), {"label": names, "label_type": label_type(columns)}
    if getattr(given, "ndim", 1) > 1:
        raise UserError("A matrix of labels must hold only 0 and 1, with a column for each label.")
    sets = (None if row is None else sorted(set(filter(None, map(_name, row)))) for row in rows)
    return "multi", objects(sets), {"label_type": label_type(rows)}


def number_labels(labels: Any) -> np.ndarray:
    try:
        numbers = np.array(_plain_rows(labels), float)
    except (TypeError, ValueError) as error:
        raise UserError(f"A TextRegressor's labels must be numbers. ({error})") from error
    if numbers.ndim != 1 or np.isinf(numbers).any():
        raise UserError("A TextRegressor takes one finite number for each row.")
    return numbers


def _plain_rows(labels: Any) -> list[Any]:
    """In Python's own types. A matrix of one column is that column."""
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise UserError("The labels must be a list, with an entry for each row.")
    if getattr(labels, "ndim", 1) == 2:
        labels = np.asarray(labels, object)
        labels = labels[:, 0] if labels.shape[1] == 1 else labels
    return list(map(_plain, labels))


def _plain(value: Any) -> Any:
    if isinstance(value, SEVERAL):
        return list(map(_plain, value))
    return None if _missing(value) else value.item() if isinstance(value, np.generic) else value


def _missing(value: Any) -> bool:
    return not isinstance(value, str) and pd.isna(value) is True


def _name(label: Any) -> str | None:
    if not isinstance(label, str | int | float | None):
        raise UserError(f"The label {label!r} is not a string, a number or a boolean.")
    return (label if isinstance(label, str) else name_of(label)) or None


def label_column(labels: Any) -> dict[str, Any]:
    return {"label": (labels.name,)} if isinstance(getattr(labels, "name", None), str) else {}
