"""Writes a table a batch at a time. Users' text stays text: no cell can become a formula."""

import csv
import datetime
import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

import pyarrow
from pyarrow import parquet

from ulmfit.errors import UserError
from ulmfit.files import replacing_file
from ulmfit.tables.notation import NUMBER
from ulmfit.tables.table import Row, cell_text

type Write = Callable[[list[Row]], None]
type Types = Mapping[str, Any]  # each column's Arrow type

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767  # the rows are those below the header
EXCEL_DIGITS = 15
FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0b\uff0d\uff1d\uff20]")


@contextmanager
def table_writer(path: Path | None, types: Types) -> Iterator[Write]:
    """Without `path`, CSV on standard output. A file appears only once it is whole."""
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield _csv_rows(sys.stdout, types, ",", "\n")
        return
    with replacing_file(path) as draft, _writer_for(path)(draft, types) as write:
        yield write


def require_writable(path: Path) -> None:
    _writer_for(path)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")


def is_excel(path: Path | None) -> bool:
    return path is not None and _writer_for(path) is _excel


def keeps_lists(path: Path | None) -> bool:
    return path is not None and _writer_for(path) in (_json_lines, _parquet)


def require_excel_room(rows: int, columns: int, longest_cell: int) -> None:
    for count, limit, what in [
        (rows, EXCEL_ROWS, "rows"),
        (columns, EXCEL_COLUMNS, "columns"),
        (longest_cell, EXCEL_CHARACTERS, "characters in a cell"),
    ]:
        if count > limit:
            raise UserError(f"Excel holds at most {limit:,} {what}, and this has more. Write .csv, .jsonl or .parquet.")


def _writer_for(path: Path) -> Callable[[Path, Types], AbstractContextManager[Write]]:
    writers: dict[str, Callable[[Path, Types], AbstractContextManager[Write]]] = {
        ".csv": partial(_csv, separator=","),
        ".tsv": partial(_csv, separator="\t"),
        ".jsonl": _json_lines,
        ".parquet": _parquet,
        ".xlsx": _excel,
    }
    if path.suffix.lower() not in writers:
        raise UserError(f"The format of {path} is not one that ulmfit writes. End its name with: {', '.join(writers)}.")
    return writers[path.suffix.lower()]


@contextmanager
def _csv(path: Path, types: Types, separator: str) -> Iterator[Write]:
    # Without the byte-order mark, Excel takes the file to be in the local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        yield _csv_rows(stream, types, separator, "\r\n")


def _csv_rows(stream: TextIO, types: Types, separator: str, line_end: str) -> Write:
    def inert(cell: Any) -> str:
        text = cell_text(cell)
        return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text.strip()) else text

    # The csv module quotes only the line breaks that are in its own line end, so it is given both.
    lines = SimpleNamespace(write=lambda line: stream.write(line.removesuffix("\r\n") + line_end))
    writer = csv.writer(lines, delimiter=separator, lineterminator="\r\n")
    writer.writerow(map(inert, types))
    return lambda rows: writer.writerows([inert(row.get(name)) for name in types] for row in rows)


@contextmanager
def _json_lines(path: Path, types: Types) -> Iterator[Write]:
    def finite(cell: Any) -> Any:
        """JSON has no NaN."""
        if isinstance(cell, dict):
            return {name: finite(value) for name, value in cell.items()}
        if isinstance(cell, list):
            return list(map(finite, cell))
        return None if isinstance(cell, float) and not math.isfinite(cell) else cell

    def line(row: Row) -> str:
        return json.dumps(finite(row), ensure_ascii=False, default=cell_text) + "\n"

    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        yield lambda rows: stream.writelines(map(line, rows))


@contextmanager
def _parquet(path: Path, types: Types) -> Iterator[Write]:
    def column(rows: list[Row], name: str) -> list[Any]:
        cells = [row.get(name) for row in rows]
        return (
            [None if cell is None else cell_text(cell) for cell in cells] if types[name] == pyarrow.string() else cells
        )

    schema = pyarrow.schema(types.items())
    try:
        with parquet.ParquetWriter(path, schema) as writer:
            yield lambda rows: writer.write(pyarrow.table({name: column(rows, name) for name in types}, schema))
    except pyarrow.ArrowException as error:
        raise UserError(f"Parquet cannot hold one of the input's columns. Write .jsonl or .csv. ({error})") from error


@contextmanager
def _excel(path: Path, types: Types) -> Iterator[Write]:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True, "use_zip64": True}) as workbook:
        sheet, written = workbook.add_worksheet(), 0
        day, moment = (workbook.add_format({"num_format": code}) for code in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"))

        def put(place: tuple[int, int], cell: Any) -> None:
            if isinstance(cell, bool):
                sheet.write_boolean(*place, cell)
            elif (isinstance(cell, int) and abs(cell) < 10**EXCEL_DIGITS) or (
                isinstance(cell, float) and math.isfinite(cell)
            ):
                sheet.write_number(*place, cell)
            elif isinstance(cell, datetime.date) and cell.year > 1900 and not getattr(cell, "tzinfo", None):
                sheet.write_datetime(*place, cell, moment if isinstance(cell, datetime.datetime) else day)
            elif (text := cell_text(cell)).startswith("<r>"):
                sheet.write_rich_string(
                    *place, text[0], text[1], text[2:]
                )  # whole, XlsxWriter would take it for markup
            elif text:
                require_excel_room(0, 0, len(text))
                sheet.write_string(*place, text)

        def write(rows: list[Row]) -> None:
            nonlocal written
            for row in rows:
                for number, name in enumerate(types):
                    put((written, number), row.get(name))
                written += 1

        write([{name: name for name in types}])
        sheet.freeze_panes(1, 0)
        yield write
