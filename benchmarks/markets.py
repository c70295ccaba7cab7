"""Seeded markets for the benchmarks, as frames for the engine and as MQTT messages."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl

from streameval.model.durations import MINUTE, SECOND

START = 1_767_607_200 * SECOND  # a Monday morning in the past, so that no price is held

Message = tuple[str, bytes]


@dataclass(frozen=True)
class Market:
    """Each symbol has a price every `tick`. Each model issues a path at every `issue_every`-th price."""

    symbols: int
    ticks: int
    tick: int = MINUTE
    models: int = 3
    issue_every: int = 1
    steps: int = 15
    step: int = MINUTE
    name: str = "S"
    seed: int = 0
    start: int = START

    @property
    def records(self) -> int:
        return self.symbols * (self.ticks + len(self._issues()) * self.models * self.steps)

    def _issues(self) -> range:
        return range(0, self.ticks, self.issue_every)

    def _draw(self) -> tuple[np.ndarray, np.ndarray]:
        """Prices by (tick, symbol), and forecasts by (issue, symbol, model, step)."""
        chance = np.random.default_rng(self.seed)
        prices = 100 + chance.normal(0, 0.05, (self.ticks, self.symbols)).cumsum(axis=0)
        drift = chance.normal(0, 0.02, (len(self._issues()), self.symbols, self.models, self.steps))
        return prices.round(2), (prices[:: self.issue_every, :, None, None] + drift.cumsum(axis=3)).round(3)

    def frames(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        prices, values = self._draw()
        symbols = pl.Series([f"{self.name}{i}" for i in range(self.symbols)])
        models = pl.Series([f"m{i}" for i in range(self.models)])
        tick, symbol = np.indices(prices.shape).reshape(2, -1)
        price_frame = {
            "symbol": symbols.gather(symbol),
            "time": self.start + tick * self.tick,
            "price": prices.ravel(),
        }
        issue, symbol, model, step = np.indices(values.shape).reshape(4, -1)
        issued = self.start + issue * self.issue_every * self.tick
        return pl.DataFrame(price_frame), pl.DataFrame(
            {
                "symbol": symbols.gather(symbol),
                "model": models.gather(model),
                "issued": issued,
                "target": issued + (step + 1) * self.step,
                "value": values.ravel(),
            }
        )

    def records_in_order(self) -> Iterator[tuple[str, dict]]:
        prices, values = self._draw()
        step = f"{self.step // SECOND}s"
        for tick, row in enumerate(prices.tolist()):
            time = (self.start + tick * self.tick) // 1000
            paths = [] if tick % self.issue_every else values[tick // self.issue_every].tolist()
            for symbol, price in enumerate(row):
                yield f"prices/{self.name}{symbol}", {"time": time, "price": price}
                for model, path in enumerate(paths and paths[symbol]):
                    body = (
                        {"step": step, "values": path}
                        if self.steps > 1
                        else {"horizon": step, "value": path[0]}
                    )
                    yield f"forecasts/{self.name}{symbol}/m{model}", {"issued": time, **body}

    def messages(self) -> list[Message]:
        return [(topic, json.dumps(record).encode()) for topic, record in self.records_in_order()]

    def arrays(self, size: int) -> list[Message]:
        """The same records, each topic's in arrays. Forecasts go out before the prices that they are for."""
        span = size * self.tick // 1000
        messages = []
        stamped = groupby(
            self.records_in_order(), lambda item: (_stamp(item[1]) - self.start // 1000) // span
        )
        for _, records in stamped:
            for topic, group in groupby(sorted(records, key=lambda item: item[0]), lambda item: item[0]):
                messages.append((topic, json.dumps([record for _, record in group]).encode()))
        return messages


def _stamp(record: dict) -> int:
    return record.get("time") or record["issued"]


def desk(symbols: int = 200, minutes: int = 390, **options: int) -> Market:
    """One-minute bars, and three models with 15-step paths: five series a model."""
    return Market(symbols, minutes, **options)


def ticks(symbols: int = 10, count: int = 30_000, **options: int) -> Market:
    """Ten ticks a second, and at every tenth a forecast for five seconds on."""
    shape = {"tick": SECOND // 10, "models": 1, "issue_every": 10, "steps": 1, "step": 5 * SECOND}
    return Market(symbols, count, **shape | options)
