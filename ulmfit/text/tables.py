"""Reads columns of a user's table: Parquet, JSON Lines or comma-separated values, in UTF-8."""

import csv
import itertools
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from ulmfit.errors import UserError, suggestion

Row = tuple[Any, ...]
TABLE_SUFFIXES = (".parquet", ".jsonl", ".csv")


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """The values of `columns` in each row, as they were written: `007` and `NA` in a CSV file stay text."""
    readers = dict(zip(TABLE_SUFFIXES, (_parquet_rows, _json_rows, _csv_rows), strict=True))
    if path.suffix.lower() not in readers:
        raise UserError(f"{path} is not a table that ulmfit reads. Save it as one of: {', '.join(TABLE_SUFFIXES)}.")
    with explaining_unreadable(path):
        yield from readers[path.suffix.lower()](path, columns)


@contextmanager
def explaining_unreadable(path: Path | str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again with that encoding.") from error
    except (OSError, pyarrow.ArrowException) as error:
        raise UserError(f"{path} cannot be read: {error}") from error


def require_columns(wanted: Iterable[str], present: Sequence[str], where: object) -> None:
    for name in wanted:
        if name not in present:
            raise UserError(f"{where} has no column {name!r}. {suggestion(name, present)}")
        if present.count(name) > 1:
            raise UserError(f"{where} has several columns named {name!r}. Rename all but one.")


def rows_of(batch: Mapping[str, list[Any]], columns: Sequence[str]) -> Iterator[Row]:
    return zip(*(batch[name] for name in columns), strict=True)


def _parquet_rows(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    with parquet.ParquetFile(path) as file:
        require_columns(columns, file.schema_arrow.names, path)
        for batch in file.iter_batches(4096, columns=list(set(columns))):
            yield from rows_of(batch.to_pydict(), columns)


def _json_rows(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    seen: dict[str, None] = {}
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                try:
                    record = json.loads(line)
                    seen |= dict.fromkeys(record.keys())
                except (ValueError, AttributeError) as error:
                    raise UserError(
                        f"{path}, line {number}, is not a JSON object. Write one object on each line."
                    ) from error
                # JSON can escape half of a character, as a tweet cut short does. UTF-8 cannot hold that.
                values = map(record.get, columns)
                yield tuple(
                    value.encode(errors="replace").decode() if isinstance(value, str) else value for value in values
                )
    if seen:
        require_columns(columns, list(seen), path)


def _csv_rows(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    with path.open(encoding="utf-8-sig", newline="") as lines:
        reader = csv.reader(lines, strict=True, skipinitialspace=True)
        try:
            records = (record for record in reader if any(map(str.strip, record)))
            header = [name.strip() for name in next(records, columns)]
            require_columns(columns, header, f"{path}, read as comma-separated with its header first,")
            for record in records:
                unnamed = [
                    cell
                    for name, cell in itertools.zip_longest(header, record, fillvalue="")
                    if not name and cell.strip()
                ]
                # A first column with no name is a row number; any other is text that spilled out of its cell.
                if len(unnamed) > (not header[0]):
                    raise UserError(
                        f"{path}, line {reader.line_num}, has more cells than the header has names. "
                        "Put quotes around text that holds commas."
                    )
                cells = dict(zip(header, record, strict=False))
                yield tuple(map(cells.get, columns))
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}, is not valid CSV: {error}. Check its quotes.") from error
