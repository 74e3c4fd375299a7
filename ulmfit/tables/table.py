"""What every reader returns, whatever the format."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow

from ulmfit.errors import UserError, suggestion

type Row = dict[str, Any]
TEXT, LABEL = "text", "label"
LISTED_COLUMNS, LISTED_CHARACTERS = 30, 40


@dataclass(frozen=True)
class Spill:
    """Cells beyond the named columns, as an unquoted separator makes them. They are gathered in one more column."""

    column: str
    after: str  # the last named column
    separator: str  # empty in a spreadsheet, where such cells are more likely notes


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    columns: list[str]  # all different
    rows: Callable[[Sequence[str]], Iterable[Row]]  # reads afresh. A row may lack columns, or have more than were asked
    notes: list[str] = field(default_factory=list)  # what the user should know of how it was read
    types: dict[str, Any] = field(default_factory=dict)  # Arrow's, for the columns that are not text
    spill: Spill | None = None
    named: bool = True  # false where the format has no names, but just a text and perhaps labels

    def find(self, wanted: str) -> str:
        """The column with that name, in any case, or with that number."""
        alike = [name for name in self.columns if folded(name) == folded(wanted)]
        if wanted in self.columns or len(alike) == 1:
            return wanted if wanted in self.columns else alike[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return self.columns[int(wanted) - 1]
        listed = ", ".join(repr(name[:LISTED_CHARACTERS]) for name in self.columns[:LISTED_COLUMNS])
        nearest = suggestion(wanted, self.columns)
        raise UserError(
            f"{self.name} has no column {wanted!r}. {nearest + ' ' if nearest.endswith('?') else ''}"
            f"Its columns are {listed}. Choose by name, or by number from 1."
        )


def folded(name: str) -> str:
    return " ".join(name.replace("\ufeff", "").split()).casefold()


def cell_text(cell: Any) -> str:
    if isinstance(cell, str):
        # JSON can escape half of a character, as a tweet cut short does. UTF-8 cannot hold that.
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, bool | list | dict):
        return cell_text(json.dumps(cell, ensure_ascii=False, default=cell_text))
    return str(cell)


def arrow_types(rows: Iterable[Row]) -> dict[str, Any]:
    """Every column, with the Arrow type that holds all its cells exactly, or else that of text."""
    types: dict[str, Any] = {}
    kinds: dict[str, set[type]] = defaultdict(set)
    batch: list[Row] = []

    def take() -> None:
        for name in {name: None for row in batch for name in row}:
            cells = [row.get(name) for row in batch]
            kinds[name] |= {float if type(cell) is int else type(cell) for cell in cells if cell is not None}
            earlier, types[name] = types.get(name, pyarrow.null()), pyarrow.string()
            # Arrow would make true a number, and cut a time to its date.
            if len(kinds[name]) <= 1:
                with suppress(pyarrow.ArrowException, OverflowError, UnicodeError):
                    schemas = [pyarrow.schema({name: kind}) for kind in (earlier, pyarrow.array(cells).type)]
                    types[name] = pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
        batch.clear()

    for row in rows:
        batch.append(row)
        if len(batch) == 1024:
            take()
    take()
    return types


@contextmanager
def explaining_unreadable(name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{name} cannot be read: {error.strerror or error}.") from error
    except pyarrow.ArrowException as error:
        raise UserError(f"{name} cannot be read as Parquet. Save it again. ({error})") from error
