"""`/api/scores` and `/api/models`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import polars as pl
from aiohttp import web

from streameval.daemon.monitor import Monitor
from streameval.engine.desk import Desk
from streameval.engine.results import Results
from streameval.judge import rows
from streameval.judge.rollups import of_results
from streameval.judge.rows import Filters
from streameval.outputs.formats import to_json
from streameval.web.responses import respond

_FILTERS = ("market", "symbol", "model", "horizon", "window")


def add_routes(app: web.Application, monitor: Monitor) -> None:
    async def scores(filters: Filters) -> pl.DataFrame:
        return await monitor.ask(lambda desk: _scores(desk, filters))

    async def models(filters: Filters) -> pl.DataFrame:
        return await asyncio.to_thread(_models, monitor.results, filters)

    app.router.add_get("/api/scores", _Rows(monitor, scores).answer)
    app.router.add_get("/api/models", _Rows(monitor, models).answer)


def _scores(desk: Desk, filters: Filters) -> pl.DataFrame:
    results = desk.results()
    clock = pl.col("clock").cast(pl.Datetime("us")).dt.strftime("%FT%T%.fZ")
    found = rows.with_alarms(rows.scores(desk, filters), results.alarms)
    return found.join(results.symbols.select("symbol", clock), on="symbol", how="left", maintain_order="left")


def _models(results: Results, filters: Filters) -> pl.DataFrame:
    """A filter on symbols chooses what is rolled up."""
    others = {name: values for name, values in filters.items() if name != "symbol"}
    return rows.matching(of_results(results, filters.get("symbol")), others)


class _Rows:
    """However many clients ask the same at once, the work is done for one of them."""

    def __init__(self, monitor: Monitor, find: Callable[[Filters], Awaitable[pl.DataFrame]]) -> None:
        self._monitor, self._find = monitor, find
        self._last: tuple[Results, Filters, bytes] | None = None
        self._lock = asyncio.Lock()

    async def answer(self, request: web.Request) -> web.StreamResponse:
        filters, when_asked = _filters(request), self._monitor.results
        async with self._lock:
            results, last = self._monitor.results, self._last
            if not (last and last[1] == filters and (last[0] is when_asked or last[0] is results)):
                last = self._last = (
                    results,
                    filters,
                    await asyncio.to_thread(to_json, await self._find(filters)),
                )
        return await respond(request, "application/json", [last[2]])


def _filters(request: web.Request) -> dict[str, Sequence[str]]:
    """One that is given several times keeps the rows of any of its values."""
    for name in request.query.keys() - _FILTERS:
        raise web.HTTPBadRequest(text=f"{name[:50]!r} is not a filter; there are {', '.join(_FILTERS)}\n")
    return {name: request.query.getall(name) for name in request.query}
