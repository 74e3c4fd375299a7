"""Results, on standard output. Users' text is never markup or a control code."""

import sys

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ulmfit.errors import printable
from ulmfit.evaluation import Figures

UNWRAPPED = 1000  # the width where there is no terminal to fit


def results() -> Console:
    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else UNWRAPPED)


def print_figures(figures: Figures, most_rows: int | None = None) -> None:
    if not figures.rows:
        return
    columns = (
        Column(name, justify="right" if at else "left", overflow="fold") for at, name in enumerate(figures.header)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in figures.rows[:most_rows]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if table.row_count < len(figures.rows):
        table.add_row(f"... and {len(figures.rows) - table.row_count:,} more")
    results().print(table)
