"""Finds the header in a grid of cells, as CSV files and spreadsheets hold them."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ulmfit.tables.table import LABEL, TEXT, cell_text, folded

type Record = Sequence[Any]

SEARCHED_ROWS = 200
LONGEST_NAME = 40
USUAL_NAMES = {TEXT, LABEL, "id", "index", "sentence"}


def names_among(wanted: Sequence[str]) -> set[str]:
    """The columns that are asked for by name, not by number."""
    return {folded(name) for name in wanted if not name.isdecimal()}


def matches(record: Record, wanted: Sequence[str]) -> int:
    return len(names_among(wanted) & {folded(cell_text(cell)) for cell in record})


def find_header(top: list[list[str]], wanted: Sequence[str]) -> int | None:
    """Its place among a grid's first rows, if it has one."""
    return _named_header(top, wanted) if names_among(wanted) else _likely_header(top)


def _first_wide_row(top: list[list[str]]) -> int:
    """The first that fills as many cells as the rows usually do. Titles are narrower."""
    filled = [sum(map(bool, record)) for record in top]
    usual = Counter(filter(None, filled)).most_common(1)[0][0]
    return next(number for number, count in enumerate(filled) if count >= usual)


def _named_header(top: list[list[str]], wanted: Sequence[str]) -> int:
    """Where no row has a wanted name, the likeliest header is returned, so that its names can be offered."""
    found = [matches(record, wanted) for record in top]
    at = found.index(max(found))
    # One name alone may be a value. It is, if the row above is as full as its own.
    in_the_data = found[at] == 1 and at and sum(map(bool, top[at - 1])) >= sum(map(bool, top[at])) > 1
    return at if found[at] and not in_the_data else _first_wide_row(top)


def _likely_header(top: list[list[str]]) -> int | None:
    """With columns chosen by number, a header shows by short names that are unlike the cells below them."""
    at = _first_wide_row(top)
    names, below = top[at], [record for record in top[at + 1 :] if any(record)]
    if counts_from_zero(names):
        return at
    if any(len(name) > LONGEST_NAME or _is_number(name) for name in names):
        return None
    signs = []
    for name, *cells in itertools.zip_longest(names, *below, fillvalue=""):
        cells = list(filter(None, cells))
        if name and name in cells:
            return None
        kinds = len(set(cells))
        few_kinds = kinds <= len(cells) / 2 and min(Counter(cells).values(), default=0) > 1
        signs.append(name and (folded(name) in USUAL_NAMES or few_kinds or (cells and all(map(_is_number, cells)))))
    return at if any(signs) else None


def counts_from_zero(names: list[str]) -> bool:
    """As pandas heads columns that have no names."""
    return len(names) > 1 and names == [str(number) for number in range(len(names))]


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d[\d.,]*", cell) is not None
