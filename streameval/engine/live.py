"""The desk as a daemon runs it: within limits, and knowing where memory lags behind the history.

A symbol is *stale* while the history has records of it that memory does not reflect. It is *shelved* while memory
has no room for it, and its records go to the history alone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np
import polars as pl

from streameval.engine import changes, storage
from streameval.engine.absences import Absences
from streameval.engine.columns.register import Tables
from streameval.engine.core import Engine
from streameval.engine.desk import Desk, claims_in
from streameval.engine.limits import Gate, Piece
from streameval.engine.rebuild import Frames, Past
from streameval.engine.refusing import refuse, refuse_far_ahead
from streameval.engine.rules import Limits, Rules
from streameval.model.arrays import FOREVER, NEVER
from streameval.model.frames import among
from streameval.model.lazy import LazyTables
from streameval.model.markets import DEFAULT_MARKET, Membership
from streameval.model.refusals import Refusal

_NO_MEMORY = "out_of_memory", "it does not fit in memory, and --keep is 0", "raise --max-memory"
_DESK_PREFIX = "desk~"


def engine_tables(tables: Tables, markets: Iterable[str]) -> dict[str, Tables]:
    """Each market's part of a desk's export."""
    shared = LazyTables.of(tables).without(*(name for name in tables if "~" in name))
    return {
        market: shared if market == DEFAULT_MARKET else LazyTables.of(tables, _prefix(number, market))
        for number, market in enumerate(markets)
    }


def desk_tables(tables: Tables) -> Tables:
    return LazyTables.of(tables, _DESK_PREFIX)


def named_tables(
    engines: Mapping[str, Iterable[tuple[str, pl.DataFrame]]], desk: Iterable[tuple[str, pl.DataFrame]]
) -> Iterator[tuple[str, pl.DataFrame]]:
    """The inverse of `engine_tables` and `desk_tables`."""
    for number, (market, tables) in enumerate(engines.items()):
        for name, table in tables:
            yield _prefix(number, market) + name, table
    for name, table in desk:
        yield _DESK_PREFIX + name, table


def _prefix(number: int, market: str) -> str:
    return "" if market == DEFAULT_MARKET else f"{number}~"


class LiveDesk(Desk):
    def __init__(
        self,
        markets: Mapping[str, Rules],
        membership: Membership,
        limits: Limits,
        *,
        has_history: bool = True,
    ) -> None:
        super().__init__(markets, membership)
        self.has_history = has_history
        self.absences = Absences()
        self.gate = Gate(self, limits, lambda: len(self.absences.shelved), self._retire_early)
        self._now = 0

    def load(self, tables: Tables, shelved: Mapping[str, int] = {}) -> Self:
        """From an export that was made under the same rules. The `shelved` symbols never enter memory."""
        own = desk_tables(tables)
        self.absences.load(own)
        self.absences.shelve(shelved)
        self.gate.load(own)
        self.claims = dict(own["claims"].rows()) if "claims" in own else {}
        for market, stored in engine_tables(tables, self.engines).items():
            if shelved:
                stored = storage.only(stored, "symbol", set(stored["symbols"]["symbol"]) - shelved.keys())
            self.engines[market] = Engine(self.engines[market].rules, stored)
        return self

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        claims = pl.DataFrame(list(self.claims.items()), {"symbol": str, "market": str}, orient="row")
        return named_tables(
            {market: engine.export() for market, engine in self.engines.items()},
            [("claims", claims), *self.absences.export(), *self.gate.export()],
        )

    def symbols(self) -> list[str]:
        """Those in memory."""
        return [symbol for engine in self.engines.values() for symbol in engine.symbols()]

    # Records in

    def ingest(
        self, prices: pl.DataFrame, forecasts: pl.DataFrame, now: int
    ) -> tuple[list[Frames], list[Refusal]]:
        """Take a live batch. Returns the records that the history must keep, and the refusals."""
        self._now = now
        accepted: list[Frames] = []
        refusals: list[Refusal] = []
        prices = refuse_far_ahead("price", prices, self.gate.limits.max_ahead, refusals)
        forecasts = refuse_far_ahead("forecast", forecasts, self.gate.limits.max_ahead, refusals)
        self.claim(claims_in(self.engines, prices, forecasts))
        if shelved := self.absences.shelved:
            absent = among(prices, shelved), among(forecasts, shelved)
            if self.has_history:
                accepted.append((prices.filter(absent[0]), forecasts.filter(absent[1])))
                self.welcome_back(*accepted[-1])
            turned_away = [] if self.has_history else refusals
            prices = refuse("price", prices, absent[0].to_numpy(), _NO_MEMORY, turned_away)
            forecasts = refuse("forecast", forecasts, absent[1].to_numpy(), _NO_MEMORY, turned_away)
        for piece in self.gate.admit(Piece(prices, forecasts), refusals):
            for taken in self.route(piece.prices, piece.forecasts, now):
                accepted.append((taken.prices, taken.forecasts))
                refusals += taken.refusals
                self.mark_stale(taken.late)
                self.welcome_back(taken.prices, taken.forecasts)
        return accepted, refusals

    def claim(self, claims: Mapping[str, str]) -> None:
        """Note on whose own topics some symbols came. Of two such markets, the first in order has it."""
        order, moved = list(self.engines), False
        for symbol, market in claims.items():
            if market in order and order.index(market) < order.index(before := self.market_of(symbol)):
                self.claims[symbol] = market
                moved |= symbol in self.engines[before]
        if moved:
            self.change({market: engine.rules for market, engine in self.engines.items()}, self.membership)

    def welcome_back(self, prices: pl.DataFrame, forecasts: pl.DataFrame) -> None:
        """What had retired, and is in these records, gets its past again."""
        symbols, with_streams = self.absences.take_back(prices, forecasts)
        self.mark_stale(dict.fromkeys(symbols, NEVER), whole=True)
        self.mark_stale(dict.fromkeys(with_streams, NEVER))
        for market, own in self.by_market(with_streams).items():
            self.engines[market].expect_any_past(own)

    # The history

    def mark_stale(self, changed: Mapping[str, int], *, whole: bool = False) -> None:
        """`whole` asks for all that changed to be read, and not only as much as the windows seem to need."""
        if self.has_history:
            self.absences.mark_stale(changed, whole=whole)

    def check_windows(self) -> None:
        """Mark as stale the symbols whose windows now reach further back than memory does."""
        for engine in self.engines.values():
            self.mark_stale(engine.short_of_past(), whole=True)

    def recall_expired(self, market: str, most: int = FOREVER) -> list[str]:
        """The last products to leave, after a change that can bring them into a window again."""
        products = [symbol for symbol in self.absences.expired() if self.market_of(symbol) == market][:most]
        self.absences.recall(products)
        self.mark_stale(dict.fromkeys(products, NEVER), whole=True)
        return products

    def rebuild(self, symbols: Sequence[str], past: Past, now: int) -> None:
        """Bring stale symbols up to date. It may find that they need more of their past, and leave them stale."""
        absences = self.absences
        for market, own in self.by_market(symbols).items():
            engine = self.engines[market]
            self.mark_stale({symbol: NEVER for symbol in own if symbol not in engine}, whole=True)
            changed = {symbol: absences.stale[symbol] for symbol in own}
            clock = engine.market_clock
            engine.rebuild(changed, absences.whole, past, absences.retired_streams(own), now)
            absences.mark_fresh(own)
            self.mark_stale(engine.short_of_past(), whole=True)
            if engine.rules.expiring and engine.market_clock < clock:  # its newest price was taken back
                self.recall_expired(market)
            elif engine.rules.expiring:  # at once, as a great many products may have been recalled
                self._expire(engine, now)

    def needed_from(self) -> dict[str, int]:
        return {
            symbol: time for engine in self.engines.values() for symbol, time in engine.needed_from().items()
        }

    def lose(self, first: int | None, last: int) -> None:
        """The history lacks every symbol's records from `first`, or from the very start, to `last`."""
        for engine in self.engines.values():
            engine.lose(dict.fromkeys(engine.symbols(), (first, last)))

    def lose_each(self, spans: Mapping[str, tuple[int, int]]) -> None:
        for engine in self.engines.values():
            engine.lose({symbol: span for symbol, span in spans.items() if symbol in engine})

    # Letting go

    def pass_time(self, microseconds: int) -> None:
        for engine in self.engines.values():
            engine.pass_time(microseconds)

    def prune(self, now: int) -> None:
        """Drop the rows that nothing needs, and retire what has been silent too long or has expired."""
        for engine in self.engines.values():
            engine.prune()
            self.retire(*engine.silent(now), now)
            self._expire(engine, now)
        if not self.has_history:
            self.lose(NEVER, FOREVER)
            self.forget_absent(before=FOREVER)

    def _expire(self, engine: Engine, now: int) -> None:
        expired = [symbol for symbol in engine.expired() if symbol not in self.absences.stale]
        engine.remove(expired)
        self.absences.retire(expired, [], now, expired=True)

    def streams(self) -> pl.DataFrame:
        return pl.concat(engine.usage.streams() for engine in self.engines.values()).select("symbol", "model")

    def retire(self, symbols: Sequence[str], streams: pl.DataFrame, now: int) -> None:
        """`streams` must hold those of the symbols too."""
        if symbols or streams.height:
            for engine in self.engines.values():
                engine.remove(symbols, streams)
            self.absences.retire(symbols, streams.select("symbol", "model").rows(), now)

    def _retire_early(self, streams: pl.DataFrame) -> None:
        self.retire([], streams, self._now)

    def forget_absent(self, before: int) -> None:
        """What retired before the history begins has no past to come back to."""
        for symbol in self.absences.forget(before):
            self.claims.pop(symbol, None)

    def footprints(self) -> dict[str, int]:
        """The bytes that each symbol in memory takes, the oldest of each market first."""
        sizes = np.concatenate([engine.usage.footprints() for engine in self.engines.values()])
        return dict(zip(self.symbols(), sizes.tolist(), strict=True))

    def footprint(self) -> int:
        return sum(int(engine.usage.footprints().sum()) for engine in self.engines.values())

    def shelve(self, sizes: Mapping[str, int]) -> None:
        for engine in self.engines.values():
            engine.remove(list(sizes))
        self.absences.shelve(sizes)

    def unshelve(self, symbols: Iterable[str]) -> None:
        for symbol in symbols:
            del self.absences.shelved[symbol]
            self.mark_stale({symbol: NEVER}, whole=True)

    # Other settings

    def change(self, markets: Mapping[str, Rules], membership: Membership) -> bool:
        """Each symbol takes its past to its market under the new settings, and is then rebuilt as far as needed.

        True if the change cannot reach some pairs, as their records are gone.
        """
        old, self.membership, partly = self.engines, membership, False
        self.engines = {market: Engine(rules) for market, rules in markets.items()}
        moves = {market: self.by_market(engine.symbols()) for market, engine in old.items()}
        for market, rules in markets.items():
            # Counters stay with their market, or go to the default one if that is gone.
            heirs = [
                name for name in old if name == market or (name not in markets and market == DEFAULT_MARKET)
            ]
            sources = [name for name in old if moves[name].get(market) or name in heirs]
            if sources == [market] and old[market].rules == rules and set(moves[market]) <= {market}:
                self.engines[market] = old[market]
                continue
            parts = []
            for name in sources:
                symbols = moves[name].get(market, [])
                part = storage.only(dict(old[name].export()), "symbol", symbols)
                parts.append(
                    changes.adapt(
                        part if name in heirs else storage.without_counters(part), old[name].rules, rules
                    )
                )
                partly |= bool(symbols) and old[name].rules != rules and bool(old[name].gone())
                if changes.changes_horizons(old[name].rules, rules):
                    self.mark_stale(dict.fromkeys(symbols, NEVER), whole=True)
                elif changes.changes_pairs(old[name].rules, rules):
                    self.mark_stale(dict.fromkeys(symbols, NEVER))
            if parts:
                self.engines[market] = Engine(rules, storage.joined(parts))
                self.engines[market].pair_again()
        for market, rules in markets.items():
            before = old[market].rules if market in old else None
            if not before or before.windows != rules.windows or changes.changes_pairs(before, rules):
                self.recall_expired(market)
        self.check_windows()
        return partly
