"""A table to the engine's frames. Messages and files both come through here, so they obey the same rules."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import Fault, one_line, quote
from streameval.inputs.cells.fields import FieldReader, Read
from streameval.inputs.cells.tables import Column, Table
from streameval.model.arrays import Array, run_starts, runs
from streameval.model.calendar import add_days
from streameval.model.durations import DAY, format_duration
from streameval.model.frames import MAX_TIME, MIN_TIME
from streameval.model.paths import ARRIVAL, STAMP
from streameval.model.refusals import Kind, Refusal

DEFAULT_NAME = "default"
# How many messages or lines get a refusal of their own for one fault. The last also counts the rest.
EXAMPLES = 10
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads a number over all 64 bits

Locate = Callable[[int, str], str]  # from a row's origin and the user's name for a column, to words


@dataclass
class Batch:
    prices: pl.DataFrame
    forecasts: pl.DataFrame
    refusals: list[Refusal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how a file was understood; for messages, what is amiss
    warnings: list[str] = field(default_factory=list)  # signs that a file's figures will be wrong
    filtered: int = 0  # records left out by --price-where and --forecast-where

    def put(self, kind: Kind, frame: pl.DataFrame) -> None:
        if kind == "price":
            self.prices = frame
        else:
            self.forecasts = frame


def condensed(refusals: Iterable[Refusal]) -> list[Refusal]:
    """The same counts, with only the first few of each kind, reason and remedy spelt out."""
    alike: dict[tuple[str, str, str], list[Refusal]] = {}
    for refusal in refusals:
        alike.setdefault((refusal.kind, refusal.reason, refusal.remedy), []).append(refusal)
    for group in alike.values():
        if rest := group[EXAMPLES - 1 :]:
            group[EXAMPLES - 1 :] = [replace(rest[0], count=sum(refusal.count for refusal in rest))]
    return [refusal for group in alike.values() for refusal in group]


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Frames that were read apart, one under another. Their Enums differ, so names become strings."""
    return pl.concat(frame.cast({pl.Enum: pl.String}) for frame in frames)


