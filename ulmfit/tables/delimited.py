"""CSV and TSV."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ulmfit.errors import UserError
from ulmfit.tables.grid import grid_table
from ulmfit.tables.header import SEARCHED_ROWS, names_among
from ulmfit.tables.table import Table, folded
from ulmfit.tables.text_file import LONGEST_LINE, TextFile

SEPARATORS = "\t|;,"  # the rarest in prose first
NO_SEPARATOR = "\x1f"  # for a table of one column; the csv module insists on one
SNIFFED_CHARACTERS = 20_000
NEARLY_ALL = 0.9
FEWEST_TELLING_LINES = 4
QUOTE_IT = "Put quotes around that cell, and double those inside it."


class HeaderLine(NamedTuple):
    number: int
    separators: list[str]  # those next to the wanted names


def delimited_table(file: TextFile, wanted: Sequence[str]) -> Table:
    csv.field_size_limit(LONGEST_LINE)
    top = [line[:SNIFFED_CHARACTERS].replace("\0", "") for line in itertools.islice(file.lines(), SEARCHED_ROWS)]
    header = header_line(top, wanted)
    titles = header.number if header else 0
    sample = [line for line in top[titles:] if line.strip()]
    dialects = _dialects(sample, header.separators if header else _likely_separators(sample))
    grid, notes = _fitting([_Grid(file, titles, dialect) for dialect in dialects])
    table = grid_table(file.name, grid.records, wanted, grid.separator)
    return replace(table, notes=[*file.notes, *notes, *table.notes])


def header_line(lines: Sequence[str], wanted: Sequence[str]) -> HeaderLine | None:
    """The first line that has all the wanted names as cells, whatever the separator."""
    edge = f"[{SEPARATORS}]"
    cells = [re.compile(rf"(^|{edge}) *[\"']? *{re.escape(name)} *[\"']? *($|{edge})") for name in names_among(wanted)]
    for number, line in enumerate(lines if cells else []):
        line = "\t".join(map(folded, line[:SNIFFED_CHARACTERS].split("\t")))
        found = [match for cell in cells if (match := cell.search(line))]
        if len(found) == len(cells):
            return HeaderLine(number, [mark for mark in SEPARATORS if any(mark in each.groups() for each in found)])
    return None


def _likely_separators(sample: list[str]) -> list[str]:
    """Prose has commas on every line, but no other mark equally often on each."""
    for mark in SEPARATORS[:-1] if len(sample) >= FEWEST_TELLING_LINES else SEPARATORS[0]:
        counts = Counter(line.count(mark) for line in sample)
        if sample and max(lines * bool(count) for count, lines in counts.items()) >= NEARLY_ALL * len(sample):
            return [mark]
    return list(SEPARATORS)


def _dialects(sample: list[str], separators: list[str]) -> list[dict[str, Any]]:
    """The likeliest first. The sniffer sees only the start of the file, where nothing may be quoted yet."""
    from clevercsv import Detector

    sniffed = Detector().detect("".join(sample)[:SNIFFED_CHARACTERS], delimiters=separators) if sample else None
    separator = separators[0] if len(separators) == 1 else (sniffed and sniffed.delimiter) or NO_SEPARATOR
    spaced = bool(sample) and sample[0].count(separator + " ") == sample[0].count(separator) > 0
    usual = {"delimiter": separator, "skipinitialspace": spaced}
    own = {"quotechar": sniffed.quotechar or '"', "escapechar": sniffed.escapechar or None} if sniffed else {}
    return [usual | own, usual] if own.get("quotechar") == "'" else [usual, usual | own]


@dataclass(frozen=True)
class _Grid:
    file: TextFile
    titles: int  # lines above the header, whose quotes mean nothing
    dialect: dict[str, Any]

    @property
    def separator(self) -> str:
        return str(self.dialect["delimiter"])

    def records(self) -> Iterator[list[str]]:
        yield from (line.split(self.separator) for line in itertools.islice(self.file.lines(), self.titles))
        yield from (record for _, _, record in self.numbered())

    def numbered(self) -> Iterator[tuple[int, int, list[str]]]:
        """Each record below the titles, after its first and last line's numbers."""
        reader = csv.reader(itertools.islice(self.file.lines(), self.titles, None), strict=True, **self.dialect)
        first = self.titles + 1
        try:
            for record in reader:
                yield first, self.titles + reader.line_num, record
                first = self.titles + reader.line_num + 1
        except csv.Error as error:
            raise UserError(
                f"{self.file.name}, line {first:,}, has a quote that does not pair up ({error}). {QUOTE_IT}"
            ) from error


def _fitting(grids: list[_Grid]) -> tuple[_Grid, list[str]]:
    """The first that reads the whole file, or else one without quoting, as GLUE's files need. With its notes."""
    file, separator, failures = grids[0].file, grids[0].separator, []
    counts = [line.count(separator) if line.strip() else None for line in file.lines()]
    body = [count for count in counts[grids[0].titles :] if count is not None]

    def are_whole_rows(lines: Sequence[int | None]) -> bool:
        return lines.count(body[0]) >= NEARLY_ALL * len(lines)

    for grid in grids:
        try:
            spans = [(first, last) for first, last, _ in grid.numbered() if last > first]
        except UserError as error:
            failures.append(error)
            continue
        # Two stray quotes seem to pair up, and swallow the rows between them.
        merged = [(first, last) for first, last in spans if body[0] and are_whole_rows(counts[first - 1 : last])]
        if not merged or len(merged) < len(spans) / 2:
            return grid, ["Its backslashes were read as escapes, and dropped."] * bool(grid.dialect.get("escapechar"))
        first, last = max(merged, key=lambda span: span[1] - span[0])
        doubt = f"A quote on line {first:,} closes on line {last:,}, although each of those lines looks like a row."
        if separator != "\t" and last - first + 1 < FEWEST_TELLING_LINES:
            return grid, [f"{doubt} They were read as one."]
        failures.append(UserError(f"{file.name}: {doubt} {QUOTE_IT} If they are one row, save it as .xlsx or .jsonl."))
        break
    if len(set(body)) == 1 or (separator == "\t" and are_whole_rows(body)):
        bare = replace(grids[0], dialect=grids[0].dialect | {"quoting": csv.QUOTE_NONE})
        return bare, ["Its quotes do not enclose cells, so they were read as part of the text."]
    raise failures[0]
