"""Chooses the reader for a file."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from ulmfit.errors import UserError
from ulmfit.settings import About
from ulmfit.tables.delimited import delimited_table, header_line
from ulmfit.tables.excel import EXCEL_SUFFIXES, excel_table
from ulmfit.tables.header import SEARCHED_ROWS
from ulmfit.tables.plain import FASTTEXT_LABEL, fasttext_table, folder_table, lines_table
from ulmfit.tables.records import JSON_SUFFIXES, PARQUET_SUFFIXES, json_table, parquet_table
from ulmfit.tables.table import Table
from ulmfit.tables.text_file import TextFile

DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
TABLE_SUFFIXES = DELIMITED_SUFFIXES + JSON_SUFFIXES + PARQUET_SUFFIXES + EXCEL_SUFFIXES
TITLE_LINES = 5  # a name further down in a file of another suffix is more likely a line of plain text


@dataclass(frozen=True, kw_only=True)
class Reading:
    sheet: Annotated[str, About("of a spreadsheet; by default the one that has the columns")] = ""
    encoding: Annotated[str, About("of a text file; by default detected")] = ""

    def open(self, path: Path, wanted: Sequence[str], *, may_be_lines: bool = False, name: str = "") -> Table:
        """`wanted` are the columns that will be read, by name or number. They show where the header is."""
        suffix = path.suffix.lower()
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
        if path.is_dir():
            return folder_table(path, self.encoding)
        if not path.is_file():
            raise UserError(f"{path} is a pipe or a device, which cannot be read twice. Save it as a file.")
        if not path.stat().st_size and (suffix in TABLE_SUFFIXES or not may_be_lines):
            raise UserError(f"{name or path} is empty.")
        if suffix in PARQUET_SUFFIXES:
            return parquet_table(path)
        if suffix in EXCEL_SUFFIXES:
            return excel_table(path, wanted, self.sheet)
        file = TextFile.open(path, self.encoding, name)
        if suffix in JSON_SUFFIXES:
            return json_table(file)
        if suffix in DELIMITED_SUFFIXES:
            return delimited_table(file, wanted)
        return _by_content(file, wanted, may_be_lines)


def _by_content(file: TextFile, wanted: Sequence[str], may_be_lines: bool) -> Table:
    top = [line.strip("\r\n") for line in itertools.islice(file.lines(), SEARCHED_ROWS) if line.strip()]
    if sum(bool(FASTTEXT_LABEL.search(line)) for line in top) > len(top) / 2:
        return fasttext_table(file)
    if top and all(re.fullmatch(r'\s*{\s*".*}\s*', line) for line in top):
        return json_table(file)
    # A name may also open a sentence. Below a header, the next line has its separator too, or opens a quote.
    header = header_line(top[:TITLE_LINES], wanted)
    below = "".join(top[header.number + 1 : header.number + 2]) if header else ""
    headed = header and any(mark in below or below.startswith('"') for mark in header.separators)
    tabbed = len(top) > 1 and all("\t" in line for line in top)
    return delimited_table(file, wanted) if headed or tabbed or not may_be_lines else lines_table(file)
