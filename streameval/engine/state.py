"""All that the engine remembers.

A feed is the forecasts of one (symbol, model). Symbols, models, feeds and series are numbered as they first
appear, and those numbers index every array.

Invariants, for each symbol:
- Every price from `known_from` on is stored. So are the last one before that, and the base of every pick.
- Every pick with a target from `floor` on is stored, and two before that. Nothing older than `floor` is
  accepted, so whatever is accepted can be scored exactly.
- A series' pairs are its chosen picks that have an actual, back to the start of its longest window.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
import polars as pl

from streameval.engine.columns.timelines import Timelines
from streameval.engine.pairing.horizons import Horizons
from streameval.engine.rules import Rules
from streameval.model.arrays import NEVER, Ints, Rows


class Register:
    """Numbered things of one kind: a row of attributes for each, and the timelines that each owns."""

    def __init__(self, defaults: dict[str, int | float], **timelines: Timelines) -> None:
        self.defaults = defaults
        self.timelines = timelines
        self.columns = Rows({name: np.full(0, default) for name, default in defaults.items()})
        self.numbers: dict[Hashable, int] = {}

    def __len__(self) -> int:
        return self.columns.size

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def add(self, keys: Sequence[Hashable], **attributes: np.ndarray) -> Ints:
        numbers = np.arange(len(self), len(self) + len(keys))
        if keys:
            self.numbers.update(zip(keys, numbers.tolist(), strict=True))
            defaults = {name: np.full(len(keys), default) for name, default in self.defaults.items()}
            self.columns = self.columns.then(Rows(defaults | attributes))
            for timelines in self.timelines.values():
                timelines.add_owners(len(keys))
        return numbers

    def lookup(self, keys: Sequence[Hashable]) -> Ints:
        """Their numbers; -1 for the unknown."""
        return np.array([self.numbers.get(key, -1) for key in keys], dtype=np.int64)


class State:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.horizons = Horizons(rules.horizons)

        self.prices = Timelines(time=np.int64, price=np.float64)
        self.held = Timelines(time=np.int64, price=np.float64)
        self.waiting = Timelines(target=np.int64, count=np.int64)
        forecast = {"target": np.int64, "issued": np.int64, "value": np.float64}
        self.picks = Timelines(**forecast, chosen=np.bool_)
        benchmark = {"benchmark": np.float64} if rules.benchmark else {}
        self.pairs = Timelines(**forecast, actual=np.float64, base=np.float64, **benchmark)
        self.benchmark_column = "benchmark" if rules.benchmark else "base"

        self.symbols = Register(
            {
                "clock": NEVER,
                "floor": NEVER,
                "known_from": NEVER,
                "pruned_prices": 0,
                "pending": 0,
                "matched": 0,
                "unmatched": 0,
                "idle": 0,
            },
            prices=self.prices,
            held=self.held,
            waiting=self.waiting,
        )
        self.models = Register({"accepted": 0, "backdated": 0})
        # Keyed by (symbol's number, model's name).
        self.feeds = Register(
            {
                "symbol": 0,
                "model": 0,
                "last_issued": NEVER,
                "last_target": NEVER,
                "idle": 0,
                "heard_clock": NEVER,
                "heard_prices": 0,
                "issue_prices": 0,
                "gap_weight": 0.0,
                "gap_log_time": 0.0,
                "gap_prices": 0.0,
                "gap_prices_squared": 0.0,
            }
        )
        # Keyed by feed * len(horizons) + horizon, which also indexes `series_numbers`.
        self.series = Register(
            {"symbol": 0, "feed": 0, "horizon": 0, "watched_to": NEVER}, picks=self.picks, pairs=self.pairs
        )
        self.series_numbers: Ints = np.zeros(0, np.int64)

        self.totals: Counter[str] = Counter()
        self.stray_leads: Counter[int] = Counter()

    def add_feeds(self, keys: Sequence[tuple[int, str]]) -> Ints:
        names = [name for _, name in keys]
        self.models.add([name for name in dict.fromkeys(names) if name not in self.models.numbers])
        self.series_numbers = np.pad(
            self.series_numbers, (0, len(keys) * len(self.horizons)), constant_values=-1
        )
        symbols = np.array([symbol for symbol, _ in keys], dtype=np.int64)
        return self.feeds.add(keys, symbol=symbols, model=self.models.lookup(names))

    def slot(self, feed: Ints, horizon: Ints | int) -> Ints:
        return feed * len(self.horizons) + horizon

    def add_series(self, slots: Ints) -> None:
        feed, horizon = np.divmod(slots, len(self.horizons))
        symbol = self.feeds["symbol"][feed]
        self.series_numbers[slots] = self.series.add(
            slots.tolist(), symbol=symbol, feed=feed, horizon=horizon
        )

    def stored_rows(self) -> Ints:
        """Each symbol's prices and pairs."""
        pairs = np.bincount(self.series["symbol"], self.pairs.length, minlength=len(self.symbols))
        return self.prices.length + pairs.astype(np.int64)

    def symbol_names(self) -> pl.DataFrame:
        return pl.DataFrame({"symbol": list(self.symbols.numbers)}, schema={"symbol": pl.String})

    def model_names(self) -> pl.DataFrame:
        return pl.DataFrame({"model": list(self.models.numbers)}, schema={"model": pl.String})

    def feed_names(self) -> pl.DataFrame:
        return self.symbol_names()[self.feeds["symbol"]].hstack(self.model_names()[self.feeds["model"]])

    def series_names(self) -> pl.DataFrame:
        horizons = pl.Series("horizon", self.horizons.names).gather(self.series["horizon"])
        return self.feed_names()[self.series["feed"]].with_columns(horizons)
