"""The name that each symbol has in its topics.

A cluster places a symbol by that name, and a payload may give the symbol another: BRK.B on `prices/BRK_B`.
Snapshots keep it so that `reshard` can tell where each symbol's messages will go.
"""

import polars as pl

from streameval.model.refusals import Kind
from streameval.settings import Settings

# `name` is null where the topic has none.
_SCHEMA = pl.Schema({"symbol": pl.String, "kind": pl.String, "name": pl.String})
_MOST_FRAMES = 64


def _latest(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames).unique("symbol", keep="last")


class Routes:
    def __init__(self, settings: Settings, table: pl.DataFrame | None) -> None:
        self._topics = settings.topic_map()
        self._table = _SCHEMA.to_frame() if table is None else table
        self._heard: dict[Kind, list[pl.DataFrame]] = {"price": [], "forecast": []}

    def note(self, prices: pl.DataFrame, forecasts: pl.DataFrame) -> None:
        for records, heard in zip((prices, forecasts), self._heard.values(), strict=True):
            if records.height:
                heard.append(_latest([records.select("symbol", "topic")]).cast(pl.String))
            if len(heard) > _MOST_FRAMES:
                heard[:] = [_latest(heard)]

    def export(self, symbols: pl.Series) -> pl.DataFrame:
        """The latest name of these symbols for each kind of record. The others are forgotten."""
        tables = [self._table]
        for kind, heard in self._heard.items():
            if heard:
                rows = [(symbol, kind, self._name(kind, topic)) for symbol, topic in _latest(heard).rows()]
                tables.append(pl.DataFrame(rows, schema=_SCHEMA, orient="row"))
                heard.clear()
        known = pl.col("symbol").is_in(symbols.cast(pl.String).implode())
        self._table = pl.concat(tables).unique(["symbol", "kind"], keep="last").filter(known)
        return self._table

    def _name(self, kind: Kind, topic: str) -> str | None:
        return self._topics.match(topic).names.get(kind, {}).get("symbol") or None
