"""What a file as a whole shows about how it is written. Where it cannot tell, the user is asked."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from streameval.inputs.cells.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, are_intervals, date_order_of
from streameval.inputs.cells.faults import Fault, one_line, quote
from streameval.inputs.cells.fields import FieldReader
from streameval.inputs.cells.numbers import COMMA, POINT, decimal_evidence
from streameval.inputs.cells.tables import Column, Table, as_text
from streameval.inputs.files.sheets import Sheet
from streameval.model.arrays import Array
from streameval.model.errors import UserError

_TIMES = ("time", "issued", "target")
_ORDERS = {DAY_FIRST: "day first", MONTH_FIRST: "month first", YEAR_FIRST: "year first"}
_ENOUGH_CELLS = 20_000


def _columns(tables: Iterable[Table], fields: tuple[str, ...]) -> list[tuple[Table, Column]]:
    return [(table, table.columns[field]) for table in tables for field in fields if field in table.columns]


def _ask(sheet: Sheet, table: Table, column: Column, by_cell: Array, question: str) -> UserError:
    row = int(np.argmax(column.spread(by_cell)))
    name, cell = column.at(row)
    return UserError(f"{sheet.locate(int(table.origin[row]), one_line(name))}: {quote(cell)} {question}")


def has_zones(reader: FieldReader, tables: Iterable[Table]) -> bool:
    for _, column in _columns(tables, _TIMES):
        times = reader.written_times(column.cells)
        if column.spread(~times.naive & (times.faults == 0)).any():
            return True
    return False


def date_order(sheet: Sheet, reader: FieldReader, tables: Iterable[Table]) -> str | None:
    columns = _columns(tables, _TIMES)
    if any(are_intervals(column.cells) for _, column in columns):
        sheet.notes.append("read each interval as its start")
    doubts = [
        (table, column, reader.written_times(column.cells).faults == Fault.DATE_ORDER)
        for table, column in columns
    ]
    doubts = [(table, column, cells) for table, column, cells in doubts if column.spread(cells).any()]
    if not doubts:
        return None
    order = date_order_of(as_text(column.cells).filter(cells) for _, column, cells in doubts)
    if order is None:
        question = "may have its day or its month first, and the file does not settle it"
        raise _ask(sheet, *doubts[0], f"{question}; set --date-order to dmy, mdy or ymd")
    sheet.notes.append(f"read dates {_ORDERS[order]}")
    return order


def decimal_mark(sheet: Sheet, names: Iterable[str]) -> str:
    """`names` are the columns that are read as numbers."""
    columns = [column for name in names if (column := sheet.table.columns[name]).cells.dtype == pl.String]
    if not sheet.semicolons and not any(
        column.cells.str.contains(",", literal=True).any() for column in columns
    ):
        return POINT
    points, commas, either = decimal_evidence((column.cells for column in columns), _ENOUGH_CELLS)
    if either and points == commas == 0:
        points, commas, _ = decimal_evidence(
            (column.cells for column in sheet.table.columns.values()), _ENOUGH_CELLS
        )
    if either and points == commas:
        for column in columns:
            if column.spread(cells := (column.cells == either).fill_null(False).to_numpy()).any():
                question = "may have decimals or thousands, and the file does not settle it"
                raise _ask(sheet, sheet.table, column, cells, f"{question}; set --decimal to point or comma")
    if commas > points:
        sheet.notes.append("read numbers with a decimal comma")
    return COMMA if commas > points else POINT
