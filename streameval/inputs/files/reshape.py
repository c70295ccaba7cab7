"""A file's table, wide or long, to a table with one record a row and our fields for columns."""

from dataclasses import replace

import numpy as np
import polars as pl

from streameval.inputs.cells.conditions import meeting
from streameval.inputs.cells.dates import date_order_of
from streameval.inputs.cells.faults import listed, quote
from streameval.inputs.cells.fields import FieldReader
from streameval.inputs.cells.tables import Column, Table, as_text, distinct, flattened
from streameval.inputs.cells.times import read_times
from streameval.inputs.cells.zones import localize
from streameval.inputs.files.layout import Layout
from streameval.inputs.files.sheets import Sheet
from streameval.model.durations import DAY, HOUR
from streameval.model.paths import AIM
from streameval.model.refusals import Kind


def records_table(sheet: Sheet, layout: Layout, kind: Kind, reader: FieldReader) -> tuple[Table, int]:
    """The table, and how many records its conditions left out."""
    fields, models = layout.fields[kind], layout.models if kind == "forecast" else []
    whole, settings = sheet.table, reader.settings
    kept = meeting(sheet.table, layout.where[kind], fields.get(AIM[kind]), reader)
    filtered = (len(whole) - len(kept)) * max(len(models), 1)
    if filtered and not len(kept):
        seen = [
            f"{quote(each.path)} has {listed(distinct(sheet.table.columns[each.path].cells)[0], 5)}"
            for each in layout.where[kind]
        ]
        sheet.notes.append(f"--{kind}-where kept no row, as {' and '.join(seen)}")
    kept = kept.adding(
        **{
            date: _joined(kept.columns[date], kept.columns[clock], reader)
            for date, clock in layout.clocks.items()
        }
    )
    if kind == "price" and "forecast" in layout.fields:
        # A price is repeated for each model and issue time. To settle the hour that a clock change repeats,
        # those columns must come along, as times run in order only within each.
        return kept.select(
            {field: name for field, name in layout.fields["forecast"].items() if field in ("model", "issued")}
            | fields
        ), filtered
    table = kept.select(fields)
    if models:
        table = _stacked(table, [kept.columns[name] for name in models])
    elif settings.models and "model" in fields:
        table = _only_models(table, layout, settings.models)
    if "values" in fields and table.place is None:
        table = _exploded(table)
    return table, filtered


def _joined(date: Column, clock: Column, reader: FieldReader) -> Column:
    # A workbook gives a date a time of day, and a time of day a date.
    days = as_text(date.by_row()).str.strip_chars().str.replace(r"[ T]00:00:00(\.0+)?$", "")
    times = as_text(clock.by_row()).str.strip_chars().str.replace("^1899-12-3[01] ", "")
    joined = days + " " + times.replace("", None).str.replace(r"^(\d\d?)(\.0)?$", "${1}:00")
    if reader.settings.timezone and (hours := times.cast(pl.Float64, strict=False)).count():
        joined = _counted_hours(days, hours, reader).fill_null(joined)
    return Column(f"{date.name} and {clock.name}", joined)


def _counted_hours(days: pl.Series, hours: pl.Series, reader: FieldReader) -> pl.Series:
    """The times on those days of a clock change whose hours are counted up to 23 or 25, and null on others."""
    settings = reader.settings
    order = settings.date_order or date_order_of([days.filter(days.str.contains(r"\d[-/.]\s?\d+[-/.]"))])
    read = read_times(days, order, settings.time_format, in_file=True)
    midnight, next_one = (localize(read.micros + ahead, str(settings.timezone))[0] for ahead in (0, DAY))
    frame = pl.DataFrame(
        {
            "midnight": midnight,
            "length": (next_one - midnight) // HOUR,
            "hour": hours,
            "sound": read.faults == 0,
        }
    )
    hour, length = pl.col("hour"), pl.col("length")
    counted = (length != 24) & (hour.max().over("midnight") + 1 - hour.min() == length) & pl.col("sound")
    time = (pl.col("midnight") + hour.cast(pl.Int64, strict=False) * HOUR).cast(pl.Datetime("us"))
    return frame.select(pl.when(counted).then(time).dt.to_string("%FT%TZ")).to_series()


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
