"""A table's texts, the same for training and for prediction."""

from collections.abc import Iterator, Sequence

from ulmfit.columns import Columns
from ulmfit.errors import UserError
from ulmfit.tables.table import TEXT, Row, Table, cell_text
from ulmfit.text.limits import require_within_limit

LISTED_ROWS = 5


class RowNotes:
    """Counts the rows that something applies to, and remembers the first few. Rows count from 1, below any header."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._first: dict[str, list[int]] = {}

    def add(self, what: str, row: int) -> None:
        self._counts[what] = self._counts.get(what, 0) + 1
        if self._counts[what] <= LISTED_ROWS:
            self._first.setdefault(what, []).append(row)

    def sentences(self) -> list[str]:
        sentences = []
        for what, count in self._counts.items():
            rows = ", ".join(map(str, self._first[what])) + ", ..." * (count > LISTED_ROWS)
            sentences.append(f"{what}: {count:,} ({'rows' if count > 1 else 'row'} {rows}).")
        return sentences


class TextReader:
    def __init__(self, table: Table, columns: Columns) -> None:
        if not table.named and columns.texts > 1:
            raise UserError(f"{table.name} has one text in a row, but two are needed. Give a table, and --text twice.")
        self.columns = [table.find(name) for name in columns.text] if table.named else [TEXT]
        self.notes = RowNotes()
        self._table, self._join = table, columns.join

    def read(self, others: Sequence[str] = ()) -> Iterator[tuple[int, Row, list[str]]]:
        """Each row's number, its cells in at least the columns `others`, and its one or two texts."""
        self.notes, spill = RowNotes(), self._table.spill
        for number, row in enumerate(self._table.rows([*others, *self.columns]), 1):
            parts = [cell_text(row.get(name)) for name in self.columns]
            if spill and spill.column in row and spill.column not in self.columns:
                if spill.separator and spill.after in self.columns:
                    parts[self.columns.index(spill.after)] += spill.separator + row[spill.column]
                    self.notes.add("Rows whose text spilled into unnamed columns, and was put together again", number)
                else:
                    self.notes.add("Rows with cells in unnamed columns, which may be text that spilled", number)
            texts = joined(parts, self._join)
            for text in texts:
                require_within_limit(text, self._table.name, number)
            yield number, row, texts

    def may_be_shifted(self, row: Row) -> bool:
        spill = self._table.spill
        return bool(spill and spill.separator and spill.column in row and spill.after not in self.columns)


def joined(parts: Sequence[str], join: bool) -> list[str]:
    stripped = [part.strip() for part in parts]
    return [" ".join(stripped).strip()] if join else stripped
