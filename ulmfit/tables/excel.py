"""Spreadsheets: Excel's formats and OpenDocument."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ulmfit.errors import UserError, suggestion
from ulmfit.tables.grid import grid_table
from ulmfit.tables.header import SEARCHED_ROWS, Record, matches
from ulmfit.tables.table import Table, arrow_types, folded

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def excel_table(path: Path, wanted: Sequence[str], sheet: str) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            visible = [each.name for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            names = [name for name in workbook.sheet_names if folded(name) == folded(sheet)] if sheet else visible
            if not names:
                raise UserError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, workbook.sheet_names)}")
            # Empty columns at the left are kept, so that columns have the numbers that the user sees.
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except (CalamineError, OSError) as error:
        raise UserError(f"{path} cannot be read as a spreadsheet. Save it again as .xlsx. ({error})") from error
    name = _chosen_sheet(path, sheets, wanted)
    grid = [[_as_shown(cell) for cell in record] for record in sheets[name]]
    table = grid_table(str(path), lambda: grid, wanted, "")
    others = [f"Read from the sheet {name!r}."] * (sum(map(bool, sheets.values())) > 1)
    return replace(table, notes=others + table.notes, types=arrow_types(table.rows(table.columns)))


def _chosen_sheet(path: Path, sheets: dict[str, Any], wanted: Sequence[str]) -> str:
    def fit(grid: list[Record]) -> int:
        return max((matches(record, wanted) for record in grid[:SEARCHED_ROWS]), default=-1)

    fits = {name: fit(grid) for name, grid in sheets.items()}
    best = [name for name in fits if fits[name] == max(fits.values())]
    if len(best) > 1 and fits[best[0]] >= 0:
        raise UserError(f"{path} has several sheets that could be meant: {', '.join(best)}. Choose one with --sheet.")
    return best[0]


def _as_shown(cell: Any) -> Any:
    """Excel stores whole numbers as floats."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell
