"""The symbols, models, streams and series that the engine knows, and the numbers that stand for them.

A stream is the forecasts of one model for one symbol. A series is one horizon of a stream.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from streameval.engine.columns.register import Register, Tables
from streameval.engine.pairing.horizons import Horizons
from streameval.model.arrays import Ints, Mask

StreamKey = tuple[int, str]  # the symbol's number and the model's name


def _lookup(numbers: dict[str, int], names: Sequence[str]) -> Ints:
    return np.array([numbers.get(name, -1) for name in names], dtype=np.int64)


def _renumbered(kept: Mask) -> Ints:
    return np.cumsum(kept) - 1


class Names:
    """Every lookup gives -1 for what is unknown."""

    def __init__(self, horizons: Horizons) -> None:
        self.horizons = horizons
        self.symbols, self.models, self.streams, self.series = Register(), Register(), Register(), Register()
        self.changes = 0  # grows whenever something is added or removed, so it can key a cache
        self._symbol_numbers: dict[str, int] = {}
        self._model_numbers: dict[str, int] = {}
        self._stream_numbers: dict[StreamKey, int] = {}
        self.symbol_of_stream: Ints = np.zeros(0, np.int64)
        self.model_of_stream: Ints = np.zeros(0, np.int64)
        self.stream_of_series: Ints = np.zeros(0, np.int64)
        self.symbol_of_series: Ints = np.zeros(0, np.int64)
        self.horizon_of_series: Ints = np.zeros(0, np.int64)
        self._series_numbers: Ints = np.zeros((0, len(horizons)), np.int64)  # by stream and horizon

    def find_symbols(self, names: Sequence[str]) -> Ints:
        return _lookup(self._symbol_numbers, names)

    def find_model(self, name: str) -> int:
        return self._model_numbers.get(name, -1)

    def find_streams(self, keys: Sequence[StreamKey]) -> Ints:
        return np.array([self._stream_numbers.get(key, -1) for key in keys], dtype=np.int64)

    def find_series(self, streams: Ints, horizons: Ints | int) -> Ints:
        found: Ints = self._series_numbers.take(streams * len(self.horizons) + horizons)
        return found

    def stream_keys(self, table: pl.DataFrame) -> list[StreamKey]:
        """For the `symbol` and `model` of each row."""
        return list(zip(self.find_symbols(table["symbol"].to_list()).tolist(), table["model"], strict=True))

    def add_symbols(self, names: Sequence[str]) -> Ints:
        """The numbers of distinct names, of which some may be known already."""
        if new := [name for name in names if name not in self._symbol_numbers]:
            self._symbol_numbers.update(zip(new, self.symbols.grow(len(new)).tolist(), strict=True))
            self.changes += 1
        return self.find_symbols(names)

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._symbol_numbers

    def add_streams(self, keys: Sequence[StreamKey]) -> Ints:
        models = [model for _, model in keys]
        new = [model for model in dict.fromkeys(models) if model not in self._model_numbers]
        self._model_numbers.update(zip(new, self.models.grow(len(new)).tolist(), strict=True))
        numbers = self.streams.grow(len(keys))
        self._stream_numbers.update(zip(keys, numbers.tolist(), strict=True))
        symbols = np.array([symbol for symbol, _ in keys], dtype=np.int64)
        self.symbol_of_stream = np.append(self.symbol_of_stream, symbols)
        self.model_of_stream = np.append(self.model_of_stream, _lookup(self._model_numbers, models))
        self._series_numbers = np.pad(self._series_numbers, ((0, len(keys)), (0, 0)), constant_values=-1)
        self.changes += 1
        return numbers

    def add_series(self, streams: Ints, horizons: Ints) -> None:
        self._series_numbers[streams, horizons] = self.series.grow(len(streams))
        self.stream_of_series = np.append(self.stream_of_series, streams)
        self.symbol_of_series = np.append(self.symbol_of_series, self.symbol_of_stream[streams])
        self.horizon_of_series = np.append(self.horizon_of_series, horizons)
        self.changes += 1

    def keep(self, symbols: Mask, streams: Mask) -> Mask:
        """Drop the other symbols and streams with all that they own. Returns which series stayed."""
        streams = streams & symbols[self.symbol_of_stream]
        series = streams[self.stream_of_series]
        models = np.isin(np.arange(len(self.models)), self.model_of_stream[streams])
        for register, kept in (
            (self.symbols, symbols),
            (self.models, models),
            (self.streams, streams),
            (self.series, series),
        ):
            register.keep(kept)
        symbol_names = self.symbol_table()["symbol"].filter(symbols)
        model_names = self.model_table()["model"].filter(models)
        self._symbol_numbers = {name: number for number, name in enumerate(symbol_names)}
        self._model_numbers = {name: number for number, name in enumerate(model_names)}
        self.symbol_of_stream = _renumbered(symbols)[self.symbol_of_stream[streams]]
        self.model_of_stream = _renumbered(models)[self.model_of_stream[streams]]
        keys = zip(self.symbol_of_stream.tolist(), model_names.gather(self.model_of_stream), strict=True)
        self._stream_numbers = {key: number for number, key in enumerate(keys)}
        self.stream_of_series = _renumbered(streams)[self.stream_of_series[series]]
        self.symbol_of_series = self.symbol_of_stream[self.stream_of_series]
        self.horizon_of_series = self.horizon_of_series[series]
        self._series_numbers = np.full((len(self.streams), len(self.horizons)), -1)
        self._series_numbers[self.stream_of_series, self.horizon_of_series] = np.arange(len(self.series))
        self.changes += 1
        return series

    def symbol_table(self) -> pl.DataFrame:
        return pl.DataFrame({"symbol": list(self._symbol_numbers)}, schema={"symbol": pl.String})

    def model_table(self) -> pl.DataFrame:
        return pl.DataFrame({"model": list(self._model_numbers)}, schema={"model": pl.String})

    def stream_table(self) -> pl.DataFrame:
        return self.symbol_table()[self.symbol_of_stream].hstack(self.model_table()[self.model_of_stream])

    def series_table(self) -> pl.DataFrame:
        horizons = pl.Series("horizon", self.horizons.names).gather(self.horizon_of_series)
        return self.stream_table()[self.stream_of_series].with_columns(horizons)

    def stored_series_table(self) -> pl.DataFrame:
        """A stored horizon is its lead, so that `60s` and `1m` are the same one."""
        return self.series_table().with_columns(horizon=self.horizons.lead[self.horizon_of_series])

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        yield from self.symbols.export("symbols", self.symbol_table())
        yield from self.models.export("models", self.model_table())
        yield from self.streams.export("streams", self.stream_table())
        yield from self.series.export("series", self.stored_series_table())

    def load(self, tables: Tables) -> None:
        symbols, streams, series = tables["symbols"], tables["streams"], tables["series"]
        self.add_symbols(symbols["symbol"].to_list())
        self.add_streams(self.stream_keys(streams))
        horizons = np.searchsorted(self.horizons.lead, series["horizon"].to_numpy())
        self.add_series(self.find_streams(self.stream_keys(series)), horizons)
        models = self.model_table().join(tables["models"], on="model", how="left", maintain_order="left")
        self.symbols.load(symbols, tables)
        self.models.load(models, tables)
        self.streams.load(streams, tables)
        self.series.load(series, tables)