class Records:
    """The records of one kind in a table whose columns are named after our fields."""

    def __init__(self, kind: Kind, table: Table, reader: FieldReader, locate: Locate) -> None:
        self.kind, self._table, self.reader, self._locate = kind, table, reader, locate
        self._settings = reader.settings
        self._good = np.ones(len(table), bool)
        self.considered = len(table)  # rows, refused or not
        self.refusals: list[Refusal] = []
        self._names: dict[str, list[str]] = {}
        self._columns = self._prices() if kind == "price" else self._forecasts()
        # The table's row for each record, in the order in which they count.
        self._rows: Array | slice = np.flatnonzero(self._good) if self.refusals else slice(None)
        if kind == "price":
            self._put_newest_last()

    def origin(self) -> Array:
        """The message or line of each row of the frame."""
        return self._table.origin[self._rows]

    def source(self) -> Array:
        """For each row of the frame, its row in the table as that was before conditions and reshaping."""
        source = self._table.source
        return (np.arange(len(self._table)) if source is None else source)[self._rows]

    def column(self, name: str) -> Column | None:
        """A field's cells, for each row of the frame."""
        column = self._table.columns.get(name)
        return column and column.take(np.arange(len(self._table))[self._rows])

    def keys(self, last: int = 0) -> Array:
        """A number for each row of the frame, or its `last` ones. Rows that replace one another share theirs."""
        keys: Array = np.zeros(1, np.uint64)
        for name, values in list(self._columns.items())[:-1]:
            if values is not None:
                values = values[self._rows][-last:]
                if name in self._names:
                    values = np.fromiter(map(hash, self._names[name]), np.int64)[values]
                keys = (keys ^ values.astype(np.uint64)) * _MIXER
                keys ^= keys >> 32
        return keys

    def frame(self) -> pl.DataFrame:
        columns = []
        for name, values in self._columns.items():
            if values is None:
                columns.append(pl.Series(name, dtype=pl.Int64).clear(int(self._good.sum())))
                continue
            values = values[self._rows]
            columns.append(
                _enum(name, values, self._names[name]) if name in self._names else pl.Series(name, values)
            )
        return pl.DataFrame(columns)

    def _prices(self) -> Mapping[str, Array | None]:
        symbol = self._name("symbol")
        time = self._time("time", self._settings.price_shift, self._present("issued"), [])
        price = self._read("price", self.reader.numbers)
        if self._present("bid", "ask"):
            bid, ask = (self._read(name, self.reader.numbers) for name in ("bid", "ask"))
            quoted = price.faults == Fault.MISSING
            if "price" in self._table.columns or not self.reader.in_file:
                quoted &= (bid.faults != Fault.MISSING) | (ask.faults != Fault.MISSING)
            self._check("bid", bid.faults * quoted)
            self._check("ask", ask.faults * quoted)
            with np.errstate(invalid="ignore"):  # infinities, which have just been refused
                price = Read(
                    np.where(quoted, bid.values / 2 + ask.values / 2, price.values), price.faults * ~quoted
                )
        self._check("price", price.faults)
        self._check("time", time.faults)
        return {"symbol": symbol, "time": time.values, "price": price.values}

    def _put_newest_last(self) -> None:
        """Where a symbol's times only descend, in a file or an array, the first of tied prices is the newest."""
        origin = self.origin()
        arrays = bool((origin[1:] == origin[:-1]).any())
        if not arrays and not self.reader.in_file:
            return
        symbol, time = (np.asarray(self._columns[name])[self._rows] for name in ("symbol", "time"))
        if not (time[1:] < time[:-1]).any():
            return
        order = np.argsort(symbol, kind="stable")
        starts = run_starts(symbol[order], origin[order]) if arrays else run_starts(symbol[order])
        steps = np.diff(time[order], prepend=0) * ~starts
        if not (steps < 0).any():
            return
        series = np.cumsum(starts)
        descending = (np.bincount(series, steps < 0) > 0) & (np.bincount(series, steps > 0) == 0)
        first, lengths = runs(np.cumsum(~descending[series] | starts | (steps != 0)))
        mirrored = np.repeat(2 * first + lengths - 1, lengths) - np.arange(len(order))
        rows = np.arange(len(self._table))[self._rows]
        rows[order] = rows[order[mirrored]]
        self._rows = rows

    def _forecasts(self) -> Mapping[str, Array | None]:
        settings, columns, place = self._settings, self._table.columns, self._table.place
        symbol, model = self._name("symbol"), self._name("model")
        in_path = place >= 0 if place is not None and "values" in columns else np.False_
        value = self._read("value", self.reader.numbers)
        self._check("value", value.faults * ~in_path)
        if in_path.any():
            of_path = self._read("values", self.reader.numbers)
            self._check("values", of_path.faults * in_path)
            value = Read(np.where(in_path, of_path.values, value.values), value.faults)

        issued = self._time("issued", settings.issued_shift, [], self._present("target", "horizon"))
        target = self._time("target", settings.target_shift, [Column("issued", pl.Series(issued.values))], [])
        dated = self._issue_times(issued, target)
        targets = self._targets(dated, target, in_path)
        if dated is not None:
            lead = targets - dated
            self._check("target", (lead <= 0) * np.uint8(Fault.NOT_AHEAD))
            blamed = next((name for name in ("target", "horizon", "step") if name in columns), "target")
            self._check(blamed, (lead > settings.max_lead) * np.uint8(Fault.LONG_LEAD))
        self._check("issued", (targets > MAX_TIME) * np.uint8(Fault.FAR_TIME))
        return {"symbol": symbol, "model": model, "issued": dated, "target": targets, "value": value.values}

    def _issue_times(self, issued: Read, target: Read) -> Array | None:
        """A file may give a lead instead, or nothing at all. An issue time is never invented."""
        columns, lead = self._table.columns, self._settings.lead
        if self.reader.in_file and lead:
            undated = (issued.faults == Fault.MISSING) & (target.faults != Fault.MISSING)
            self._check("issued", issued.faults * ~undated)
            return np.where(
                undated, self._later(target.values, -lead, np.bool(lead % DAY == 0)), issued.values
            )
        if self.reader.in_file and "issued" not in columns:
            self._check("target", target.faults)
            if "horizon" not in columns:
                return None
            horizon, days = self._duration("horizon")
            self._check("horizon", horizon.faults)
            return self._later(target.values, -horizon.values, days)
        self._check("issued", issued.faults)
        return issued.values

    def _targets(self, issued: Array | None, target: Read, in_path: Array | np.bool) -> Array:
        """The target, or else issued + horizon, or else for a path issued + step; then a step for each value."""
        targets = target.values
        relative = target.faults == Fault.MISSING
        self._check("target", target.faults * ~relative)
        by_step = relative
        if issued is not None and relative.any():
            horizon, days = self._duration("horizon")
            by_step = relative & (horizon.faults == Fault.MISSING)
            self._check("target", target.faults * (by_step & ~in_path))
            self._check("horizon", horizon.faults * (relative & ~by_step))
            targets = np.where(relative, self._later(issued, horizon.values, days), targets)
        if self._table.place is not None and in_path.any():
            step, days = self._duration("step")
            self._check("step", step.faults * in_path)
            # As a float the product cannot overflow, and it is exact for any lead that will be accepted.
            ahead = step.values.astype(float) * ((self._table.place + by_step) * in_path)
            targets = self._later(targets, np.minimum(ahead, 2.0**60).astype(np.int64), days)
        return targets

    def _later(self, times: Array, spans: Array | int, in_days: Array | np.bool) -> Array:
        """With --timezone, a span that was written in whole days keeps the time on the clock."""
        later: Array = times + spans
        if self._settings.timezone and in_days.any():
            sound = (np.minimum(times, later) >= MIN_TIME) & (np.maximum(times, later) <= MAX_TIME)
            rows = np.flatnonzero(in_days & sound & (later != times))
            later[rows] = add_days(times[rows], (later - times)[rows] // DAY, self._settings.timezone)
        return later

    def _duration(self, name: str) -> tuple[Read, Array | np.bool]:
        column = self._table.columns.get(name)
        return self.reader.durations(column) if column else (self._missing(), np.False_)

    def _name(self, name: str) -> Array:
        if name not in self._table.columns:
            self._names[name] = [DEFAULT_NAME]
            return np.zeros(len(self._table), np.uint8)
        read, self._names[name] = self.reader.names(self._table.columns[name])
        self._check(name, read.faults)
        return read.values

    def _time(self, name: str, shift: int, *groupings: Sequence[Column]) -> Read:
        series = self._present("symbol", "model")
        keys = [[*series, *grouping] for grouping in groupings]
        return self._read(name, lambda column: self.reader.times(column, shift, keys))

    def _present(self, *names: str) -> list[Column]:
        return [self._table.columns[name] for name in names if name in self._table.columns]

    def _read(self, name: str, read: Callable[[Column], Read]) -> Read:
        if name in self._table.columns:
            return read(self._table.columns[name])
        return self._missing()

    def _missing(self) -> Read:
        return Read(np.zeros(len(self._table), np.int64), np.full(len(self._table), Fault.MISSING, np.uint8))

    def _check(self, name: str, faults: Array) -> None:
        """Refuses the rows that have a fault. A row is refused once, for the first that is found."""
        if not faults.any():
            return
        rows = np.flatnonzero((faults > 0) & self._good)
        self._good[rows] = False
        for code in np.unique(faults[rows]):
            alike = rows[faults[rows] == code]
            starts = np.flatnonzero(np.diff(self._table.origin[alike], prepend=-1))[:EXAMPLES]
            for start, count in zip(starts, np.diff(starts, append=len(alike)), strict=True):
                self.refusals.append(self._refusal(name, Fault(code), int(alike[start]), int(count)))

    def _refusal(self, name: str, fault: Fault, row: int, count: int) -> Refusal:
        settings, column = self._settings, self._table.columns.get(name)
        theirs, cell = column.at(row) if column else (settings.fields_of(self.kind).get(name, name), None)
        theirs = one_line(theirs)
        limits = vars(settings) | {"max_lead": format_duration(settings.max_lead)}
        subject = name if self.reader.in_file else theirs
        words = [subject, "" if cell in (None, "") else quote(cell), fault.cause.format_map(limits)]
        remedy = fault.remedy
        if fault is Fault.MISSING and not self.reader.in_file and name != "values":
            remedy = self._remedy_for_missing(name)
        where = self._locate(int(self._table.origin[row]), theirs)
        return Refusal(self.kind, fault.reason, where, " ".join(filter(None, words)), remedy, count)

    def _remedy_for_missing(self, name: str) -> str:
        others = {
            STAMP[self.kind]: f", or {name}={ARRIVAL} if the feed has no times",
            "price": ", or bid=NAME,ask=NAME",
            "target": ", or send a horizon",
            "value": ", or send an array of values and a step",
            "symbol": f", or put it in the topic as --{self.kind}-topic says",
            "model": ", or put it in the topic as --forecast-topic says",
        }
        return f"if it has another name, set --{self.kind}-fields {name}=NAME{others.get(name, '')}"


def _enum(name: str, positions: Array, names: list[str]) -> pl.Series:
    """With only the names that a row has, so that a refused record leaves no trace."""
    used = np.zeros(len(names), bool)
    used[positions[run_starts(positions)]] = True
    if not used.all():
        positions = (np.cumsum(used) - 1)[positions]
        names = [names[position] for position in np.flatnonzero(used)]
    known = pl.Series(name, names, pl.Enum(names))
    return pl.Series(name, positions).cast(known.to_physical().dtype).cat.to(known.dtype)
