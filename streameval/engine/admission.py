"""Turning frames into numbered rows, and refusing what is too late, too early or past a limit."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from streameval.engine.state import State
from streameval.model.arrays import NO_ISSUE, Ints, Mask, Rows, run_ends
from streameval.model.durations import MINUTE, format_duration
from streameval.model.factorize import factorize
from streameval.model.refusals import Kind, Refusal

CLOCK_SKEW = MINUTE
# The last of a shared limit is saved for symbols below their equal share, so that a flood starves no other.
_OPEN_TO_ALL = 0.9


def _stamp(time: int) -> str:
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(time))).isoformat()


class _Gate:
    """One frame on its way in. `rows` shrinks as records are refused; `row` leads back to the frame."""

    def __init__(self, state: State, kind: Kind, frame: pl.DataFrame, refusals: list[Refusal]) -> None:
        self.state, self.kind, self.frame, self.refusals = state, kind, frame, refusals
        columns = frame.select(pl.exclude("symbol", "model", "topic")).fill_null(NO_ISSUE)
        self.rows = Rows({column.name: column.to_numpy() for column in columns}, row=np.arange(frame.height))

    def refuse(self, refused: Mask, reason: str, cause: Callable[[int], str] | str, remedy: str) -> None:
        if not refused.any():
            return
        first = int(refused.argmax())
        record = self.frame.row(self.rows["row"][first], named=True)
        text = f"{record['symbol']!r}: {cause if isinstance(cause, str) else cause(first)}"
        self.refusals.append(
            Refusal(self.kind, reason, record.get("topic", ""), text, remedy, int(refused.sum()))
        )
        self.rows = self.rows.at(~refused)

    def names(self, column: str) -> tuple[Ints, list[str]]:
        names = self.frame[column]
        return factorize(names if self.rows.size == len(names) else names.gather(self.rows["row"]))

    def number_symbols(self) -> None:
        known, limit = self.state.names, self.state.rules.max_symbols
        codes, names = self.names("symbol")
        new = [name for name, number in zip(names, known.find_symbols(names), strict=True) if number < 0]
        known.add_symbols(new[: max(limit - len(known.symbols), 0)])
        self.rows["owner"] = known.find_symbols(names)[codes]
        cause = f"there are {limit:,} symbols already"
        self.refuse(self.rows["owner"] < 0, "too_many_symbols", cause, "raise --max-symbols")

    def refuse_late(self, column: str) -> None:
        times, floor = self.rows[column], self.state.retention.floor[self.rows["owner"]]
        self.refuse(
            times < floor,
            "too_late",
            lambda i: f"{column} {_stamp(times[i])} is before {_stamp(floor[i])}, where the reach ends",
            "raise --lateness",
        )

    def drop_retained(self, known: Callable[[Rows], Mask], *key: str) -> None:
        """A broker repeats a retained message at each subscription, so it must replace nothing."""
        if "retained" in self.rows and (retained := self.rows["retained"]).any():
            first = pl.DataFrame({name: self.rows[name] for name in key}).select(
                pl.struct(key).is_first_distinct()
            )
            self.rows = self.rows.at(~retained | (first.to_series().to_numpy() & ~known(self.rows)))

    def limit_pending(self, waits: Mask) -> None:
        rules = self.state.rules
        used = self.state.tally.pending + self.state.prices.held.length
        self.refuse(
            self._over(waits, used, rules.max_pending_per_symbol, rules.max_pending),
            "too_many_pending",
            f"at most {rules.max_pending_per_symbol:,} forecasts and future prices of a symbol may wait, "
            f"and {rules.max_pending:,} in all",
            "check that its prices arrive, or raise --max-pending-per-symbol or --max-pending",
        )

    def limit_rows(self, exempt: Callable[[], Mask] | None = None) -> None:
        limit = self.state.rules.max_rows
        over = self._over(np.ones(self.rows.size, dtype=np.bool_), self.state.stored_rows(), limit, limit)
        if exempt and over.any():
            over &= ~exempt()
        cause = f"the limit of {limit:,} prices and pairs in memory is reached"
        self.refuse(over, "too_many_rows", cause, "shorten --windows or --lateness, or raise --max-rows")

    def _over(self, counted: Mask, used: Ints, own_limit: int, shared_limit: int) -> Mask:
        over = np.zeros(self.rows.size, dtype=np.bool_)
        count, in_all = int(np.count_nonzero(counted)), int(used.sum())
        if not count or (used.max() + count <= own_limit and in_all + count <= _OPEN_TO_ALL * shared_limit):
            return over
        symbols = self.rows["owner"][counted]
        rank = pl.DataFrame({"symbol": symbols}).select(pl.int_range(pl.len()).over("symbol")).to_series()
        own = used[symbols] + rank.to_numpy()
        fits = own < own_limit
        fits &= (in_all + np.cumsum(fits) <= _OPEN_TO_ALL * shared_limit) | (own < shared_limit / len(used))
        fits &= in_all + np.cumsum(fits) <= shared_limit
        over[counted] = ~fits
        return over


def admit_prices(state: State, frame: pl.DataFrame, refusals: list[Refusal]) -> Rows:
    """Rows of `owner`, `time` and `price`; from a live feed also `arrival`, and `early` for those to hold."""
    gate = _Gate(state, "price", frame, refusals)
    if live := "arrival" in gate.rows:
        time, limit = gate.rows["time"], state.rules.max_ahead
        gate.refuse(
            time > gate.rows["arrival"] + max(limit, CLOCK_SKEW),
            "too_far_ahead",
            lambda i: f"time {_stamp(time[i])} is over {format_duration(limit)} ahead of the wall clock",
            "check the feed's clock and --timezone, or raise --max-ahead",
        )
    gate.number_symbols()
    gate.refuse_late("time")
    gate.drop_retained(
        lambda rows: (
            state.prices.stored.has(rows["owner"], rows["time"])
            | state.prices.held.has(rows["owner"], rows["time"])
        ),
        "owner",
        "time",
    )
    if live:
        rows = gate.rows
        rows["early"] = rows["time"] > rows["arrival"] + CLOCK_SKEW
        if rows["early"].any() or state.prices.held.length.any():
            # A correction of a held price waits with it, or the release would undo the correction.
            twins = pl.DataFrame({name: rows[name] for name in ("owner", "time", "early")})
            early = twins.select(pl.col("early").any().over("owner", "time")).to_series().to_numpy()
            rows["early"] = early | state.prices.held.has(rows["owner"], rows["time"])
        gate.limit_pending(rows["early"])
    gate.limit_rows(exempt=lambda: _ages_rows(state, gate.rows))
    return gate.rows


def _ages_rows(state: State, rows: Rows) -> Mask:
    """A full symbol still takes a price now and then: without its clock moving, it would stay full for good."""
    last = Rows(owner=rows["owner"], index=np.arange(rows.size)).sorted_by("owner")
    ages = np.zeros(rows.size, dtype=np.bool_)
    ages[last["index"][run_ends(last["owner"])]] = True
    overdue: Mask = rows["time"] > state.prices.clock[rows["owner"]] + max(state.rules.lateness, MINUTE)
    return ages & overdue & (state.prices.stored.length[rows["owner"]] > 0)


def admit_forecasts(state: State, frame: pl.DataFrame, refusals: list[Refusal]) -> Rows:
    """Rows of `owner` (the symbol), `stream`, `horizon`, `issued`, `target` and `value`, whose series exist."""
    gate = _Gate(state, "forecast", frame, refusals)
    gate.number_symbols()
    gate.refuse_late("issued")
    gate.limit_pending(gate.rows["target"] > state.prices.clock[gate.rows["owner"]])
    gate.limit_rows()
    _number_series(state, gate)
    gate.drop_retained(state.picks.holds, "stream", "issued", "target")
    return gate.rows


def _number_series(state: State, gate: _Gate) -> None:
    limit = state.rules.max_series
    refusal = ("too_many_series", f"there are {limit:,} series already", "raise --max-series")

    model_codes, models = gate.names("model")
    codes, distinct = factorize(pl.Series(gate.rows["owner"] * len(models) + model_codes))
    keys = [(code // len(models), models[code % len(models)]) for code in distinct]
    names = state.names
    new = [key for key, number in zip(keys, names.find_streams(keys), strict=True) if number < 0]
    if new := new[: max(limit - len(names.series), 0)]:
        names.add_series(names.add_streams(new), np.zeros(len(new), np.int64))
    gate.rows["stream"] = names.find_streams(keys)[codes]
    gate.refuse(gate.rows["stream"] < 0, *refusal)

    rows = gate.rows
    rows["horizon"] = names.horizons.of(rows["target"] - rows["issued"])
    if (unknown := names.find_series(rows["stream"], rows["horizon"]) < 0).any():
        wanted = pl.DataFrame({name: rows[name][unknown] for name in ("stream", "horizon")})
        wanted = wanted.unique(maintain_order=True).head(max(limit - len(names.series), 0))
        names.add_series(wanted["stream"].to_numpy(), wanted["horizon"].to_numpy())
        gate.refuse(names.find_series(rows["stream"], rows["horizon"]) < 0, *refusal)
