"""Which rows of a table meet the conditions of --price-where or --forecast-where."""

import operator
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from streameval.inputs.cells.dates import DAY_FIRST, INTERVAL_END, MONTH_FIRST
from streameval.inputs.cells.fields import FieldReader
from streameval.inputs.cells.numbers import COMMA, read_numbers
from streameval.inputs.cells.tables import NOT_TEXT, Column, Table, as_text, distinct
from streameval.inputs.cells.times import read_times
from streameval.model.arrays import FOREVER, Array
from streameval.model.conditions import Condition
from streameval.model.durations import DAY, format_duration

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def meeting(table: Table, conditions: Sequence[Condition], time: str | None, reader: FieldReader) -> Table:
    """`time` is the column of the records' times. An absent column counts as empty."""
    if not conditions:
        return table
    keep = np.ones(len(table), bool)
    empty = Column("", pl.Series([""]), np.zeros(len(table), np.int64))
    for condition in conditions:
        column = table.columns.get(condition.path, empty)
        if condition.of_length:
            column = lengths(column, table.columns.get(time or "", empty), reader)
        keep &= column.spread(_meets(column.cells, condition, reader.decimal))
    return table.take(np.flatnonzero(keep))


def _meets(cells: pl.Series, condition: Condition, decimal: str | None) -> Array:
    if condition.compares:
        values, faults = read_numbers(cells, decimal)
        return np.asarray(_COMPARISONS[condition.operator](values, float(condition.value)) & (faults == 0))
    choices = {comparable(choice, None) for choice in condition.choices}
    texts, codes = distinct(cells)
    equal = np.array([comparable(text, decimal) in choices for text in texts], bool)
    return np.asarray((equal if condition.operator == "=" else ~equal)[codes])


def comparable(text: str, decimal: str | None) -> str:
    """One spelling for 1, 1.0 and 1.00, and for true and TRUE."""
    text = text.removeprefix(NOT_TEXT).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    if re.fullmatch(r"-?\d+[.,]\d+" if decimal == COMMA else r"-?\d+\.\d+", text):
        return text.replace(",", ".").rstrip("0").rstrip(".")
    return text


def lengths(bound: Column, time: Column, reader: FieldReader) -> Column:
    """How long each row's period is, such as `15m`: from `time` to `bound`, or of an interval in `time` itself."""
    start, end = time.by_row(), bound.by_row()
    only_clock = np.zeros(len(start), bool)
    if bound.name == time.name:
        end = as_text(start).str.extract(INTERVAL_END, 0).str.replace(r"^\s[-–]\s", "")
        only_clock = end.str.contains(r"^\d\d?:").fill_null(False).to_numpy()
        end = end.str.replace(r"^(\d\d?:)", "2000-01-01 $1")
    # The order of day and month may not be settled yet. The wrong one never makes a short period shorter.
    shortest = np.full(len(start), FOREVER)
    for order in [reader.date_order] if reader.date_order else [DAY_FIRST, MONTH_FIRST]:
        first, last = (
            read_times(cells, order, reader.settings.time_format, in_file=reader.in_file)
            for cells in (start, end)
        )
        length = last.micros - first.micros
        length = np.where(only_clock, (length - 1) % DAY + 1, np.abs(length))
        shortest = np.where(first.faults | last.faults, shortest, np.minimum(shortest, length))
    found, index = np.unique(shortest, return_inverse=True)
    texts = ["" if each == FOREVER else format_duration(each) for each in found.tolist()]
    return Column(bound.name, pl.Series(texts, dtype=pl.String), index)
