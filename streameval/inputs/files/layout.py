"""Decides which column of a file is which field: by the settings, then by its name, then by what it holds."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from streameval.inputs.cells.dates import are_dates, are_times
from streameval.inputs.cells.faults import listed, quote
from streameval.inputs.cells.numbers import BLANK, are_numbers
from streameval.inputs.cells.tables import as_text, sample
from streameval.inputs.files.sheets import Sheet
from streameval.inputs.files.vocabulary import USUAL, is_hour, is_index, key, may_be_a_model, words
from streameval.model.conditions import LENGTH, Condition
from streameval.model.errors import UserError
from streameval.model.paths import ARRIVAL
from streameval.model.refusals import Kind
from streameval.model.time_formats import read_by_format
from streameval.settings import Settings

_CLOCK = r"(?i)^(1899-12-3[01] )?\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*(z|[-+]\d\d:?\d\d)?$"
_NUMERIC = ("price", "bid", "ask", "value", "values")
_MEANINGS = {"time": "the time", "price": "the actual price", "target": "the time that is forecast"}


@dataclass(frozen=True)
class _Content:
    """What most cells of a column are."""

    cells: pl.Series
    time_format: str | None

    @cached_property
    def _sample(self) -> pl.Series:
        text = sample(self.cells)
        return text.filter(~text.str.contains(BLANK))

    def _mostly(self, found: pl.Series) -> bool:
        return 2 * found.sum() > len(found)

    @cached_property
    def dates(self) -> bool:
        if self.time_format and self._mostly(read_by_format(self._sample, self.time_format).is_not_null()):
            return True
        return self._mostly(are_dates(self._sample))

    @cached_property
    def times(self) -> bool:
        return self._mostly(are_times(self._sample)) or (bool(self.time_format) and self.dates)

    @cached_property
    def numbers(self) -> bool:
        return self._mostly(are_numbers(self._sample))

    @cached_property
    def row_numbers(self) -> bool:
        first = as_text(self.cells.head(200)).to_list()
        return len(first) > 2 and any(
            first == [str(start + n) for n in range(len(first))] for start in (0, 1)
        )

    @cached_property
    def clocks(self) -> bool:
        return self._mostly(self._sample.str.contains(_CLOCK))

    @cached_property
    def hours(self) -> bool:
        numbers = self._sample.cast(pl.Float64, strict=False)
        return numbers.n_unique() > 1 and numbers.is_in(list(map(float, range(26)))).fill_null(False).all()

    @cached_property
    def days(self) -> bool:
        timed = "[1-9]0?:|:0?[1-9]"
        if not (self._mostly(~self._sample.str.contains(timed)) and self.dates):
            return False
        # A sample of hourly times can be all midnights.
        return self._mostly(~as_text(self.cells.drop_nulls().unique()).str.contains(timed))


def _find(names: list[str], name: str) -> str | None:
    """A column by its name, its number from 1, or its name in other letters or without its unit."""
    for spelling in (name, f"{name}[]", name.removesuffix("[]")):
        if spelling in names:
            return spelling
    if re.fullmatch("[0-9]{1,9}", name) and 1 <= int(name) <= len(names):
        return names[int(name) - 1]
    alike = [each for each in names if each.strip("<>").casefold() == name.casefold()]
    alike = alike or [each for each in names if words(each) == name.casefold().replace("_", " ")]
    return alike[0] if len(alike) == 1 else None


def symbol_column(sheet: Sheet, kinds: tuple[Kind, ...], settings: Settings) -> str | None:
    """The column that `Layout` would take, found even if the rest of the file does not fit the settings."""
    names = list(sheet.table.columns)
    for kind in kinds:
        if given := settings.fields_of(kind).get("symbol"):
            return _find(names, given)
    return next((name for rank in USUAL["symbol"] for name in names if key(name) in rank.split()), None)


class Layout:
    """`fields` has the column of each field of each kind. `models` are the columns of a wide file."""

    def __init__(self, sheet: Sheet, kinds: tuple[Kind, ...], settings: Settings) -> None:
        self._sheet, self._settings = sheet, settings
        self._content = {
            name: _Content(column.cells, settings.time_format) for name, column in sheet.table.columns.items()
        }
        self._names = list(self._content)
        self.fields = {kind: self._given(kind) for kind in kinds}
        self.where = {
            kind: [self._condition(kind, each) for each in settings.where_of(kind)] for kind in kinds
        }
        self.models: list[str] = []
        self.clocks: dict[str, str] = {}  # for a column of dates, the column that has their time of day
        if len(kinds) == 2:
            self._both(self.fields["price"], self.fields["forecast"])
        elif "price" in kinds:
            self._prices(self.fields["price"])
        else:
            self._forecasts(self.fields["forecast"])

    def unused(self) -> list[str]:
        """The columns that no field has, and no condition names."""
        named = {condition.path for where in self.where.values() for condition in where}
        return [name for name in self.free() if name not in named]

    def free(self) -> list[str]:
        """The columns that no field has. A condition may name a field, as in --price-where symbol=AAPL."""
        taken = {
            *self.models,
            *self.clocks.values(),
            *(name for each in self.fields.values() for name in each.values()),
        }
        return [name for name in self._names if name not in taken]

    def numeric(self) -> list[str]:
        """The columns that are read as numbers."""
        fields = [name for each in self.fields.values() for field, name in each.items() if field in _NUMERIC]
        compared = [each.path for where in self.where.values() for each in where if each.compares]
        return list(dict.fromkeys([*fields, *self.models, *compared]))

    def unclear(self, problem: str, remedy: str) -> UserError:
        if not len(self._sheet.table):
            first = "".join(f"; {self._sheet.unit} {at}: {cause}" for at, cause, _ in self._sheet.broken[:1])
            hint = "; if records are arrays, set fields such as time=[][0]" * ("JSON object" in first)
            return UserError(f"{self._sheet.label}: it has no rows that can be read{first}{hint}")
        paths = self._sheet.paths() if self._sheet.paths else []
        if not set(paths) <= set(self._names):
            remedy = remedy.replace("COLUMN", "PATH").replace("--models, or ", "")
            return UserError(f"{self._sheet.label}: {problem}; its paths are {listed(paths)}; {remedy}")
        return UserError(f"{self._sheet.label}: {problem}; its columns are {listed(self._names)}; {remedy}")

    def _given(self, kind: Kind) -> dict[str, str]:
        given = self._settings.fields_of(kind)
        if ARRIVAL in given.values():
            raise self.unclear(f"a file has no {ARRIVAL}", f"name a column in --{kind}-fields")
        return {field: self._column(name, f"--{kind}-fields") for field, name in given.items()}

    def _condition(self, kind: Kind, condition: Condition) -> Condition:
        column = self._column(condition.path, f"--{kind}-where")
        return replace(condition, name=column + LENGTH * condition.of_length)

    def _column(self, name: str, flag: str) -> str:
        if (column := _find(self._names, name)) is None:
            raise self.unclear(f"it has no column {quote(name)}", f"mend {flag}")
        return column

    def _take(self, kind: Kind, field: str, *ranks: Iterable[str]) -> bool:
        """Fills a field from the first rank that has a column, unless it is filled. Says whether it is now."""
        for rank in () if field in self.fields[kind] else ranks:
            if len(found := list(rank)) > 1:
                problem = f"{_MEANINGS.get(field, field)} could be any of {listed(found)}"
                raise self.unclear(problem, f"set --{kind}-fields {field}=COLUMN")
            if found:
                self.fields[kind][field] = found[0]
                break
        return field in self.fields[kind]

    def _need(self, kind: Kind, field: str, *ranks: Iterable[str]) -> None:
        if not self._take(kind, field, *ranks):
            problem = f"no column looks like {_MEANINGS.get(field, f'the {field}')}"
            raise self.unclear(problem, f"set --{kind}-fields {field}=COLUMN")

    def _usual(self, role: str) -> list[list[str]]:
        free = [name for name in self.free() if name not in self._settings.models]
        return [[name for name in free if key(name) in rank.split()] for rank in USUAL[role]]

    def _take_time(self, kind: Kind, field: str) -> None:
        unnamed = (name for name in self.unused() if is_index(name) and self._content[name].dates)
        others = (name for name in self.unused() if self._content[name].times)
        self._need(kind, field, *self._usual("time"), unnamed, others)
        self._find_clock(kind, field)

    def _find_clock(self, kind: Kind, field: str) -> None:
        """A date and a time of day in two columns: side by side, or by their names."""
        name = self.fields[kind][field]
        at, free = self._names.index(name), self.unused()
        if self._content[name].clocks:
            near = [
                *self._names[max(at - 1, 0) : at],
                *(each for each in free if key(each) in ("date", "day")),
            ]
            if date := next((each for each in near if each in free and self._content[each].days), None):
                self.fields[kind][field], self.clocks[date] = date, name
        elif name not in self.clocks:
            near = [*self._names[at + 1 : at + 2], *(each for each in free if key(each) in ("time", "hour"))]
            clock = next((each for each in near if each in free and self._content[each].clocks), None)
            clock = clock or next(
                (each for each in free if is_hour(each) and self._content[each].hours), None
            )
            if clock and self._content[name].days:
                self.clocks[name] = clock

    def _prices(self, fields: dict[str, str]) -> None:
        self._take("price", "symbol", *self._usual("symbol"))
        self._take_time("price", "time")
        self._take_price(r"\b(price|rrp|value)\b", self._numbers(self.unused()), self._numbers(self.free()))

    def _take_price(self, named: str, *last_resorts: Iterable[str]) -> None:
        """By its usual name, or one that has these words; or else the bid and the ask."""
        quoted = bool(self.fields["price"].keys() & {"bid", "ask"})
        numbers = self._numbers(name for name in self.free() if re.search(named, words(name)))
        if not quoted and self._take("price", "price", *self._usual("price"), numbers):
            return
        if quoted or (any(self._usual("bid")) and any(self._usual("ask"))):
            for side in ("bid", "ask"):
                self._need("price", side, *self._usual(side))
        else:
            self._need("price", "price", *last_resorts)

    def _both(self, price: dict[str, str], forecast: dict[str, str]) -> None:
        for ours, theirs in (("symbol", "symbol"), ("time", "target")):
            if ours in price:
                forecast.setdefault(theirs, price[ours])
        self._forecast_keys(forecast)
        if "target" not in forecast:
            raise self.unclear("no column has the time of the actual price", "set --price-fields time=COLUMN")
        for ours, theirs in (("symbol", "symbol"), ("time", "target")):
            if theirs in forecast and price.get(ours) in (None, self.clocks.get(forecast[theirs])):
                price[ours] = forecast[theirs]
        self._find_clock("price", "time")
        self._take_price(r"\b(actual|real|true|target)\b")
        self._forecast_values(forecast)

    def _forecasts(self, fields: dict[str, str]) -> None:
        self._forecast_keys(fields)
        self._forecast_values(fields)

    def _forecast_keys(self, fields: dict[str, str]) -> None:
        for field in ("symbol", "model", "issued"):
            self._take("forecast", field, *self._usual(field))
        if "issued" in fields:
            self._find_clock("forecast", "issued")
        if "value" not in fields and self._take("forecast", "values", *self._usual("values")):
            self._need("forecast", "step", *self._usual("step"))
        # In machine learning, a column named `target` holds the actual price, not a time.
        ranks = [
            [
                name
                for name in rank
                if self._content[name].times or not self._content[name].numbers or "issued" in fields
            ]
            for rank in self._usual("target")
        ]
        if self._take("forecast", "target", *ranks):
            self._find_clock("forecast", "target")
            self._take("forecast", "horizon", self._usual("horizon")[0] if "issued" in fields else [])
            return
        if "issued" in fields and not any(self._usual("time")):
            if self._take("forecast", "horizon", *self._usual("horizon")) or "values" in fields:
                return
        elif (
            "issued" not in fields
            and not self._settings.lead
            and ("horizon" in fields or any(self._usual("horizon")))
        ):
            problem = "it has a horizon, and its time could be that of the issue or of the target"
            raise self.unclear(
                problem, "set --forecast-fields issued=COLUMN, or target=COLUMN,horizon=COLUMN"
            )
        self._take_time("forecast", "target")

    def _forecast_values(self, fields: dict[str, str]) -> None:
        if "value" in fields:
            return
        if self._settings.models and "model" not in fields:
            self.models = list(
                dict.fromkeys(self._column(name, "--models") for name in self._settings.models)
            )
            return
        # Beside `value` or Prophet's `yhat`, other numbers are details of the forecast, not rivals.
        plain, prophet, usual = self._usual("value")
        if self._take("forecast", "value", plain, prophet) or "values" in fields:
            return
        actuals = [name for rank in self._usual("price") for name in rank]
        rivals = [name for name in self._numbers(self.unused()) if name not in actuals or name in usual]
        # NeuralProphet numbers its forecasts, and sets their components beside them.
        rivals = [name for name in rivals if re.fullmatch(r"yhat\d+", key(name))] or rivals
        if "model" in fields or set(rivals) <= set(usual) or self._names[0] == "1":
            if len(usual) > 1 and "model" not in fields:
                self.models = usual
            elif not self._take(
                "forecast", "value", usual, rivals, [] if "price" in self.fields else actuals
            ):
                raise self.unclear(
                    "no column looks like a forecast", "set --models, or --forecast-fields value=COLUMN"
                )
        else:
            self.models = rivals

    def _numbers(self, names: Iterable[str]) -> Iterator[str]:
        """Those of the columns that could hold a price."""
        letters = set("ohlcv") if set("ohl") <= set(map(key, self._names)) else set()  # of a bar
        for name in names:
            content = self._content[name]
            if key(name) in letters or (name == self._names[0] and content.row_numbers):
                continue
            if (may_be_a_model(name) or name.isdigit()) and content.numbers and not content.times:
                yield name
