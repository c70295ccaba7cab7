"""Files and frames to the engine's frames."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from streameval.inputs.cells.dates import are_intervals
from streameval.inputs.cells.faults import listed, quote
from streameval.inputs.cells.fields import FieldReader
from streameval.inputs.cells.tables import Column, Table
from streameval.inputs.clashes import find_clash
from streameval.inputs.files.conventions import date_order, decimal_mark, has_zones
from streameval.inputs.files.layout import Layout
from streameval.inputs.files.markets import Kinds, Sheets, shares
from streameval.inputs.files.reshape import records_table
from streameval.inputs.files.sheets import Sheet, Source
from streameval.inputs.files.suspicions import missed_prices, odd_prices, start_against_end
from streameval.inputs.files.vocabulary import period_side
from streameval.inputs.records import DEFAULT_NAME, Batch, Records, condensed, stacked
from streameval.model.arrays import Array
from streameval.model.errors import UserError
from streameval.model.frames import FORECASTS, PRICES
from streameval.model.markets import DEFAULT_MARKET
from streameval.model.paths import AIM
from streameval.model.refusals import Kind, Refusal
from streameval.settings import Settings


def read_inputs(
    settings: Settings,
    file: "Source | None" = None,
    prices: "Source | None" = None,
    forecasts: "Source | None" = None,
) -> Batch:
    """`file` holds both prices and forecasts. A bad row is a refusal; a file that makes no sense, a UserError."""
    if file is not None and (prices is not None or forecasts is not None):
        raise UserError("give one file that holds everything, or --prices and --forecasts, but not both")
    if file is None and prices is None and forecasts is None:
        raise UserError("give one file that holds everything, or --prices and --forecasts")
    given: dict[Kinds, Source | None] = {
        ("price", "forecast"): file,
        ("price",): prices,
        ("forecast",): forecasts,
    }
    sources = {kinds: source for kinds, source in given.items() if source is not None}
    batch = _joined([_read(own, sheets) for own, sheets in shares(settings, sources)])
    if settings.market not in (None, DEFAULT_MARKET):
        batch.prices, batch.forecasts = (
            frame.with_columns(market=pl.lit(settings.market)) for frame in (batch.prices, batch.forecasts)
        )
    return batch


def _joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    return Batch(
        stacked([each.prices for each in batches]),
        stacked([each.forecasts for each in batches]),
        condensed(refusal for each in batches for refusal in each.refusals),
        list(dict.fromkeys(note for each in batches for note in each.notes)),
        [warning for each in batches for warning in each.warnings],
        sum(each.filtered for each in batches),
    )


def _read(settings: Settings, sheets: Sheets) -> Batch:
    inputs = [_Input(sheet, kinds, settings) for kinds, sheet in sheets.items()]
    batch = Batch(
        PRICES.to_frame(), FORECASTS.to_frame(), notes=[note for each in inputs for note in each.notes()]
    )
    if settings.timezone is None and not any(has_zones(each.reader, each.tables.values()) for each in inputs):
        batch.notes.append(
            "No time has a zone, so all are taken as written. If the clocks changed, set --timezone."
        )
        for each in inputs:
            each.reader.zone = "UTC"
    for each in inputs:
        each.add_to(batch)
    if len(inputs) == 2:
        _share_symbol(batch, *inputs)
        _check_period_sides(batch, inputs[0], inputs[1], settings)
    if len(inputs[0].tables) == 2:
        _drop_repeated_actuals(batch, inputs[0])
    if column := inputs[0].layout.fields.get("price", {}).get("price"):
        batch.warnings += odd_prices(batch.prices, column)
    batch.warnings += missed_prices(batch, settings, "target" in inputs[-1].layout.fields.get("forecast", {}))
    return batch


class _Input:
    """One file or frame, understood as far as it can be without the other."""

    def __init__(self, sheet: Sheet, kinds: Kinds, settings: Settings) -> None:
        self.sheet = sheet
        self.layout = Layout(self.sheet, kinds, settings)
        if not len(self.sheet.table):
            self.sheet.notes.append("found no rows under the header")
        self._drop_footer()
        self.reader = FieldReader(settings, True, settings.timezone, settings.date_order)
        self.reader.decimal = settings.decimal or decimal_mark(self.sheet, self.layout.numeric())
        self.tables, self._filtered = {}, 0
        for kind in kinds:
            self.tables[kind], filtered = records_table(self.sheet, self.layout, kind, self.reader)
            self._filtered += filtered
        self.reader.date_order = settings.date_order or date_order(
            self.sheet, self.reader, self.tables.values()
        )

    def _drop_footer(self) -> None:
        """A last row with nothing in any column that is read, such as `C,"END OF REPORT"`."""
        table, free = self.sheet.table, self.layout.free()
        read = [column for name, column in table.columns.items() if name not in free]
        if self.sheet.grid and len(table) > 1 and not any(column.cells[-1] for column in read):
            self.sheet.notes.append(f"skipped {self.sheet.unit} {table.origin[-1]}, below the table")
            columns = {
                name: replace(column, cells=column.cells[:-1]) for name, column in table.columns.items()
            }
            self.sheet.table = Table(columns, table.origin[:-1])

    def add_to(self, batch: Batch) -> None:
        batch.filtered += self._filtered
        for kind, table in self.tables.items():
            batch.refusals += condensed(
                Refusal(kind, "bad_row", self.sheet.locate(line), cause, count=count)
                for line, cause, count in self.sheet.broken
            )
            records = Records(kind, table, self.reader, self.sheet.locate)
            self._check_clashes(records)
            batch.put(kind, records.frame())
            batch.refusals += records.refusals

    def _check_clashes(self, records: Records) -> None:
        sheet, fields = self.sheet, self.layout.fields[records.kind]
        taken = sheet.table.columns.keys() - self.layout.free()

        def unused(origins: Array) -> dict[str, Column]:
            columns = sheet.table.columns | (sheet.nested(origins) if sheet.nested else {})
            return {name: column for name, column in columns.items() if name not in taken}

        if (self.layout.free() or sheet.nested or self.side(records.kind)) and (
            clash := find_clash(records, unused)
        ):
            names = ["symbol"] if records.kind == "price" else ["symbol", "model", "issued"]
            lacking = [
                name for name in names if name not in fields and not (name == "model" and self.layout.models)
            ]
            raise UserError(f"{sheet.label}: {clash.problem}; {clash.remedy(list(self.tables), lacking)}")

    def side(self, kind: Kind) -> str | None:
        """Which end of a period the records' times are, if the file says."""
        time = self.tables[kind].columns.get(AIM[kind])
        if time is None:
            return None
        return "start" if are_intervals(time.cells) else period_side(time.name)

    def notes(self) -> Iterator[str]:
        layout, fields_by_column = self.layout, dict[str, dict[str, None]]()
        for fields in layout.fields.values():
            for field, name in fields.items():
                fields_by_column.setdefault(name, {})[field] = None
        parts = [
            f"{' and '.join(fields)} from {quote(name) if name else 'the unnamed column'}"
            + (f" with {quote(layout.clocks[name])}" if name in layout.clocks else "")
            for name, fields in fields_by_column.items()
        ]
        if layout.models:
            parts.append(f"models from {listed(layout.models)}")
        unused = [f"did not use {listed(layout.unused())}"] if layout.unused() else []
        yield f"{self.sheet.label}: took {'; '.join([', '.join(parts), *unused, *self.sheet.notes])}."


