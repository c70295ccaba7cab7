"""What an engine holds, as the limits count it."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from streameval.engine import admission
from streameval.engine.columns.register import Tables
from streameval.engine.state import State
from streameval.model.arrays import Ints

# Measured by `benchmarks.memory`. A row costs more than its columns, for its room to grow and for the copies that
# moving and saving it need. A series costs most in the text of /metrics.
_ROW_BYTES = {"prices": 48, "held": 48, "waiting": 48, "marks": 48, "picks": 72, "pairs": 100}
_SYMBOL_BYTES, _SERIES_BYTES, _WINDOW_BYTES = 2_000, 3_000, 6_000
# Figures are computed a series at a time at the least, so the longest one needs room for that too.
_REFRESH_BYTES = 300


def _footprints(
    of_symbols: Mapping[str, Ints], of_series: Mapping[str, Ints], symbol_of_series: Ints, windows: int
) -> Ints:
    """The bytes that each symbol takes, given the lengths of its timelines and of its series' timelines."""
    sizes = _SYMBOL_BYTES + sum(_ROW_BYTES[name] * lengths for name, lengths in of_symbols.items())
    by_series = sum(_ROW_BYTES[name] * of_series[name] for name in ("picks", "pairs"))
    by_series += (
        _SERIES_BYTES + _WINDOW_BYTES * windows + _REFRESH_BYTES * np.maximum(of_series["pairs"] - 100_000, 0)
    )
    found: Ints = sizes + np.bincount(symbol_of_series, by_series, len(of_symbols["prices"])).astype(np.int64)
    return found


def stored_footprints(tables: Tables, windows: int) -> dict[str, int]:
    """The bytes that each symbol of an export would take once it was loaded."""
    symbols, series = tables["symbols"], tables["series"]
    owners = series["symbol"].cast(pl.Enum(symbols["symbol"])).to_physical().to_numpy().astype(np.int64)
    of_symbols, of_series = (
        {name: table[name].to_numpy() for name in _ROW_BYTES if name in table} for table in (symbols, series)
    )
    return dict(
        zip(symbols["symbol"], _footprints(of_symbols, of_series, owners, windows).tolist(), strict=True)
    )


class Usage:
    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def symbols(self) -> int:
        return len(self._state.names.symbols)

    @property
    def series(self) -> int:
        return len(self._state.names.series)

    def most_pending(self) -> Ints:
        """No less than each symbol's pending forecasts and held prices, and much quicker to count."""
        return self._state.by_symbol(self._state.picks.stored.length) + self._state.prices.held.length

    def rows(self) -> Ints:
        return self._state.stored_rows()

    def footprints(self) -> Ints:
        state = self._state
        of_symbols = {
            "prices": state.prices.stored,
            "held": state.prices.held,
            "waiting": state.tally.waiting,
            "marks": state.marks.stored,
        }
        return _footprints(
            {name: timelines.length for name, timelines in of_symbols.items()},
            {"picks": state.picks.stored.length, "pairs": state.pairs.stored.length},
            state.names.symbol_of_series,
            len(state.rules.windows),
        )

    def by_symbol(self) -> pl.DataFrame:
        """`symbol`, what it has `pending` and its `rows`, and the time past which a price would age those."""
        prices = self._state.prices
        return self._state.names.symbol_table().with_columns(
            pending=self._state.picks.count_after(prices.settled_to()) + prices.held.length,
            rows=self.rows(),
            ages_from=prices.clock + self._state.rules.lateness,
        )

    def streams(self) -> pl.DataFrame:
        """`symbol`, `model`, its `last_target` and its number of `series`."""
        names = self._state.names
        return names.stream_table().with_columns(
            last_target=self._state.picks.last_target.copy(),
            series=np.bincount(names.stream_of_series, minlength=len(names.streams)),
        )

    def without_series(self, forecasts: pl.DataFrame) -> pl.DataFrame:
        return admission.without_series(self._state.names, forecasts)
