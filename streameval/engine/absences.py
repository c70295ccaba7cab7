"""The symbols and streams of which the history has more than memory does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from streameval.engine.columns.register import Tables
from streameval.model.frames import among, symbols_in

_SCHEMAS: dict[str, dict[str, type]] = {
    "stale": {"symbol": str, "from": int, "whole": bool},
    "shelved": {"symbol": str, "bytes": int},
    "retired_symbols": {"symbol": str, "when": int, "expired": bool},
    "retired_streams": {"symbol": str, "model": str, "when": int},
}


class Absences:
    def __init__(self) -> None:
        self.stale: dict[str, int] = {}  # the time of each one's earliest change; the longest waiting first
        # The stale ones to be read from that time, even if no window seems to need it.
        self.whole: set[str] = set()
        self.shelved: dict[str, int] = {}  # the bytes that each took in memory
        self._symbols: dict[str, tuple[int, bool]] = {}  # when each retired, and whether it was by expiring
        self._streams: dict[str, dict[str, int]] = defaultdict(dict)  # by symbol and model, when each retired

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        rows: dict[str, list[tuple[object, ...]]] = {
            "stale": [(symbol, time, symbol in self.whole) for symbol, time in self.stale.items()],
            "shelved": list(self.shelved.items()),
            "retired_symbols": [(symbol, *how) for symbol, how in self._symbols.items()],
            "retired_streams": [
                (symbol, *own) for symbol, models in self._streams.items() for own in models.items()
            ],
        }
        for name, schema in _SCHEMAS.items():
            yield name, pl.DataFrame(rows[name], schema, orient="row")

    def load(self, tables: Tables) -> None:
        rows = {name: tables[name].rows() if name in tables else [] for name in _SCHEMAS}
        self.stale = {symbol: time for symbol, time, _ in rows["stale"]}
        self.whole = {symbol for symbol, _, whole in rows["stale"] if whole}
        self.shelved = dict(rows["shelved"])
        self._symbols = {symbol: (when, expired) for symbol, when, expired in rows["retired_symbols"]}
        for symbol, model, when in rows["retired_streams"]:
            self._streams[symbol][model] = when

    def symbols(self) -> set[str]:
        return {*self.stale, *self.shelved, *self._symbols}

    def mark_stale(self, changed: Mapping[str, int], *, whole: bool) -> None:
        for symbol, time in changed.items():
            if symbol not in self.shelved and symbol not in self._symbols:
                self.stale[symbol] = min(time, self.stale.get(symbol, time))
                if whole:
                    self.whole.add(symbol)

    def mark_fresh(self, symbols: Iterable[str]) -> None:
        for symbol in symbols:
            self.stale.pop(symbol, None)
            self.whole.discard(symbol)

    def shelve(self, sizes: Mapping[str, int]) -> None:
        self.mark_fresh(sizes)
        self.shelved.update(sizes)

    def retire(
        self, symbols: Iterable[str], streams: Iterable[tuple[str, str]], now: int, *, expired: bool = False
    ) -> None:
        for symbol in symbols:
            self.mark_fresh([symbol])
            self.shelved.pop(symbol, None)
            self._symbols[symbol] = now, expired
        for symbol, model in streams:
            self._streams[symbol][model] = now

    def retired_streams(self, symbols: Iterable[str]) -> pl.DataFrame:
        rows = [(symbol, model) for symbol in symbols for model in self._streams.get(symbol, ())]
        return pl.DataFrame(rows, {"symbol": str, "model": str}, orient="row")

    def take_back(self, prices: pl.DataFrame, forecasts: pl.DataFrame) -> tuple[list[str], list[str]]:
        """Those in the records are retired no more. Returns the symbols that were, and those with a stream that was."""
        symbols, with_streams = [], {}
        if self._symbols:
            symbols = [symbol for symbol in symbols_in(prices, forecasts) if self._symbols.pop(symbol, None)]
        if self._streams:
            for symbol, model in (
                forecasts.filter(among(forecasts, self._streams)).select("symbol", "model").unique().rows()
            ):
                if self._streams.get(symbol, {}).pop(model, None) is not None:
                    with_streams[symbol] = True
        return symbols, list(with_streams)

    def expired(self) -> list[str]:
        """The last to leave first."""
        return [symbol for symbol, (_, expired) in reversed(self._symbols.items()) if expired]

    def recall(self, products: Iterable[str]) -> None:
        for symbol in products:
            del self._symbols[symbol]

    def retired_since(self, time: int) -> pl.DataFrame:
        """`symbol` and `model` of the streams, and of the symbols with a null model."""
        rows = [
            (symbol, model)
            for symbol, own in self._streams.items()
            for model, when in own.items()
            if when >= time
        ]
        whole = [
            (symbol, None)
            for symbol, (when, expired) in self._symbols.items()
            if when >= time and not expired
        ]
        return pl.DataFrame([*rows, *whole], {"symbol": str, "model": str}, orient="row")

    def forget(self, before: int) -> list[str]:
        """Drop what retired before this time, and return the symbols among it."""
        symbols = [symbol for symbol, (when, _) in self._symbols.items() if when < before]
        for symbol in symbols:
            del self._symbols[symbol]
        for symbol, models in list(self._streams.items()):
            self._streams[symbol] = {model: when for model, when in models.items() if when >= before}
            if not self._streams[symbol]:
                del self._streams[symbol]
        return symbols
