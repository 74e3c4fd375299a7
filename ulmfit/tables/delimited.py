"""CSV and TSV."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ulmfit.errors import UserError
from ulmfit.tables.header import SEARCHED_ROWS, headed_table, names_among
from ulmfit.tables.table import Table, folded
from ulmfit.tables.text_file import LONGEST_LINE, TextFile

SEPARATORS = "\t,;|"
NO_SEPARATOR = "\x1f"  # for a table of one column; the csv module insists on one
SNIFFED_CHARACTERS = 20_000
BARE = {"quoting": csv.QUOTE_NONE}


def delimited_table(file: TextFile, wanted: Sequence[str]) -> Table:
    csv.field_size_limit(LONGEST_LINE)
    dialect = _dialect(file, wanted)
    table = headed_table(file.name, lambda: _records(file, dialect), wanted, dialect["delimiter"])
    bare = ["Its quotes do not enclose cells, so they were read as part of the text."] * ("quoting" in dialect)
    return replace(table, notes=[*file.notes, *bare, *table.notes])


def header_line(lines: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The first line that has all the wanted names as cells, whatever the separator."""
    edge = f"[{SEPARATORS}]"
    cells = [re.compile(rf"(^|{edge}) *[\"']? *{re.escape(name)} *[\"']? *($|{edge})") for name in names_among(wanted)]
    for number, line in enumerate(lines if cells else []):
        line = "\t".join(map(folded, line[:SNIFFED_CHARACTERS].split("\t")))
        if all(cell.search(line) for cell in cells):
            return number
    return None


def _dialect(file: TextFile, wanted: Sequence[str]) -> dict[str, Any]:
    from clevercsv import Detector

    top = [line[:SNIFFED_CHARACTERS].replace("\0", "") for line in itertools.islice(file.lines(), SEARCHED_ROWS)]
    at = header_line(top, wanted)
    top = [line for line in top[at or 0 :] if line.strip()] or [""]
    # A header holds no stray separators, so it narrows the choice.
    possible = [mark for mark in SEPARATORS if at is None or mark in re.sub(r'"[^"]*"', "", top[0])]
    sniffed = Detector().detect("".join(top)[:SNIFFED_CHARACTERS], delimiters=possible) if top[0] else None
    separator = (sniffed and sniffed.delimiter) or (possible[0] if possible and at is not None else NO_SEPARATOR)
    spaced = top[0].count(separator + " ") == top[0].count(separator) > 0
    usual = {"delimiter": separator, "skipinitialspace": spaced}
    # The sniffer sees only the start of the file, where nothing may be quoted yet. So the whole file has the last word.
    own = {"quotechar": sniffed.quotechar or '"', "escapechar": sniffed.escapechar or None} if sniffed else {}
    quoted_by_apostrophes = own.get("quotechar") == "'"
    return _fitting(file, [usual | own, usual] if quoted_by_apostrophes else [usual, usual | own])


def _fitting(file: TextFile, dialects: list[dict[str, Any]]) -> dict[str, Any]:
    """The first that reads the file, or else one without quoting, as GLUE's files need."""
    separator = dialects[0]["delimiter"]
    counts = [line.count(separator) for line in file.lines() if line.strip()]
    even, failures = len(set(counts)) == 1, []
    for dialect in dialects:
        try:
            records = sum(len(record) > 1 for record in _records(file, dialect))
        except UserError as error:
            failures.append(error)
        else:
            # If every line is a whole row, quotes that merge lines only seem to pair up.
            return dialects[0] | BARE if separator == "\t" and even and counts[0] and records < len(counts) else dialect
    if even or (separator == "\t" and counts.count(counts[0]) >= 0.99 * len(counts)):
        return dialects[0] | BARE
    raise failures[0]


def _records(file: TextFile, dialect: dict[str, Any]) -> Iterator[list[str]]:
    reader, line = csv.reader(file.lines(), strict=True, **dialect), 1
    try:
        for record in reader:
            yield record
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{file.name}, line {line:,}, has a quote that does not pair up ({error}). "
            "Put quotes around that cell, and double those inside it."
        ) from error
