"""Settings for reading messages and files."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from streameval.model.conditions import Condition, conditions_of
from streameval.model.durations import parse_duration
from streameval.model.errors import UserError
from streameval.model.paths import ARRIVAL, FIELDS, STAMP, columns_of, innermost, steps
from streameval.model.refusals import Kind
from streameval.model.topics import Template
from streameval.settings.definition import (
    DEMO,
    IMPORT,
    REPLAY,
    RETRACT,
    RUN,
    SCORE,
    items,
    one_of,
    optional,
    positive_duration,
    positive_number,
    setting,
    size,
    whole_number,
)


def _zone(text: str) -> str:
    # Some systems keep these beside the zones, and Polars does not know them.
    if not text.startswith(("localtime", "posix", "right/", "Factory")):
        with contextlib.suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(text).key
    raise ValueError(f"{text!r} is not a time zone such as UTC or Europe/Berlin")


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except (LookupError, ValueError):
        raise ValueError(f"{text!r} is not an encoding such as utf-8, cp1252 or utf-16") from None
    return text


def _topic(kind: Kind) -> Callable[[str], str]:
    def read(text: str) -> str:
        if "model" in Template(text).names and kind == "price":
            raise ValueError(f"{text!r} has {{model}}, and a price has no model")
        return text

    return read


def _assignments(text: str) -> dict[str, str]:
    assigned: dict[str, str] = {}
    for item in items(text):
        name, equals, value = (part.strip() for part in item.partition("="))
        if not name or not equals:
            raise ValueError(f"{item!r} is not of the form ours=yours, such as symbol=ticker")
        if assigned.setdefault(name, value) != value:
            raise ValueError(f"{name!r} is given twice")
    return assigned


def _check_paths(paths: list[str]) -> None:
    for path in paths:
        if not steps(path):
            raise ValueError(f"{path!r} is not a column, or a path such as data.p or points[].end")
    innermost(paths)


def _fields(kind: Kind) -> Callable[[str], dict[str, str]]:
    def read(text: str) -> dict[str, str]:
        fields = _assignments(text)
        for field, path in fields.items():
            if field not in FIELDS[kind]:
                ours = ", ".join(FIELDS[kind])
                raise ValueError(f"{field!r} is not a field of a {kind} ({ours}); ours goes before the =")
            if not path:
                raise ValueError(f"{field}= needs your name for it")
            if path.startswith(ARRIVAL[:3]) and (field, path) != (STAMP[kind], ARRIVAL):
                raise ValueError(f"{field}={path} is not possible; only {STAMP[kind]}={ARRIVAL} is")
        if "price" in fields and fields.keys() & {"bid", "ask"}:
            raise ValueError("give price, or bid and ask, but not both")
        paths = columns_of(fields)
        _check_paths(list(paths.values()))
        if "values" in paths and innermost(paths.values()) != steps(paths["values"]):
            raise ValueError("no field can lie inside the array of values")
        return fields

    return read


def _where(text: str) -> dict[str, str]:
    conditions = [Condition.parse(item) for item in items(text)]
    _check_paths([condition.path for condition in conditions])
    held: dict[str, str] = {}
    for condition in conditions:
        if held.setdefault(condition.key, condition.value) != condition.value:
            raise ValueError(f"{condition.name!r} is given twice; part several values with |")
    return held


def _time_format(text: str) -> str:
    """A pattern will do if it reads back a time that it wrote."""
    import polars as pl  # late: most starts have no pattern to try

    from streameval.model.time_formats import read_by_format

    time = datetime(2024, 11, 23, tzinfo=UTC)
    with contextlib.suppress(ValueError, pl.exceptions.PolarsError):
        read = read_by_format(pl.Series([time.strftime(text)]), text)[0]
        if read and read.date() == time.date() and "%Z" not in text:
            return text
    raise ValueError(f"{text!r} is not a pattern such as '%m%d%Y %H:%M', with a whole date and no %Z")


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    """Messages and files"""

    commands = (RUN, SCORE, REPLAY, IMPORT)

    price_topic: str = setting(
        _topic("price"),
        "prices/{symbol}",
        "TOPIC",
        "Where prices are published. {symbol} may span levels (EUR/USD), and + skips one.",
        commands=(RUN, DEMO, REPLAY),
    )
    forecast_topic: str = setting(
        _topic("forecast"),
        "forecasts/{symbol}/{model}",
        "TOPIC",
        "Where forecasts are published.",
        commands=(RUN, DEMO, REPLAY),
    )
    price_fields: dict[str, str] = setting(
        _fields("price"),
        "",
        "LIST",
        "Your names for symbol, time and price (or bid and ask), such as time=data.T,price=data.p. "
        "time=@arrival stamps a feed that has no times.",
    )
    forecast_fields: dict[str, str] = setting(
        _fields("forecast"),
        "",
        "LIST",
        "Your names for symbol, model, issued, target, horizon, value, step and values. "
        "target=points[].end makes a record of each element.",
    )
    price_where: dict[str, str] = setting(
        _where,
        "",
        "LIST",
        "Keep only prices that meet these conditions, such as region=NSW1|SA1, flag!=1 or price>0.",
    )
    forecast_where: dict[str, str] = setting(
        _where, "", "LIST", "Keep only forecasts that meet these conditions, such as INTERVENTION=0."
    )
    timezone: str | None = setting(
        optional(_zone),
        None,
        "ZONE",
        "The zone of times that carry none, of calendar days, and of the window today.",
        commands=(RUN, DEMO, SCORE, REPLAY, IMPORT, RETRACT),
    )
    date_order: str | None = setting(
        optional(one_of("dmy", "mdy", "ymd")),
        None,
        "ORDER",
        "How to read a date such as 01/02/2024: dmy, mdy or ymd. Most files show it by themselves.",
    )
    time_format: str | None = setting(
        optional(_time_format),
        None,
        "PATTERN",
        "A strftime pattern, such as '%m%d%Y %H:%M'. Times that do not fit it are read as usual.",
    )
    price_shift: int = setting(
        parse_duration,
        "0s",
        "DURATION",
        "Added to each price's time: 1m for one-minute bars stamped at their open.",
    )
    issued_shift: int = setting(parse_duration, "0s", "DURATION", "Added to each forecast's issue time.")
    target_shift: int = setting(
        parse_duration, "0s", "DURATION", "Added to each target that is given as a time."
    )

    def __post_init__(self) -> None:
        for kind in FIELDS:
            fields = self.fields_of(kind)
            try:
                array = innermost(self.paths_of(kind))
                if "values" in fields and array != steps(columns_of(fields)["values"]):
                    raise ValueError("no condition can lie inside the array of values")
            except ValueError as error:
                raise UserError(f"--{kind}-where: {error}") from None

    def topic_of(self, kind: Kind) -> str:
        return self.price_topic if kind == "price" else self.forecast_topic

    def fields_of(self, kind: Kind) -> dict[str, str]:
        return self.price_fields if kind == "price" else self.forecast_fields

    def where_of(self, kind: Kind) -> list[Condition]:
        return conditions_of(self.price_where if kind == "price" else self.forecast_where)

    def paths_of(self, kind: Kind) -> list[str]:
        """The columns and paths that the fields and conditions name."""
        return [*columns_of(self.fields_of(kind)).values(), *(each.path for each in self.where_of(kind))]


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    """Files"""

    commands = (SCORE, REPLAY, IMPORT)

    models: tuple[str, ...] = setting(
        items,
        "",
        "LIST",
        "The columns of a wide file that hold forecasts, or the models to keep of a long one.",
    )
    lead: int | None = setting(
        optional(positive_duration),
        None,
        "DURATION",
        "How long before its target each forecast was issued, where the file does not say.",
    )
    decimal: str | None = setting(
        optional(one_of("point", "comma")),
        None,
        "MARK",
        "How to read a number such as 1,234: the decimal mark, point or comma. Most files show it by themselves.",
    )
    encoding: str = setting(
        _encoding, "utf-8", "NAME", "The encoding of text files, such as cp1252 or utf-16."
    )
    sheet: tuple[str, ...] = setting(
        items,
        "",
        "LIST",
        "The sheet to read of a workbook that has several; or two, for prices and forecasts.",
    )


@dataclass(frozen=True, kw_only=True)
class InputLimits:
    """Limits"""

    commands = (RUN, DEMO, SCORE, REPLAY, IMPORT)

    max_message_size: int = setting(
        size, "4MiB", "SIZE", "The largest message.", commands=(RUN, DEMO, REPLAY)
    )
    max_message_values: int = setting(
        whole_number(), "500000", "N", "The most JSON values in a message.", commands=(RUN, DEMO, REPLAY)
    )
    max_name_length: int = setting(whole_number(), "200", "N", "The longest name of a symbol or model.")
    max_value: float = setting(positive_number, "1e15", "N", "Prices and forecasts must be smaller in size.")
    max_lead: int = setting(positive_duration, "400d", "DURATION", "The longest lead.")
