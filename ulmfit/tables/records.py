"""The formats that name their own columns: JSON Lines and Parquet."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyarrow import parquet

from ulmfit.errors import UserError
from ulmfit.tables.table import Row, Table, arrow_types, explaining_unreadable
from ulmfit.tables.text_file import TextFile

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")


def json_table(file: TextFile) -> Table:
    def rows(_: Sequence[str]) -> Iterator[Row]:
        for number, line in enumerate(file.lines(), 1):
            if line.strip():
                try:
                    record = json.loads(line, strict=False)
                except ValueError, RecursionError:
                    record = None
                if not isinstance(record, dict):
                    raise UserError(
                        f"{file.name}, line {number:,}, is not a JSON object. "
                        "JSON Lines has one whole object on each line, and no list around them."
                    )
                yield record

    types = arrow_types(rows([]))
    if not types:
        raise UserError(f"{file.name} is empty.")
    return Table(file.name, list(types), rows, file.notes, types)


def parquet_table(path: Path) -> Table:
    def rows(columns: Sequence[str]) -> Iterator[Row]:
        with explaining_unreadable(path), parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            for batch in file.iter_batches(1024, columns=list(dict.fromkeys(columns)), use_threads=False):
                yield from batch.to_pylist()

    with explaining_unreadable(path):
        schema = parquet.read_schema(path)
    if len(set(schema.names)) < len(schema.names):
        raise UserError(f"{path} has several columns with the same name. Rename all but one.")
    return Table(str(path), schema.names, rows, types=dict(zip(schema.names, schema.types, strict=True)))
