"""How labels are written in cells, and which task they mean."""

import ast
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ulmfit.columns import LabelType
from ulmfit.errors import UserError
from ulmfit.tables.table import cell_text
from ulmfit.task import Task

type Written = str | tuple[str, ...]

SEPARATORS = ",;|"
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d[\d.]*+"""
PRINTED_LIST = re.compile(rf"\s*\[(?:[\s,]|{ITEM})*+\]\s*")  # as pandas saves a list or an array in a CSV file
MOST_NUMBERED_CLASSES = 20  # more whole numbers are still classes, if each has several rows
ROWS_IN_A_CLASS = 5


def written(cell: Any) -> Written | None:
    """A cell's name or list of names; None if it is empty."""
    if isinstance(cell, str) and PRINTED_LIST.fullmatch(cell):
        with suppress(ValueError, SyntaxError):
            cell = [ast.literal_eval(item) for item in re.findall(ITEM, cell)]
    if isinstance(cell, dict):
        raise UserError(f"The label {cell!r} is an object. A label is a name, a list of names, or a number.")
    if isinstance(cell, list | tuple):
        return tuple(filter(None, map(name_of, cell)))
    return name_of(cell) or None


def by_position(labels: dict[int, Written]) -> dict[int, Written] | None:
    """Where every label is a 0/1 list of one length: the places of its ones, counted from 0."""
    shapes = {len(label) if isinstance(label, tuple) and set(label) <= {"0", "1"} else 0 for label in labels.values()}
    if len(shapes) != 1 or shapes.pop() < 2:
        return None
    return {row: tuple(str(at) for at, mark in enumerate(label) if mark == "1") for row, label in labels.items()}


def name_of(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)  # a column of whole numbers turns into floats once it has a gap
    return unicodedata.normalize("NFC", cell_text(cell).strip())


def label_type(cells: Iterable[Any]) -> LabelType:
    """What the names were before they became text."""
    values = [
        value for cell in cells for value in (cell if isinstance(cell, list | tuple) else [cell]) if name_of(value)
    ]
    kinds = set(map(type, values))
    if kinds == {bool}:
        return "boolean"
    if not kinds or not kinds <= {int, float}:
        return "text"
    return "integer" if all(isinstance(value, int) or value.is_integer() for value in values) else "number"


@dataclass(frozen=True)
class Notation:
    task: Task
    separator: str = ""
    doubt: str = ""  # what was chosen and how to change it, where the cells could mean something else

    @classmethod
    def of(cls, labels: Sequence[Written], task: Task | None, separator: str) -> Notation:
        """Works out what the user left open."""
        names = Counter(label for label in labels if isinstance(label, str))
        used = sorted(
            (mark for mark in SEPARATORS if _holding(names, mark)), key=lambda mark: -len(_holding(names, mark))
        )
        if task == "multi" or (separator and not task):
            return cls("multi", separator or next(iter(used), " " * _separates(names, " ")))
        if task:
            if task == "regression":
                _require_clear_commas(names)
            return cls(task)
        if not names or len(names) < len(set(labels)):  # there are lists
            single = all(len(label) == 1 for label in labels if isinstance(label, tuple))
            return cls("single" if single else "multi")
        return _guessed(names, used)

    def parse(self, label: Written) -> str | list[str] | float | None:
        """None for a word, such as n/a, where a number belongs."""
        if self.task == "multi":
            if isinstance(label, str):
                label = re.sub(r"^\[([^][]*)\]$", r"\1", label)
                label = tuple(map(str.strip, label.split(self.separator))) if self.separator else (label,)
            return sorted(set(filter(None, label)))
        if isinstance(label, tuple):
            if len(label) > 1:
                raise UserError(f"A row has the labels {', '.join(label)}, but the task takes one. Use --task multi.")
            return self.parse(label[0]) if label else None
        if self.task == "single":
            return label
        if NUMBER.fullmatch(label) and math.isfinite(number := float(label.replace(",", "."))):
            return number
        if re.search(r"\d", label):
            raise UserError(f"A row has the label {label!r}, but regression needs a plain number such as 1234.5.")
        return None


def _guessed(names: Counter[str], used: list[str]) -> Notation:
    numbers = [name for name in names if NUMBER.fullmatch(name)]
    coded = any(re.match(r"[-+]?0\d", name) for name in numbers)
    numeric = not coded and (
        sum(names[name] for name in numbers) >= 0.9 * names.total() or len(numbers) >= 0.8 * len(names)
    )
    if numeric and "," in used:
        numeric = _has_decimal_commas(names)
    for mark in used if not numeric else []:
        if _separates(names, mark):
            doubt = (
                f"Labels such as {_holding(names, mark)[0]!r} were read as several in one cell. If not, give --task."
            )
            return Notation("multi", mark, doubt)
    if numeric and len(numbers) > 2:
        whole = all(re.fullmatch(r"[-+]?\d+([.,]0*)?", name) for name in numbers)
        if whole and len(numbers) <= max(MOST_NUMBERED_CLASSES, names.total() / ROWS_IN_A_CLASS):
            doubt = f"The {len(numbers)} numbers were read as classes. To predict an amount, give --task regression."
            return Notation("single", doubt=doubt)
        _require_clear_commas(names)
        return Notation("regression", doubt="The labels were read as amounts. If they are classes, give --task single.")
    if used:
        doubt = (
            f"Labels such as {_holding(names, used[0])[0]!r} were read as one class. For several, give --task multi."
        )
        return Notation("single", doubt=doubt)
    if sum(bool(re.fullmatch(r"\W{0,2}[\d.,]+\s?\W?", name)) for name in names) > MOST_NUMBERED_CLASSES and not coded:
        return Notation("single", doubt="The labels were read as classes. To predict an amount, write plain numbers.")
    return Notation("single")


def _holding(names: Iterable[str], mark: str) -> list[str]:
    return [name for name in names if mark in name]


def _separates(names: Counter[str], mark: str) -> bool:
    """Labels recur in other company. The parts of a name such as "Food, fresh" do not."""
    parts = {name: {part.strip() for part in name.split(mark)} - {""} for name in names}
    cells_with = Counter(part for each in parts.values() for part in each)
    recurring = [all(cells_with[part] > 1 for part in each) for each in parts.values() if len(each) > 1]
    return bool(recurring) and sum(recurring) >= len(recurring) / 2


def _has_decimal_commas(names: Counter[str]) -> bool:
    """Tells 3,5 as an amount from the labels 3 and 5."""
    pairs = [name.split(",") for name in _holding(names, ",")]
    if any(len(parts) > 2 for parts in pairs):
        return False
    return (
        sum(names[name] for name in _holding(names, ",")) > 0.75 * names.total()
        or any(whole == decimals or re.match(r"0\d", decimals) for whole, decimals in pairs)
        or {decimals for _, decimals in pairs} <= {"25", "5", "50", "75"}
    )


def _require_clear_commas(names: Iterable[str]) -> None:
    with_commas = _holding(names, ",")
    if with_commas and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", name) for name in with_commas):
        raise UserError(
            f"The comma in the label {with_commas[0]!r} may mark thousands or decimals. Write it as 1234 or 1.234."
        )
