"""A file's table, wide or long, to a table with one record a row and our fields for columns."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import listed, quote
from streameval.inputs.cells.tables import Column, Table, as_text, distinct, flattened
from streameval.inputs.files.layout import Layout
from streameval.inputs.files.sheets import Sheet
from streameval.inputs.files.vocabulary import is_measure, words
from streameval.model.refusals import Kind
from streameval.settings import Settings

_KEYS: dict[Kind, tuple[str, ...]] = {
    "price": ("symbol", "time"),
    "forecast": ("symbol", "model", "issued", "target"),
}


def records_table(sheet: Sheet, layout: Layout, kind: Kind, settings: Settings) -> tuple[Table, int]:
    """The table, and how many records its conditions left out."""
    fields, models = layout.fields[kind], layout.models if kind == "forecast" else []
    whole = sheet.table
    kept = whole.where(layout.where[kind])
    filtered = (len(whole) - len(kept)) * max(len(models), 1)
    if filtered and not len(kept):
        seen = [
            f"{quote(name)} has {listed(distinct(whole.columns[name].cells)[0], 5)}"
            for name in layout.where[kind]
        ]
        sheet.notes.append(f"--{kind}-where kept no row, as {' and '.join(seen)}")
    kept = kept.adding(
        **{date: _joined(kept.columns[date], kept.columns[clock]) for date, clock in layout.clocks.items()}
    )
    if kind == "price" and "forecast" in layout.fields:
        # A price is repeated for each model and issue time. To settle the hour that a clock change repeats,
        # those columns must come along, as times run in order only within each.
        return kept.select(
            {field: name for field, name in layout.fields["forecast"].items() if field in ("model", "issued")}
            | fields
        ), filtered
    _check_rows_are_told_apart(kept, layout, kind)
    table = kept.select(fields)
    if models:
        table = _stacked(table, [kept.columns[name] for name in models])
    elif settings.models and "model" in fields:
        table = _only_models(table, layout, settings.models)
    if "values" in fields and table.place is None:
        table = _exploded(table)
    return table, filtered


def _joined(date: Column, clock: Column) -> Column:
    # A workbook gives a date a time of day, and a time of day a date.
    days = as_text(date.by_row()).str.strip_chars().str.replace(r"[ T]00:00:00(\.0+)?$", "")
    times = as_text(clock.by_row()).str.strip_chars().str.replace("^1899-12-3[01] ", "")
    return Column(f"{date.name} and {clock.name}", days + " " + times.replace("", None))


def _stacked(table: Table, columns: list[Column]) -> Table:
    cells = [column.by_row() for column in columns]
    numeric = all(each.dtype.is_numeric() for each in cells)
    stack = pl.concat([each.cast(pl.Float64) if numeric else as_text(each) for each in cells])
    names = tuple(column.name for column in columns)
    row, model = np.divmod(np.arange(len(stack)), len(columns))
    return table.take(row).adding(
        model=Column("model", pl.Series(names), model),
        value=Column("value", stack, model * len(table) + row, parts=names),
    )


def _only_models(table: Table, layout: Layout, models: tuple[str, ...]) -> Table:
    names, codes = distinct(table.columns["model"].by_row())
    names = [name.strip() for name in names]
    if absent := [model for model in models if model not in names]:
        raise layout.unclear(f"it has no model {listed(absent)}", f"--models can be {listed(sorted(names))}")
    return table.take(np.flatnonzero(np.array([name in models for name in names])[codes]))


def _exploded(table: Table) -> Table:
    """Paths that stand in one cell, as a list or as the text `[1, 2, 3]`."""
    column = table.columns["values"]
    paths = column.by_row()
    if isinstance(paths.dtype, pl.Array):
        paths = paths.arr.to_list()
    elif not isinstance(paths.dtype, pl.List):
        paths = as_text(paths).str.extract(r"^\s*\[(.*)\]\s*$").str.split(",")
    row, place = flattened(paths.list.len().fill_null(0).to_numpy().astype(np.int64))
    values = Column(column.name, paths.explode(empty_as_null=True, keep_nulls=True))
    return replace(table.take(row), place=place).adding(values=values)


def _check_rows_are_told_apart(table: Table, layout: Layout, kind: Kind) -> None:
    """Stops where an unused column is what tells the rows apart: they would replace one another."""
    fields, unused = layout.fields[kind], layout.unused()
    lacking = [field for field in _KEYS[kind] if field not in fields and field != "target"]
    hours = [name for name in unused if re.fullmatch(r"hour( ending)?|he|period|time", words(name))]
    if not len(table) or table.place is not None or not (hours or (lacking and unused)):
        return
    keys = [table.columns[name] for field, name in fields.items() if field in (*_KEYS[kind], "horizon")]
    identity = pl.DataFrame({str(at): column.fingerprints() for at, column in enumerate(keys)}).hash_rows()
    if (different := identity.n_unique()) > 0.75 * len(table):
        return
    telling = []
    for name in unused if lacking else hours:
        marks = pl.Series(table.columns[name].fingerprints())
        # A row number or a trade's size also tells rows apart, but it has a value for nearly each.
        if name in hours or (marks.n_unique() <= len(table) / 2 and not is_measure(name)):
            finer = pl.DataFrame({"key": identity, "mark": marks}).hash_rows()
            if finer.n_unique() > different:
                identity, different = finer, finer.n_unique()
                telling.append(name)
    if different >= 0.99 * len(table):
        problem = f"many rows differ only in {listed(telling)}, and would replace one another"
        if telling[0] in hours:
            raise layout.unclear(problem, "write the time of day as 13:00, beside the date")
        choices = " or ".join(f"{field}=COLUMN" for field in lacking)
        raise layout.unclear(problem, f"set --{kind}-fields {choices}, or keep some with --{kind}-where")
