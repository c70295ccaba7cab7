"""The engine's state as plain tables, which name things and do not number them. This is a stored format.

- `symbols`, `models`, `feeds`, `series`: a row each, with its attributes. A horizon is its lead, 0 for `latest`.
- `prices.time`, `pairs.value` and so on: one column of a timeline, owner after owner. The owner's table says
  how many rows each has, in a column named after the timeline.
- `alarm.*`: the alarm's tables, with the series' names.
- `totals`, `stray_leads`: counters.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from streameval.engine.alarm.detector import Alarm
from streameval.engine.results import SERIES_KEY
from streameval.engine.rules import Rules
from streameval.engine.state import Register, State

Tables = Mapping[str, pl.DataFrame]

_NUMBERED = ("symbol", "model", "feed", "horizon")
_OWNERS = {"prices": "symbols", "held": "symbols", "waiting": "symbols", "picks": "series", "pairs": "series"}
_COUNTERS = ("models", "totals", "stray_leads")


def _series_key(state: State) -> pl.DataFrame:
    return state.series_names().with_columns(horizon=state.horizons.lead[state.series["horizon"]])


def export(state: State, alarm: Alarm) -> Iterator[tuple[str, pl.DataFrame]]:
    """One table at a time, so that a snapshot needs little memory beside the state."""
    series_key = _series_key(state)
    for name, register, names in (
        ("symbols", state.symbols, state.symbol_names()),
        ("models", state.models, state.model_names()),
        ("feeds", state.feeds, state.feed_names()),
        ("series", state.series, series_key),
    ):
        attributes = {key: column.copy() for key, column in register.columns.items() if key not in _NUMBERED}
        lengths = {key: timelines.length.copy() for key, timelines in register.timelines.items()}
        yield name, pl.DataFrame(names.to_dict() | attributes | lengths)
        for key, timelines in register.timelines.items():
            positions = timelines.positions()
            for column in timelines.columns:
                yield f"{key}.{column}", pl.DataFrame({column: timelines[column][positions]})
    for name, table in alarm.export().items():
        yield f"alarm.{name}", series_key[table["series"]].hstack(table.drop("series"))
    for name, counter, key_type in (
        ("totals", state.totals, pl.String),
        ("stray_leads", state.stray_leads, pl.Int64),
    ):
        schema = {"key": key_type, "count": pl.Int64}
        yield name, pl.DataFrame(list(counter.items()), schema=schema, orient="row")


def restore(rules: Rules, tables: Tables) -> tuple[State, Alarm]:
    state = State(rules)
    symbols, feeds, series = tables["symbols"], tables["feeds"], tables["series"]

    def feed_keys(table: pl.DataFrame) -> list[tuple[int, str]]:
        return list(
            zip(state.symbols.lookup(table["symbol"].to_list()).tolist(), table["model"], strict=True)
        )

    state.symbols.add(symbols["symbol"].to_list())
    state.add_feeds(feed_keys(feeds))
    horizons = np.searchsorted(state.horizons.lead, series["horizon"].to_numpy())
    state.add_series(state.slot(state.feeds.lookup(feed_keys(series)), horizons))
    models = (
        state.model_names().join(tables["models"], on="model", how="left", maintain_order="left").fill_null(0)
    )
    for register, table in (
        (state.symbols, symbols),
        (state.models, models),
        (state.feeds, feeds),
        (state.series, series),
    ):
        _fill(register, table, tables)
    state.totals = Counter(dict(tables["totals"].iter_rows()))
    state.stray_leads = Counter(dict(tables["stray_leads"].iter_rows()))

    numbers = _series_key(state).with_columns(series=pl.int_range(pl.len()))
    alarm = Alarm(rules.false_alarms)
    alarm.load(
        {
            name.removeprefix("alarm."): numbers.join(
                tables[name], on=SERIES_KEY, maintain_order="right"
            ).drop(SERIES_KEY)
            for name in tables
            if name.startswith("alarm.")
        }
    )
    return state, alarm


def _fill(register: Register, table: pl.DataFrame, tables: Tables) -> None:
    for name in register.columns.keys() - _NUMBERED:
        register[name][:] = table[name].to_numpy()
    for key, timelines in register.timelines.items():
        positions = timelines.allocate(table[key].to_numpy(writable=True))
        for name, column in timelines.columns.items():
            column[positions] = tables[f"{key}.{name}"].to_series().to_numpy()


def without(tables: Tables, gone: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Leave out all that belongs to some symbols, feeds or horizons, according to the columns of `gone`."""
    left = dict(tables)
    kept = {
        name: ~table.select(pl.struct(gone.columns).is_in(gone.to_struct().implode())).to_series()
        for name, table in left.items()
        if set(gone.columns) <= set(table.columns)
    }
    for name in left:
        timeline = name.partition(".")[0]
        if (owner := _OWNERS.get(timeline)) and owner in kept:
            left[name] = left[name].filter(
                np.repeat(kept[owner].to_numpy(), left[owner][timeline].to_numpy())
            )
    return left | {name: left[name].filter(mask) for name, mask in kept.items()}


def merge_tables(exports: Sequence[Tables], symbols: Collection[str]) -> dict[str, pl.DataFrame]:
    """These symbols, out of engines that have none in common. Counters cannot be split, so they start anew."""
    merged = {name: pl.concat(tables[name] for tables in exports) for name in exports[0]}
    others = merged["symbols"].select("symbol").filter(~pl.col("symbol").is_in(list(symbols)))
    return without(merged, others) | {name: merged[name].clear() for name in _COUNTERS}
