"""Makes a table of a grid of cells: names its columns, and gathers what spilled beyond them."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from ulmfit.errors import UserError
from ulmfit.tables.header import SEARCHED_ROWS, Record, counts_from_zero, find_header, names_among
from ulmfit.tables.table import Row, Spill, Table, cell_text, folded

SPILL = "unnamed"


def grid_table(name: str, records: Callable[[], Iterable[Record]], wanted: Sequence[str], separator: str) -> Table:
    """`separator` is what stood between the cells: nothing, in a spreadsheet."""
    top = [[cell_text(cell).strip() for cell in record] for record in itertools.islice(records(), SEARCHED_ROWS)]
    if not any(map(any, top)):
        raise UserError(f"{name} is empty." if len(top) < SEARCHED_ROWS else f"{name} starts with too many empty rows.")
    at = find_header(top, wanted)
    first = 0 if at is None else at + 1

    def body() -> Iterable[Record]:
        return itertools.islice(records(), first, None)

    extents = list(map(_extent, body()))
    header = [""] * _unheaded_width(body(), wanted) if at is None else top[at][: _extent(top[at])]
    if counts_from_zero(header):
        header = [""] * len(header)  # such names would be confused with the columns' numbers
    width = len(header)
    last = next((number for number in reversed(range(len(extents))) if extents[number]), -1)
    # Where the last column is mostly empty, a spill only pushes an empty cell out. It shows by the row's length.
    below = [record for record in top[first:] if any(record)]
    ends_empty = separator and sum(_extent(record) < width for record in below) > len(below) / 2
    longest = max(width, statistics.mode(map(len, below))) if ends_empty else math.inf
    spills = max(extents, default=0) > width or (ends_empty and any(len(record) > longest for record in body()))
    columns = _distinct(header + [SPILL] * bool(spills), wanted, name)
    spill = Spill(columns[-1], columns[-2], separator) if spills else None

    def rows(_: Sequence[str]) -> Iterator[Row]:
        for number, (record, extent) in enumerate(zip(body(), extents, strict=False)):
            # An empty line is a row only where a row has no separator to show. Empty rows at the end are padding.
            quoted_blank = width == 1 and record == [""]
            if extent or quoted_blank or (number < last and (width == 1 or len(record) > 1)):
                row = dict(zip(columns[:width], record, strict=False))
                if spill and (extent > width or (extent and len(record) > longest)):
                    row[spill.column] = (separator or " ").join(map(cell_text, record[width:extent])).rstrip()
                yield row

    notes = []
    if at is None:
        notes.append("Read as having no header. If its first row is one, choose the columns by name.")
    elif not names_among(wanted):
        notes.append(f"Row {at + 1} was taken as the header: {', '.join(top[at])}.")
    if at and (titles := sum(map(any, top[:at]))):
        notes.append(f"Rows above the header, which were not read: {titles}.")
    return Table(name, columns, rows, notes, spill=spill)


def _extent(record: Record) -> int:
    """Up to the last cell that holds something."""
    extent = len(record)
    while extent and not cell_text(record[extent - 1]).strip():
        extent -= 1
    return extent


def _unheaded_width(records: Iterable[Record], wanted: Sequence[str]) -> int:
    """Columns that only some rows reach, or that are nearly always empty, hold spilled text."""
    sample = [record for record in itertools.islice(records, 50 * SEARCHED_ROWS) if _extent(record)]
    needed = min(max(map(int, wanted), default=1), max(map(len, sample)))
    lengths = sorted(len(record) for record in sample if len(record) >= needed)
    extents = sorted(map(_extent, sample))
    return max(needed, min(lengths[len(lengths) // 50], extents[-len(extents) // 10]))


def _distinct(header: list[str], wanted: Sequence[str], table: str) -> list[str]:
    """A column without a name gets its number, and one with a repeated name gets its number added."""
    columns: dict[str, None] = {}
    for number, name in enumerate(header, 1):
        if name in columns and folded(name) in names_among(wanted):
            raise UserError(f"{table} has several columns named {name!r}. Rename all but one, or choose by number.")
        name = name or str(number)
        while name in columns:
            name = f"{name}_{number}"
        columns[name] = None
    return list(columns)
