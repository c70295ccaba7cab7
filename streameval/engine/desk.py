"""Several markets as one: an engine for each, and a router that gives each symbol to its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from streameval.engine.core import Engine, Taken
from streameval.engine.results import Account, Results
from streameval.engine.rules import Rules
from streameval.model.arrays import FOREVER
from streameval.model.factorize import factorize
from streameval.model.markets import Membership


def claims_in(markets: Iterable[str], *frames: pl.DataFrame) -> dict[str, str]:
    """For each symbol that came on the own topics of some of these markets, the first of them."""
    marked = [frame.select("symbol", "market").drop_nulls() for frame in frames if "market" in frame.columns]
    pairs = {pair for frame in marked for pair in frame.unique().rows()}
    order = {market: number for number, market in enumerate(markets)}
    known = (pair for pair in pairs if pair[1] in order)
    return dict(sorted(known, key=lambda pair: -order[pair[1]]))


class Desk:
    def __init__(self, markets: Mapping[str, Rules], membership: Membership, *, alarms: bool = True) -> None:
        """The default market comes last."""
        self.engines = {market: Engine(rules, alarms=alarms) for market, rules in markets.items()}
        self.membership = membership
        self.claims: dict[str, str] = {}

    def market_of(self, symbol: str) -> str:
        return self.membership.market_of(symbol, self.claims.get(symbol))

    def engine_of(self, symbol: str) -> Engine:
        return self.engines[self.market_of(symbol)]

    def by_market(self, symbols: Iterable[str]) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for symbol in symbols:
            groups[self.market_of(symbol)].append(symbol)
        return groups

    def split(self, frame: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """The rows of each market that has any."""
        markets = list(self.engines)
        if len(markets) == 1 or frame.is_empty():
            return dict.fromkeys(markets if frame.height else (), frame)
        codes, symbols = factorize(frame["symbol"])
        numbers = np.array([markets.index(self.market_of(symbol)) for symbol in symbols], np.uint16)[codes]
        ordered, counts = frame[np.argsort(numbers, kind="stable")], np.bincount(numbers)
        ends = counts.cumsum()
        return {
            markets[n]: ordered.slice(int(ends[n] - counts[n]), int(counts[n]))
            for n in np.flatnonzero(counts)
        }

    @property
    def next_release(self) -> int:
        return min(engine.next_release for engine in self.engines.values())

    def route(self, prices: pl.DataFrame, forecasts: pl.DataFrame, now: int | None = None) -> Iterator[Taken]:
        """Give each engine its part of a batch, as this is iterated over."""
        own_prices, own_forecasts = self.split(prices), self.split(forecasts)
        for market, engine in self.engines.items():
            if market in own_prices or market in own_forecasts or engine.next_release <= (now or -FOREVER):
                yield engine.ingest(
                    own_prices.get(market, prices.head(0)), own_forecasts.get(market, forecasts.head(0)), now
                )

    def results(self) -> Results:
        each = {market: engine.results() for market, engine in self.engines.items()}
        models = pl.concat(results.models for results in each.values())
        return Results(
            scores=_labelled({market: results.scores for market, results in each.items()}),
            alarms=pl.concat(results.alarms for results in each.values()),
            symbols=_labelled({market: results.symbols for market, results in each.items()}),
            streams=pl.concat(results.streams for results in each.values()),
            models=models.group_by("model", maintain_order=True).sum() if len(each) > 1 else models,
            account=reduce(add, (results.account for results in each.values())),
            markets={market: engine.rules for market, engine in self.engines.items()},
        )

    def account(self) -> Account:
        return reduce(add, (engine.account() for engine in self.engines.values()))

    def episodes(self) -> pl.DataFrame:
        return pl.concat(engine.episodes() for engine in self.engines.values())

    def pairs(self, symbol: str, horizon: str, window: str) -> pl.DataFrame:
        """One window of each model of a symbol."""
        engine = self.engine_of(symbol)
        return engine.pairs(engine.results().scores.filter(symbol=symbol, horizon=horizon, window=window))


def _labelled(frames: dict[str, pl.DataFrame]) -> pl.DataFrame:
    markets = pl.Series("market", list(frames))
    counts = [frame.height for frame in frames.values()]
    return pl.concat(frames.values(), rechunk=True).with_columns(
        markets.gather(np.arange(len(counts)).repeat(counts))
    )
