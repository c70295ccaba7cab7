"""Holding a live feed to the limits on symbols, series, pending forecasts and rows.

The same records must meet a limit in the same way however they are batched, or a restart would accept others than
it did before. So a batch that could reach a limit is cut into pieces at places that depend only on the records.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from streameval.engine.columns.register import Tables
from streameval.engine.desk import Desk
from streameval.engine.pairing.horizons import LATEST_NUMBER
from streameval.engine.refusing import refuse
from streameval.engine.rules import Limits
from streameval.model.arrays import FOREVER, Mask, run_starts
from streameval.model.durations import MINUTE
from streameval.model.frames import CLOCK_SKEW, among, symbols_in
from streameval.model.refusals import Refusal

# The last of a shared limit is saved for symbols that hold little, so that a flood starves no other.
_OPEN_TO_ALL = 0.9
_SILENT_ENOUGH = 10 * MINUTE  # past its last target, before a model can lose its place to another
_FULL = pl.Schema({"symbol": pl.String, "of_pending": pl.Boolean, "of_rows_until": pl.Int64})


@dataclass(frozen=True)
class Piece:
    """Records of both kinds. `place` numbers them in order of arrival, where the limits are near."""

    prices: pl.DataFrame
    forecasts: pl.DataFrame

    def between(self, first: int, end: int) -> "Piece":
        return Piece(
            *(
                frame[slice(*frame["place"].search_sorted(pl.Series([first, end])))]
                for frame in (self.prices, self.forecasts)
            )
        )


class Gate:
    def __init__(
        self, desk: Desk, limits: Limits, shelved: Callable[[], int], retire: Callable[[pl.DataFrame], None]
    ) -> None:
        self._desk, self.limits, self._shelved, self._retire = desk, limits, shelved, retire
        self._records = 0  # that have come so far
        # The block and the minute of the last record. When either changes, what is stored is counted anew.
        self._block = (0, 0)
        self._full = _FULL.to_frame()

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        yield "full", self._full
        yield (
            "gate",
            pl.DataFrame({"records": self._records, "block": self._block[0], "minute": self._block[1]}),
        )

    def load(self, tables: Tables) -> None:
        if "gate" in tables:
            self._full, (self._records, block, minute) = tables["full"], tables["gate"].row(0)
            self._block = block, minute

    def admit(self, batch: Piece, refusals: list[Refusal]) -> Iterator[Piece]:
        """The records that fit. The caller must ingest each piece before it asks for the next."""
        count = batch.prices.height + batch.forecasts.height
        if not count:
            yield batch
            return
        first, self._records = self._records, self._records + count
        fills = not self._full.is_empty() or self._could_fill(batch)
        if not fills and not self._could_run_out_of_names(batch):
            last = max(frame["arrival"][-1] for frame in (batch.prices, batch.forecasts) if frame.height)
            self._block = (self._records - 1) // self._recount_every, last // MINUTE
            yield batch
            return

        arrivals = np.concatenate([batch.prices["arrival"], batch.forecasts["arrival"]])
        order = np.argsort(arrivals, kind="stable")
        places = np.split(np.argsort(order), [batch.prices.height])
        batch = Piece(
            batch.prices.with_columns(place=places[0]), batch.forecasts.with_columns(place=places[1])
        )
        batch = self._limit_symbols(batch, refusals)
        # What is stored is counted anew at the start of each block of records, and of each minute.
        blocks, minutes = (first + np.arange(count)) // self._recount_every, arrivals[order] // MINUTE
        starts = np.flatnonzero(run_starts(blocks, minutes)).tolist() if fills else [0]
        for start, end in pairwise([*starts, count]):
            if fills and (blocks[start], minutes[start]) != self._block:
                self._recount()
            self._block = int(blocks[end - 1]), int(minutes[end - 1])
            for piece in self._limit_series(
                self._limit_stored(batch.between(start, end), refusals), refusals
            ):
                yield Piece(piece.prices.drop("place"), piece.forecasts.drop("place"))

    @property
    def _recount_every(self) -> int:
        limits = self.limits
        return max(
            min(limits.max_pending_per_symbol // 10, limits.max_pending // 100, limits.max_rows // 100), 1
        )

    def _could_fill(self, batch: Piece) -> bool:
        usages, limits = [engine.usage for engine in self._desk.engines.values()], self.limits
        pending = np.concatenate([usage.most_pending() for usage in usages])
        count = batch.prices.height + batch.forecasts.height
        most_rows = sum(int(usage.rows().sum()) for usage in usages) + pending.sum() + 2 * count
        return bool(
            pending.max(initial=0) + count >= limits.max_pending_per_symbol
            or pending.sum() + count >= _OPEN_TO_ALL * limits.max_pending
            or most_rows >= _OPEN_TO_ALL * limits.max_rows
        )

    def _symbol_count(self) -> int:
        return self._shelved() + sum(engine.usage.symbols for engine in self._desk.engines.values())

    def free_series(self) -> int:
        return self.limits.max_series - sum(engine.usage.series for engine in self._desk.engines.values())

    def free_symbols(self) -> int:
        return self.limits.max_symbols - self._symbol_count()

    def _could_run_out_of_names(self, batch: Piece) -> bool:
        prices, forecasts = batch.prices, batch.forecasts
        symbols = forecasts["symbol"].n_unique()
        horizons = 1 + max(len(engine.rules.horizons) for engine in self._desk.engines.values())
        most_series = min(2 * forecasts.height, symbols * forecasts["model"].n_unique() * horizons)
        return symbols + prices["symbol"].n_unique() > self.free_symbols() or most_series > self.free_series()

    def _limit_symbols(self, batch: Piece, refusals: list[Refusal]) -> Piece:
        frames = batch.prices, batch.forecasts
        firsts = pl.concat(
            frame.group_by("symbol").agg(pl.col("place").min()).cast({"symbol": pl.String})
            for frame in frames
        )
        new = [name for name in symbols_in(firsts.sort("place")) if name not in self._desk.engine_of(name)]
        room = max(self.free_symbols(), 0)
        for market, symbols in self._desk.by_market(new[:room]).items():
            self._desk.engines[market].add_symbols(symbols)
        if not (refused := set(new[room:])):
            return batch
        why = (
            "too_many_symbols",
            f"there are {self.limits.max_symbols:,} symbols already",
            "raise --max-symbols",
        )
        return Piece(
            refuse("price", batch.prices, among(batch.prices, refused).to_numpy(), why, refusals),
            refuse("forecast", batch.forecasts, among(batch.forecasts, refused).to_numpy(), why, refusals),
        )

    def _recount(self) -> None:
        limits = self.limits

        def over_shared(used: pl.Expr, limit: int) -> pl.Expr:
            share = (1 - _OPEN_TO_ALL) * limit / (used > 0).sum()
            return (used.sum() >= limit) | (
                (used.sum() >= _OPEN_TO_ALL * limit) & (used >= share) & (used > 0)
            )

        pending = pl.col("pending")
        counted = pl.concat(engine.usage.by_symbol() for engine in self._desk.engines.values()).select(
            "symbol",
            of_pending=(pending >= limits.max_pending_per_symbol) | over_shared(pending, limits.max_pending),
            # A full symbol still takes a price now and then: without its clock moving, it would stay full for good.
            of_rows_until=pl.when(over_shared(pl.col("rows"), limits.max_rows)).then("ages_from"),
        )
        self._full = counted.filter(pl.col("of_pending") | pl.col("of_rows_until").is_not_null())

    def _limit_stored(self, piece: Piece, refusals: list[Refusal]) -> Piece:
        if self._full.is_empty():
            return piece
        limits, prices, forecasts = self.limits, piece.prices, piece.forecasts
        full = set(self._full.filter("of_pending")["symbol"])
        why = (
            "too_many_pending",
            f"at most {limits.max_pending_per_symbol:,} forecasts and future prices of a symbol may wait, "
            f"and {limits.max_pending:,} in all",
            "check that its prices arrive, or raise --max-pending-per-symbol or --max-pending",
        )
        future = prices["time"] > prices["arrival"] + CLOCK_SKEW
        prices = refuse("price", prices, (among(prices, full) & future).to_numpy(), why, refusals)
        forecasts = refuse("forecast", forecasts, among(forecasts, full).to_numpy(), why, refusals)

        until = dict(self._full.select("symbol", "of_rows_until").drop_nulls().rows())
        why = (
            "too_many_rows",
            f"the limit of {limits.max_rows:,} prices and pairs in memory is reached",
            "shorten --windows or --lateness, or raise --max-rows",
        )
        closed_until = (
            prices["symbol"].cast(pl.String).replace_strict(until, default=-FOREVER, return_dtype=pl.Int64)
        )
        prices = refuse("price", prices, (prices["time"] <= closed_until).to_numpy(), why, refusals)
        return Piece(prices, refuse("forecast", forecasts, among(forecasts, until).to_numpy(), why, refusals))

    def _limit_series(self, rest: Piece, refusals: list[Refusal]) -> Iterator[Piece]:
        """A forecast that finds no room takes that of the longest silent models, if any are silent enough."""
        why = "too_many_series", f"there are {self.limits.max_series:,} series already", "raise --max-series"
        while (misfit := self._misfits(rest.forecasts)).any():
            forecasts = rest.forecasts
            streams = pl.concat(engine.usage.streams() for engine in self._desk.engines.values())
            # No stream can have fallen silent earlier than this, at each forecast's turn.
            targets = np.where(misfit, FOREVER, forecasts["target"].to_numpy())
            earliest = np.minimum(
                np.minimum.accumulate(targets), streams["last_target"].to_numpy().min(initial=FOREVER)
            )
            silent_before = forecasts["issued"].to_numpy() - _SILENT_ENOUGH
            hopeful = np.flatnonzero(misfit & (earliest < silent_before))
            if len(hopeful) and hopeful[0] == 0:
                silent = streams.filter(pl.col("last_target") < silent_before[0]).sort(
                    "last_target", "symbol", "model"
                )
                # Many go at once, so that the next newcomers need no pause of their own.
                freed_before = pl.col("series").cum_sum() - pl.col("series")
                self._retire(silent.filter(freed_before <= self.limits.max_series // 20))
                continue
            end = int(forecasts["place"][int(hopeful[0])]) if len(hopeful) else FOREVER
            head, rest = rest.between(0, end), rest.between(end, FOREVER)
            yield Piece(
                head.prices,
                refuse("forecast", head.forecasts, misfit[: head.forecasts.height], why, refusals),
            )
        yield rest

    def new_series(self, forecasts: pl.DataFrame) -> pl.DataFrame:
        """Those of the forecasts that would need one, as `Usage.without_series` gives them."""
        parts = self._desk.split(forecasts).items() or [(next(iter(self._desk.engines)), forecasts)]
        return pl.concat(self._desk.engines[market].usage.without_series(own) for market, own in parts)

    def _misfits(self, forecasts: pl.DataFrame) -> Mask:
        """The forecasts that find no room, if new series take it in order of arrival and none retires."""
        key, free = ["symbol", "model", "horizon"], self.free_series()
        if free >= 2 * forecasts.height:
            return np.zeros(forecasts.height, np.bool_)
        unknown = self.new_series(forecasts).sort("place")
        wanted = unknown.unique(key, keep="first", maintain_order=True)
        made: set[tuple[str, str, int]] = set()
        fits = []
        for symbol, model, horizon, new_stream in wanted.select(*key, "new_stream").iter_rows():
            # A new stream always gets `latest` too.
            needed = {
                (symbol, model, each) for each in (horizon, LATEST_NUMBER if new_stream else horizon)
            } - made
            fits.append(len(needed) <= free or not needed)
            if fits[-1]:
                made |= needed
                free -= len(needed)
        refused = unknown.join(wanted.filter(~np.array(fits, np.bool_)), on=key, how="semi")
        return np.isin(forecasts["place"].to_numpy(), refused["place"].to_numpy())
