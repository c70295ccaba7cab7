"""Turning frames into numbered rows, and setting apart those that memory cannot score."""

import numpy as np
import polars as pl

from streameval.engine.names import Names, StreamKey
from streameval.engine.pairing.horizons import LATEST_NUMBER
from streameval.engine.refusing import iso, refusal
from streameval.engine.state import State
from streameval.model.arrays import NO_ISSUE, Ints, Mask, Rows
from streameval.model.factorize import factorize
from streameval.model.frames import CLOCK_SKEW
from streameval.model.paths import STAMP
from streameval.model.refusals import Kind, Refusal


def number_prices(names: Names, frame: pl.DataFrame) -> Rows:
    """The frame's columns of numbers, with each row's symbol as its `owner`. New symbols are added."""
    columns = frame.select(pl.exclude("symbol", "model", "topic", "market")).fill_null(NO_ISSUE)
    rows = Rows({column.name: column.to_numpy() for column in columns})
    codes, symbols = factorize(frame["symbol"])
    rows["owner"] = names.add_symbols(symbols)[codes]
    return rows


def number_forecasts(names: Names, frame: pl.DataFrame) -> Rows:
    """Likewise, and with each row's `stream` and `horizon`. New streams and series are added."""
    rows = number_prices(names, frame)
    codes, keys = _streams(rows["owner"], frame["model"])
    if new := [key for key, number in zip(keys, names.find_streams(keys), strict=True) if number < 0]:
        names.add_series(names.add_streams(new), np.full(len(new), LATEST_NUMBER))
    rows["stream"] = names.find_streams(keys)[codes]
    rows["horizon"] = names.horizons.of(rows["target"] - rows["issued"])
    if (unknown := names.find_series(rows["stream"], rows["horizon"]) < 0).any():
        slots = np.unique(rows["stream"][unknown] * len(names.horizons) + rows["horizon"][unknown])
        names.add_series(*np.divmod(slots, len(names.horizons)))
    return rows


def _streams(symbols: Ints, models: pl.Series) -> tuple[Ints, list[StreamKey]]:
    model_codes, model_names = factorize(models)
    codes, distinct = factorize(pl.Series(symbols * len(model_names) + model_codes))
    return codes, [(code // len(model_names), model_names[code % len(model_names)]) for code in distinct]


def without_series(names: Names, forecasts: pl.DataFrame) -> pl.DataFrame:
    """The forecasts whose series does not exist, with its `horizon` and whether the stream is new too."""
    symbol_codes, symbols = factorize(forecasts["symbol"])
    codes, keys = _streams(names.find_symbols(symbols)[symbol_codes], forecasts["model"])
    streams = names.find_streams(keys)[codes]
    horizons = names.horizons.of((forecasts["target"] - forecasts["issued"]).fill_null(0).to_numpy())
    unknown = streams < 0
    unknown[~unknown] = names.find_series(streams[~unknown], horizons[~unknown]) < 0
    return forecasts.with_columns(horizon=horizons, new_stream=streams < 0).filter(unknown)


def mark_early(state: State, rows: Rows, now: Ints) -> None:
    """Add the column `early` to prices, for those that are to be held as they lie ahead of `now`."""
    held = state.prices.held
    rows["early"] = rows["time"] > now + CLOCK_SKEW
    if rows["early"].any() or held.length.any():
        # A correction of a held price waits with it, or the release would undo the correction.
        twins = pl.DataFrame({name: rows[name] for name in ("owner", "time", "early")})
        early = twins.select(pl.col("early").any().over("owner", "time")).to_series().to_numpy()
        rows["early"] = early | held.has(rows["owner"], rows["time"])


class Admission:
    """One frame on its way in. `rows` can be scored from memory, and `late` need a rebuild from the history."""

    def __init__(self, state: State, kind: Kind, frame: pl.DataFrame) -> None:
        rows = (number_prices if kind == "price" else number_forecasts)(state.names, frame)
        times, retention = rows[STAMP[kind]], state.retention
        late = times < retention.floor[rows["owner"]]
        accepted = np.ones(rows.size, np.bool_)
        self.refusals: list[Refusal] = []
        if late.any() and (gone := late & retention.is_gone(rows["owner"], times)).any():
            first = int(gone.argmax())
            cause = (
                f"{STAMP[kind]} {iso(times[first])} lies where the prices are gone,"
                f" which is up to {iso(retention.gone_to[rows['owner'][first]])}"
            )
            remedy = "from now on, raise --keep or --max-history, or with --keep 0 raise --lateness"
            self.refusals.append(refusal(kind, frame, gone, "too_late", cause, remedy))
            accepted &= ~gone
        if "retained" in rows and rows["retained"].any():
            accepted &= ~_repeated(state, kind, rows)
        self.accepted = frame if accepted.all() else frame.filter(accepted)
        self.rows, self.late = rows.at(accepted & ~late), rows.at(accepted & late)


def _repeated(state: State, kind: Kind, rows: Rows) -> Mask:
    """A broker repeats a retained message at each subscription, so it must replace nothing."""
    key: tuple[str, ...] = ("owner", "time") if kind == "price" else ("stream", "issued", "target")
    first = pl.DataFrame({name: rows[name] for name in key}).select(pl.struct(key).is_first_distinct())
    if kind == "price":
        known = state.prices.stored.has(rows["owner"], rows["time"])
        known |= state.prices.held.has(rows["owner"], rows["time"])
    else:
        known = state.picks.holds(rows)
    repeated: Mask = rows["retained"] & (known | ~first.to_series().to_numpy())
    return repeated
