"""`score --html`: the page with its views inside it, as many of them as keep the file easy to send."""

import base64
import gzip
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
import polars as pl

from streameval.engine.desk import Desk
from streameval.engine.results import SERIES_KEY, Results
from streameval.judge.leading import is_leading
from streameval.outputs.account import Note
from streameval.outputs.page.document import document
from streameval.outputs.page.overview import in_view, judged, markets, summary, table
from streameval.outputs.page.query import Query
from streameval.outputs.page.symbol import MOST_MODELS, pairs_csv, symbol_view

TABLE_ROWS = 100_000
MOST_CHARTS = 300
CHART_BYTES = 6 * 2**20
DOWNLOAD_BYTES = 4 * 2**20
_POINTS_IN_ALL = 600_000
_POINTS_A_CURVE = 1_000, 20_000
_BYTES_A_PAIR = 16  # about the least that a row of CSV packs to


@dataclass
class _Parts:
    """Each part is packed alone, so that the browser unpacks only what the reader looks at."""

    packed: list[tuple[list[str | None], str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, key: list[str | None], content: bytes) -> int:
        text = base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()
        self.packed.append((key, text))
        return len(text)


def report(desk: Desk, notes: Sequence[Note]) -> str:
    results, parts = judged(desk.results()), _Parts()
    _add_tables(parts, results)
    _add_symbols(parts, results, desk)
    overview = summary(results, notes) | {"omissions": parts.notes}
    parts.add(["summary"], msgspec.json.encode(overview))
    return document(parts.packed).html


def _add_tables(parts: _Parts, results: Results) -> None:
    tables = results.scores.select("market", "horizon", "window").unique(maintain_order=True).rows()
    limit = TABLE_ROWS // len(tables) if results.scores.height > TABLE_ROWS else None
    for market, horizon, window in tables:
        rows = table(results, in_view(market, horizon), window, limit)
        parts.add(["table", market, horizon, window], msgspec.json.encode(rows))
    if limit is not None:
        parts.notes.append(f"Each table is cut to {limit:,} rows, degraded first; --format csv has them all.")


def _add_symbols(parts: _Parts, results: Results, desk: Desk) -> None:
    wanted = _wanted(results)
    first = wanted.head(MOST_CHARTS)
    curves = int((first["models"].clip(upper_bound=MOST_MODELS) + 1).sum())
    least, most = _POINTS_A_CURVE
    points = min(max(_POINTS_IN_ALL // max(curves, 1), least), most)
    episodes = desk.episodes()
    chart_room, download_room = CHART_BYTES, DOWNLOAD_BYTES
    charts = thinned = downloads = 0
    for symbol, horizon, window in first.select("symbol", "horizon", "window").iter_rows():
        query, pairs = Query(horizon, window, symbol), desk.pairs(symbol, horizon, window)
        view = symbol_view(query, pairs, episodes, results, desk.engine_of(symbol).rules, points)
        assert view is not None
        if pairs.height * _BYTES_A_PAIR <= download_room:
            download_room -= parts.add(["pairs.csv", horizon, window, symbol], pairs_csv(query, pairs))
            downloads += 1
        chart_room -= parts.add(["symbol", horizon, window, symbol], msgspec.json.encode(view))
        charts += 1
        thinned += view["actual"]["thinned"]
        if chart_room <= 0:
            break
    parts.notes += _omissions(wanted.height, charts, thinned, downloads, points)


def _wanted(results: Results) -> pl.DataFrame:
    """Each symbol, horizon and window that has a pair, those that a reader will look for first at the top."""
    windows = {market["name"]: market["window"] for market in markets(results)}
    opening = pl.col("window") == pl.col("market").replace_strict(windows, return_dtype=pl.String)
    return (
        results.scores.filter(pl.col("pairs") > 0)
        .join(results.alarms, on=SERIES_KEY, how="left", maintain_order="left")
        .group_by("market", "symbol", "horizon", "window", maintain_order=True)
        .agg(models=pl.len(), healthy=~pl.col("degraded").any(), leading=is_leading(results.scores).first())
        .sort(~opening, "healthy", ~pl.col("leading"), maintain_order=True)
    )


def _omissions(wanted: int, charts: int, thinned: int, downloads: int, points: int) -> Iterator[str]:
    if charts < wanted:
        yield (
            f"Only {charts:,} of {wanted:,} charts (one for each symbol, horizon and window) are included,"
            " degraded ones first. For another, score its symbol alone (--price-where, --forecast-where)."
        )
    if thinned:
        yield f"In {thinned:,} of the charts, curves are thinned to {points:,} points, keeping highs and lows."
    if downloads < charts:
        yield f"The pairs of {charts - downloads:,} of the charts are too many to include as CSV."
