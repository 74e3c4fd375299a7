"""`ulmfit predict`: a batch of rows at a time, so that a file of any length fits in memory."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow

from ulmfit.answers import Answers
from ulmfit.columns import Columns
from ulmfit.errors import UserError, tell
from ulmfit.hardware import Hardware
from ulmfit.tables.reading import Reading
from ulmfit.tables.table import Row, Table, cell_text
from ulmfit.tables.texts import TextReader
from ulmfit.tables.writing import is_excel, require_excel_room, table_writer
from ulmfit.training.progress import progress_bar

STANDARD_INPUT = Path("-")
# Within a batch the texts are sorted by length, so a larger one wastes less on padding.
BATCH_ROWS, BATCH_CELLS, BATCH_CHARACTERS = 16_384, 1_000_000, 8_000_000


@contextmanager
def opened(file: Path, columns: Columns, reading: Reading, *, may_be_lines: bool) -> Iterator[Table]:
    """A table is read more than once, so standard input is kept in a file."""
    if file != STANDARD_INPUT:
        yield reading.open(file, columns.text, may_be_lines=may_be_lines)
        return
    with tempfile.TemporaryDirectory() as folder:
        with (kept := Path(folder, "input")).open("wb") as stream:
            shutil.copyfileobj(sys.stdin.buffer, stream)
        yield reading.open(kept, columns.text, may_be_lines=may_be_lines, name="Standard input")


def predict(answers: Answers, table: Table, columns: Columns, output: Path | None, hardware: Hardware) -> None:
    model, reader, runtime, schema = answers.model, TextReader(table, columns), hardware.activate(), answers.schema()
    if columns.texts != model.texts:
        raise UserError(f"The model takes {model.texts} text(s) in a row, but --text names {columns.texts}.")
    names = _free_names(schema.names, table.columns)
    types = {name: table.types.get(name, pyarrow.string()) for name in table.columns}
    types |= dict(zip(names, schema.types, strict=True))
    count = _counted(reader, table, len(types), to_excel=is_excel(output))
    renamed = [f"It has a column {schema.names[0]!r} or the like, so the new ones are named as {names[0]!r} is."]
    tell([*table.notes, *reader.notes.sentences(), *renamed * (names != schema.names)], table.name)
    done, most_rows = 0, max(1, min(BATCH_ROWS, BATCH_CELLS // (len(types) + model.labels.outputs)))
    with table_writer(output, types) as write, progress_bar() as show:
        for rows, texts in _batches(reader, table, most_rows):
            added = answers.of(model.estimates_for([list(column) for column in zip(*texts, strict=True)], runtime))
            write([row | new for row, new in zip(rows, added.rename_columns(names).to_pylist(), strict=True)])
            done += len(rows)
            show("Predicting", done / count, "")
    if output:
        tell([f"Wrote {done:,} rows to {output}."])


def _counted(reader: TextReader, table: Table, width: int, *, to_excel: bool) -> int:
    """Reads the table through, so that whatever would be refused is refused before any work is done."""
    count = 0
    for count, row, texts in reader.read(table.columns if to_excel else ()):
        if not any(texts):
            reader.notes.add("Rows without text, whose predictions mean little", count)
        if to_excel:
            require_excel_room(count, width, max(map(len, map(cell_text, row.values())), default=0))
    return count


def _batches(reader: TextReader, table: Table, most_rows: int) -> Iterator[tuple[list[Row], list[list[str]]]]:
    rows, texts, characters = [], [], 0
    for _, row, row_texts in reader.read(table.columns):
        rows.append(row)
        texts.append(row_texts)
        characters += sum(len(cell) for cell in row.values() if isinstance(cell, str | bytes | list))
        if len(rows) == most_rows or characters >= BATCH_CHARACTERS:
            yield rows, texts
            rows, texts, characters = [], [], 0
    if rows:
        yield rows, texts


def _free_names(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """All get the same ending, if one needs it."""
    lowered, ending, number = {name.casefold() for name in taken}, "", 1
    while any(f"{name}{ending}".casefold() in lowered for name in names):
        number += 1
        ending = f"_{number}"
    return [name + ending for name in names]
