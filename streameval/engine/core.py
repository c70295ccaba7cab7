"""The engine of one market, as its callers see it.

Its promise: the figures equal a batch calculation over the records accepted so far, whatever their order and
batching, except that of two values for one key the last wins. It is not thread-safe.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from streameval.engine import admission, usage
from streameval.engine.admission import Admission
from streameval.engine.columns.register import Tables
from streameval.engine.figures.measure import Windows
from streameval.engine.figures.scoreboard import Scoreboard
from streameval.engine.figures.windows import read_forecasts, read_windows
from streameval.engine.pairing.picks import FORECAST_COLUMNS
from streameval.engine.rebuild import Frames, Past, rebuild
from streameval.engine.results import SERIES_KEY, Account, Results
from streameval.engine.rules import Rules
from streameval.engine.state import State
from streameval.engine.summary import Summary
from streameval.model.arrays import FOREVER, NEVER, NO_ISSUE, Ints, Mask, Rows, known_issue
from streameval.model.refusals import Refusal


@dataclass(frozen=True)
class Taken:
    """What became of a batch."""

    prices: pl.DataFrame  # the accepted records
    forecasts: pl.DataFrame
    refusals: list[Refusal]
    late: dict[str, int]  # the symbols that need a rebuild, and from what time


class Engine:
    def __init__(self, rules: Rules, tables: Tables | None = None, *, alarms: bool = True) -> None:
        """Empty, or from an export that was made under the same rules."""
        self.rules = rules
        self._state = state = State(rules, tables, alarms=alarms)
        self._figures = Scoreboard(state)
        self._summary = Summary(state)
        self._results: Results | None = None  # until something changes
        self.usage = usage.Usage(state)

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._state.names

    def symbols(self) -> list[str]:
        return self._state.names.symbol_table()["symbol"].to_list()

    def add_symbols(self, symbols: Sequence[str]) -> None:
        self._results = None
        self._state.names.add_symbols(symbols)

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        return self._state.export()

    # Records in

    @property
    def next_release(self) -> int:
        """When the first held price is due; FOREVER if there is none."""
        return int(self._state.prices.held.first_times(FOREVER).min(initial=FOREVER))

    def ingest(self, prices: pl.DataFrame, forecasts: pl.DataFrame, now: int | None = None) -> Taken:
        """Take a batch, and release the held prices that are due by `now`. Figures wait until asked for."""
        state, self._results = self._state, None
        of_prices, of_forecasts = Admission(state, "price", prices), Admission(state, "forecast", forecasts)
        price_rows, rows = of_prices.rows, of_forecasts.rows.sorted_by("stream", "issued", "target")
        if live := "arrival" in prices.columns:
            admission.mark_early(state, price_rows, price_rows["arrival"])
            self._hear(of_prices, of_forecasts)
        settled_before = state.prices.settled_to()
        changed_from, replaced = state.add_prices(price_rows, now)
        state.tally.count_records("price", of_prices.accepted.height, replaced)
        if live:
            on_time = price_rows.at(~price_rows["early"])
            state.tally.count_backdated(of_forecasts.rows, on_time, settled_before)
            for heard in (of_forecasts.late.sorted_by("stream", "issued"), rows):
                if heard.size:
                    state.cadence.hear(heard)
        state.tally.count_forecasts(rows)
        state.tally.count_records("forecast", replaced=state.add_forecasts(rows, changed_from))
        for pairs in state.pairs.remake(changed_from):
            state.tally.count_pairs(pairs)
            state.watch.see(pairs)
        late = self._set_aside(
            of_prices.late, of_forecasts.late, state.retention.short_of_marks(changed_from)
        )
        return Taken(
            of_prices.accepted, of_forecasts.accepted, of_prices.refusals + of_forecasts.refusals, late
        )

    def _hear(self, prices: Admission, forecasts: Admission) -> None:
        retention = self._state.retention
        for admitted, column in ((prices, "time"), (forecasts, "issued")):
            for rows in (admitted.rows, admitted.late):
                retention.symbol_idle[rows["owner"]] = 0
                retention.note_lateness(rows["owner"], rows[column])
        retention.stream_idle[forecasts.rows["stream"]] = retention.stream_idle[forecasts.late["stream"]] = 0

    def _set_aside(self, prices: Rows, forecasts: Rows, earliest: Ints) -> dict[str, int]:
        """`earliest` has the times that symbols need a rebuild from for other reasons than these late records."""
        state = self._state
        if prices.size:
            np.minimum.at(earliest, prices["owner"], prices["time"])
        if forecasts.size:
            np.minimum.at(earliest, forecasts["owner"], forecasts["issued"])
            state.tally.count_late(forecasts)
            state.picks.note_extent(forecasts.sorted_by("stream"))
        return self._by_name(earliest)

    def _by_name(self, times: Ints) -> dict[str, int]:
        """Leaves out the symbols whose time is FOREVER."""
        if not (chosen := times < FOREVER).any():
            return {}
        symbols = self._state.names.symbol_table()["symbol"].filter(chosen)
        return dict(zip(symbols, times[chosen].tolist(), strict=True))

    # The history

    def rebuild(
        self,
        changed: Mapping[str, int],
        whole: Collection[str],
        past: Past,
        left_out: pl.DataFrame,
        now: int,
    ) -> None:
        self._results = None
        rebuild(self._state, changed, np.array([symbol in whole for symbol in changed]), past, left_out, now)

    def short_of_past(self) -> dict[str, int]:
        """The symbols whose windows reach further back than memory does, with a time to rebuild each from."""
        return self._by_name(self._state.retention.short_of_past())

    def needed_from(self) -> dict[str, int]:
        """The time of each symbol's earliest record that a window or a pending forecast rests on."""
        return self._by_name(self._state.retention.needed_from())

    @property
    def market_clock(self) -> int:
        return self._state.prices.market_clock

    def expect_any_past(self, symbols: Sequence[str]) -> None:
        """Their streams may have a past in the history that is older than any forecast that memory has seen."""
        names = self._state.names
        self._state.picks.first_issued[np.isin(names.symbol_of_stream, names.find_symbols(symbols))] = NEVER

    def lose(self, spans: Mapping[str, tuple[int | None, int]]) -> None:
        """The history lacks each symbol's records between two times. With no first, from the oldest in memory."""
        retention, numbers = self._state.retention, self._state.names.find_symbols(list(spans))
        firsts = [first for first, _ in spans.values()]
        if None in firsts:
            firsts = retention.needed_from()[numbers].tolist()
        retention.lose(
            numbers, np.array(firsts, np.int64), np.array([last for _, last in spans.values()], np.int64)
        )

    def recover(self, spans: Mapping[str, tuple[int, int]]) -> None:
        """The history has each symbol's prices between two times again."""
        firsts, lasts = np.array(list(spans.values()), np.int64).reshape(-1, 2).T
        self._state.retention.recover(self._state.names.find_symbols(list(spans)), firsts, lasts)

    def gone(self) -> dict[str, tuple[int, int]]:
        """For each symbol that has one, the stretch whose pairs stay as they are, since its records are gone."""
        retention = self._state.retention
        ends = self._by_name(np.where(retention.gone_to > NEVER, retention.gone_to, FOREVER))
        starts = retention.gone_from[retention.gone_to > NEVER].tolist()
        return {symbol: (start, end) for (symbol, end), start in zip(ends.items(), starts, strict=True)}

    def records(self, first: int, last: int, *, paired_too: bool = False) -> Frames:
        """The prices and picks in memory whose stamp lies between two times, and if asked the forecasts of pairs."""
        state, names = self._state, self._state.names
        prices = state.prices.stored.everything().then(state.prices.held.everything())
        prices = prices.at((first <= prices["time"]) & (prices["time"] <= last))
        forecasts = []
        for timelines in (state.picks.stored, state.pairs.stored)[: 1 + paired_too]:
            rows = timelines.everything()
            stamps = known_issue(rows["issued"], rows["target"])
            rows = Rows({name: rows[name] for name in ("owner", *FORECAST_COLUMNS)}).at(
                (first <= stamps) & (stamps <= last)
            )
            forecasts.append(
                names.stream_table()[names.stream_of_series[rows.pop("owner")]].hstack(pl.DataFrame(rows))
            )
        return (
            names.symbol_table()[prices.pop("owner")].hstack(pl.DataFrame(prices)),
            pl.concat(forecasts).unique().with_columns(pl.col("issued").replace(NO_ISSUE, None)),
        )

    def pair_again(self) -> None:
        """Make the pairs above the floor again, after a change of rules. The alarm does not see them."""
        state, self._results = self._state, None
        for _ in state.pairs.remake(state.retention.floor[state.names.symbol_of_series]):
            pass

    # Letting go

    def pass_time(self, microseconds: int) -> None:
        """Count running time towards retirement."""
        self._state.retention.pass_time(microseconds)

    def prune(self) -> None:
        state, self._results = self._state, None
        state.retention.prune(np.ones(len(state.names.symbols), np.bool_))
        state.watch.alarm.prune(state.pairs.stored.first_times(NEVER))

    def silent(self, now: int) -> tuple[list[str], pl.DataFrame]:
        """The symbols, and the streams, that are due to retire."""
        names, (symbols, streams) = self._state.names, self._state.retention.silent(now)
        return names.symbol_table()["symbol"].filter(symbols).to_list(), names.stream_table().filter(streams)

    def expired(self) -> list[str]:
        return self._state.names.symbol_table()["symbol"].filter(self._state.retention.expired()).to_list()

    def remove(self, symbols: Sequence[str] = (), streams: pl.DataFrame | None = None) -> None:
        """Those that it does not have are ignored."""
        names = self._state.names
        keys = [] if streams is None else names.stream_keys(streams)
        kept_symbols = ~np.isin(np.arange(len(names.symbols)), names.find_symbols(symbols))
        kept_streams = ~np.isin(np.arange(len(names.streams)), names.find_streams(keys))
        if not (kept_symbols.all() and kept_streams.all()):
            self._results = None
            series = names.keep(kept_symbols, kept_streams)
            for part in (self._state.watch.alarm, self._figures):
                part.keep(series)

    # For a finished batch

    def keep_period(self, start: int, end: int) -> None:
        """Keep the pairs whose target is from `start` up to `end`, and let the windows end there."""
        prices, self._results = self._state.prices, None
        self._state.pairs.keep(lambda pairs: (start <= pairs["target"]) & (pairs["target"] < end))
        self._state.watch.alarm.keep_period(start, end)
        last = end - 1 + self.rules.delay
        prices.clock, prices.market_clock = np.minimum(prices.clock, last), min(prices.market_clock, last)

    def keep_common_targets(self) -> int:
        """Drop, and count, the pairs whose target another model of the symbol and horizon lacks."""
        names, self._results = self._state.names, None
        contest_of = names.symbol_of_series * len(names.horizons) + names.horizon_of_series
        rivals = np.bincount(contest_of[self._state.pairs.stored.length > 0])

        def shared(pairs: Rows) -> Mask:
            keys = pl.DataFrame({"contest": contest_of[pairs["owner"]], "target": pairs["target"]})
            sharing = keys.select(pl.len().over("contest", "target")).to_series().to_numpy()
            found: Mask = sharing == rivals[keys["contest"].to_numpy()]
            return found

        return self._state.pairs.keep(shared)

    # Figures out

    def results(self) -> Results:
        self._results = self._results or self._summary.results(self._summary.scores(self._figures))
        return self._results

    def account(self) -> Account:
        return self._summary.account()

    def episodes(self) -> pl.DataFrame:
        """When the alarm was on: symbol, model, horizon, start, and end, which is null while it lasts."""
        return self._summary.named(self._state.watch.alarm.episodes().sort("start"))

    def locate(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows of the present results, with where their `pairs` are. It holds until the engine changes."""
        located = rows.join(self._summary.series, on=SERIES_KEY, how="left", maintain_order="left")
        ends = self._state.pairs.stored.end(located["series"].to_numpy())
        return located.with_columns(first=pl.Series(ends) - pl.col("pairs"))

    def forecasts_in(self, located: pl.DataFrame) -> Rows:
        return read_forecasts(self._state, located["first"].to_numpy(), located["pairs"].to_numpy())

    def windows_of(self, located: pl.DataFrame) -> Windows:
        return read_windows(self._state, *(located[name].to_numpy() for name in ("series", "first", "pairs")))

    def pairs(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Those of some rows of the present results, each with its series' names and its window's benchmark."""
        located = self.locate(rows.select(*SERIES_KEY, "pairs").filter(pl.col("pairs") > 0))
        pairs = self.windows_of(located).pairs
        columns = {
            name: pairs[name] for name in ("issued", "target", "forecast", "actual", "base", "benchmark")
        }
        names = located.select(SERIES_KEY)[np.repeat(np.arange(located.height), located["pairs"])]
        return names.hstack(pl.DataFrame(columns, nan_to_null=True)).with_columns(
            pl.col("issued").replace(NO_ISSUE, None)
        )