def _share_symbol(batch: Batch, prices: _Input, forecasts: _Input) -> None:
    """A file with no symbol is about the one symbol of the file beside it."""
    if ("symbol" in prices.layout.fields["price"]) == ("symbol" in forecasts.layout.fields["forecast"]):
        return
    kinds: tuple[Kind, Kind] = ("price", "forecast")
    sides = [(kinds[0], batch.prices, prices), (kinds[1], batch.forecasts, forecasts)]
    (kind, frame, unnamed), (other, theirs, named) = sorted(
        sides, key=lambda side: "symbol" in side[2].layout.fields[side[0]]
    )
    symbols = theirs["symbol"].unique().sort().to_list()
    if len(symbols) > 1 and DEFAULT_NAME not in symbols:
        raise unnamed.layout.unclear(
            f"it names no symbol, and {named.sheet.label} has {listed(symbols, most=5)}",
            f"set --{kind}-fields symbol=COLUMN, or keep one with --{other}-where",
        )
    if len(symbols) == 1:
        batch.put(kind, frame.with_columns(symbol=pl.lit(symbols[0], pl.Enum(symbols))))
        batch.notes.append(
            f"{unnamed.sheet.label} names no symbol, so it is taken to be about {quote(symbols[0])}."
        )


def _check_period_sides(batch: Batch, prices: _Input, forecasts: _Input, settings: Settings) -> None:
    """A user who has shifted a time knows of it, and one who has named both columns may mean it."""
    sides = prices.side("price"), forecasts.side("forecast")
    if set(sides) != {"start", "end"} or batch.prices.is_empty():
        return
    if not (settings.price_shift or settings.target_shift or settings.average):
        names = (
            prices.tables["price"].columns["time"].name,
            forecasts.tables["forecast"].columns["target"].name,
        )
        problem = start_against_end(batch.prices, names, prices_at_start=sides[0] == "start")
        if "time" not in settings.price_fields or "target" not in settings.forecast_fields:
            raise UserError(problem)
        batch.warnings.append(f"The {problem}")


def _drop_repeated_actuals(batch: Batch, source: _Input) -> None:
    """The actual stands beside each forecast of it. That is one price, not a string of corrections."""
    if source.layout.fields["forecast"].keys() & {"model", "issued", "horizon"}:
        batch.prices = batch.prices.unique(keep="last", maintain_order=True)
