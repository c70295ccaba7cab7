"""A seeded market with a price each second, and four models of plainly different quality.

A price is a sum of waves, so its future is known. A model is that future, spoiled in its own way.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streameval.model.durations import SECOND

LEADS = np.array([1, 5, 10, 30])  # seconds


@dataclass(frozen=True)
class Instrument:
    symbol: str
    level: float
    move: float  # the usual change in a second
    decimals: int


@dataclass(frozen=True)
class Model:
    name: str
    noise: float  # as a share of the move to be foreseen
    delay: int = 0  # seconds
    breaks: bool = False


# The names are no real market's, so they cannot mix with real figures on a shared Prometheus or broker.
INSTRUMENTS = (
    Instrument("SIM-POWER", level=25, move=4, decimals=2),  # often below zero
    Instrument("SIM-STOCK", level=100, move=0.06, decimals=2),
    Instrument("SIM-FX", level=150, move=0.02, decimals=3),
    Instrument("SIM-COIN", level=64_000, move=15, decimals=1),
)
MODELS = (
    Model("sharp", noise=0.45),
    Model("rough", noise=1.5),
    Model("late", noise=0.2, delay=3),
    Model("fragile", noise=0.7, breaks=True),
)
_BROKEN_BIAS = 5  # in usual moves
_FREQUENCIES = 2 * np.pi / np.geomspace(3.1, 900, 48)
# Slow waves are the tallest, as in a random walk, and those near half a minute give the curve clear turns.
_AMPLITUDES = _FREQUENCIES**-0.5 * (1 + 1.5 * np.exp(-(np.log(_FREQUENCIES * 28 / (2 * np.pi)) ** 2) * 2))


def _usual_move(seconds: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.asarray(np.sqrt((1 - np.cos(np.outer(seconds, _FREQUENCIES))) @ _AMPLITUDES**2))


class Market:
    """The same seed gives the same records, however they are split between calls of `advance`."""

    def __init__(self, start: int, *, breaks_after: int, seed: int = 0) -> None:
        """`start` is the time of the first price. The fragile model goes bad `breaks_after` seconds later."""
        self._start = start
        self._breaks_after = breaks_after
        self._elapsed = 0
        self._random = np.random.default_rng(seed)
        self._phases = self._random.uniform(0, 2 * np.pi, (len(INSTRUMENTS), len(_FREQUENCIES)))

    @property
    def next_time(self) -> int:
        return self._start + self._elapsed * SECOND

    def advance(self, seconds: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The prices of the next seconds and the forecasts issued in them, as the engine's two frames."""
        now = np.arange(self._elapsed, self._elapsed + seconds)
        self._elapsed += seconds
        shocks = self._random.standard_normal((seconds, len(INSTRUMENTS), len(MODELS), len(LEADS)))
        issued = np.repeat(now, len(LEADS))
        target = issued + np.tile(LEADS, seconds)
        usual = np.tile(_usual_move(LEADS), seconds)
        prices, forecasts = [], []
        for i, instrument in enumerate(INSTRUMENTS):
            price = _quote(instrument, self._waves(i, now))
            prices.append({"symbol": instrument.symbol, "time": self._time(now), "price": price})
            # Errors grow with the move to be foreseen. Else a healthy model would fall behind in every lull.
            spread = np.hypot(self._waves(i, target) - self._waves(i, issued), usual / 4)
            for m, model in enumerate(MODELS):
                bias = _BROKEN_BIAS * (model.breaks & (issued >= self._breaks_after))
                error = spread * model.noise * shocks[:, i, m].ravel() + usual * bias
                forecasts.append(
                    {
                        "symbol": instrument.symbol,
                        "model": model.name,
                        "issued": self._time(issued),
                        "target": self._time(target),
                        "value": _quote(instrument, self._waves(i, target - model.delay) + error),
                    }
                )
        return pl.concat(map(pl.DataFrame, prices)), pl.concat(map(pl.DataFrame, forecasts))

    def _time(self, seconds: NDArray[np.int64]) -> NDArray[np.int64]:
        return self._start + seconds * SECOND

    def _waves(self, instrument: int, seconds: NDArray[np.int64]) -> NDArray[np.float64]:
        distinct, places = np.unique(seconds, return_inverse=True)
        heights = np.sin(np.outer(distinct, _FREQUENCIES) + self._phases[instrument]) * _AMPLITUDES
        return np.asarray(heights.sum(axis=1)[places])


def _quote(instrument: Instrument, waves: NDArray[np.float64]) -> NDArray[np.float64]:
    scale = instrument.move / _usual_move(np.array([1]))
    return np.round(instrument.level + scale * waves, instrument.decimals)
