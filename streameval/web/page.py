"""The routes of the live page."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

import msgspec
import polars as pl
from aiohttp import web

from streameval.daemon.monitor import Monitor
from streameval.engine.desk import Desk
from streameval.engine.results import Results
from streameval.engine.rules import Rules
from streameval.outputs.account import Note, explain, held_day_ahead
from streameval.outputs.page.document import PLOTLY_PATH, document, plotly_script
from streameval.outputs.page.overview import in_view, judged, summary, table
from streameval.outputs.page.query import Query, QueryError, parse_query
from streameval.outputs.page.symbol import pairs_csv, symbol_view
from streameval.web.page_samples import sample_commands
from streameval.web.responses import respond

_POINTS_A_CURVE = 2000
_LONGEST_REST_SECONDS = 2
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def add_routes(app: web.Application, monitor: Monitor) -> None:
    page = _Page(monitor)
    app.router.add_get("/", page.index)
    app.router.add_get(f"/{PLOTLY_PATH}", page.plotly)
    app.router.add_get("/api/page/summary", page.summary)
    app.router.add_get("/api/page/table", page.table)
    app.router.add_get("/api/page/symbol", page.symbol)
    app.router.add_get("/api/pairs.csv", page.pairs)


class _Page:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._markets = {name: Rules.of(own) for name, own in monitor.settings.by_market().items()}
        self._document = functools.cache(document)
        self._working = asyncio.Lock()

    async def index(self, request: web.Request) -> web.StreamResponse:
        self._query(request)
        page = await asyncio.to_thread(self._document)
        headers = _HEADERS | {"Content-Security-Policy": page.policy}
        return await respond(request, "text/html; charset=utf-8", [page.html.encode()], headers)

    async def plotly(self, request: web.Request) -> web.StreamResponse:
        _refuse_other_sites(request)
        forever = {"Cache-Control": "max-age=31536000, immutable"}  # the path holds the version
        script = await asyncio.to_thread(plotly_script)
        return await respond(request, "text/javascript; charset=utf-8", [script], _HEADERS | forever)

    async def summary(self, request: web.Request) -> web.StreamResponse:
        self._query(request)
        async with self._turn(request):
            results, refusals, intake = self._monitor.results, self._monitor.refusals, self._monitor.intake()
            problems = [
                Note(f"{text[0].upper()}{text[1:]}.", warning=True) for text in self._monitor.problems
            ]
            live = {
                "feed": intake,
                "refusals": list(reversed(refusals.latest)),
                "samples": sample_commands(self._monitor.settings, intake.broker, int(time.time())),
            }
            notes = explain(results.account, refusals.totals(), problems, held_day_ahead(results))
            body = await _json(lambda: summary(results, notes) | live)
        return await respond(request, "application/json", [body], _HEADERS)

    async def table(self, request: web.Request) -> web.StreamResponse:
        query = self._query(request)
        async with self._turn(request):
            results = self._monitor.results
            body = await _json(lambda: _table(results, query))
        return await respond(request, "application/json", [body], _HEADERS)

    async def symbol(self, request: web.Request) -> web.StreamResponse:
        query = self._query(request)
        fetch = _fetcher(query)
        async with self._turn(request):
            pairs, episodes, rules = await self._monitor.ask(
                lambda desk: (fetch(desk), desk.episodes(), desk.engine_of(query.symbol or "").rules)
            )
            results, own = self._monitor.results, pl.col("symbol") == query.symbol
            body = await _json(
                lambda: symbol_view(query, pairs, episodes, judged(results, own), rules, _POINTS_A_CURVE)
            )
        return await respond(request, "application/json", [body], _HEADERS)

    async def pairs(self, request: web.Request) -> web.StreamResponse:
        query = self._query(request)
        async with self._turn(request):
            if not request.query.get("window"):  # markets differ in their windows
                rules = await self._monitor.ask(lambda desk: desk.engine_of(query.symbol or "").rules)
                query = replace(query, window=rules.windows[0])
            pairs = await self._monitor.ask(_fetcher(query))
            if pairs.is_empty():
                raise web.HTTPNotFound(text="that symbol has no pairs at that horizon and window\n")
            body = await asyncio.to_thread(pairs_csv, query, pairs)
        headers = _HEADERS | {"Content-Disposition": "attachment"}
        return await respond(request, "text/csv; charset=utf-8", [body], headers)

    def _query(self, request: web.Request) -> Query:
        try:
            return parse_query(request.query.items(), self._markets)
        except QueryError as error:
            raise web.HTTPBadRequest(text=f"{error}\n", headers=_HEADERS) from None

    @contextlib.asynccontextmanager
    async def _turn(self, request: web.Request) -> AsyncIterator[None]:
        """One view at a time, with a rest as long after it: many open pages slow each other, not the feed."""
        _refuse_other_sites(request)
        await self._working.acquire()
        began = time.monotonic()
        try:
            if request.transport is None:
                raise web.HTTPRequestTimeout  # the browser gave up while it waited its turn
            yield
        finally:
            rest = min(time.monotonic() - began, _LONGEST_REST_SECONDS)
            asyncio.get_running_loop().call_later(rest, self._working.release)


def _refuse_other_sites(request: web.Request) -> None:
    """A site open in the reader's browser cannot read an answer, but it could keep the daemon busy."""
    header = request.headers.get
    if header("Sec-Fetch-Site") in ("cross-site", "same-site") and header("Sec-Fetch-Dest") != "document":
        raise web.HTTPForbidden(text="another site may link to this, but not load it\n")


def _table(results: Results, query: Query) -> object:
    view = in_view(query.market, query.horizon)
    return table(judged(results, view), view, query.window)


def _fetcher(query: Query) -> Callable[[Desk], pl.DataFrame]:
    if (symbol := query.symbol) is None:
        raise web.HTTPBadRequest(text="symbol is missing\n")
    return lambda desk: desk.pairs(symbol, query.horizon, query.window)


async def _json(view: Callable[[], object]) -> bytes:
    return await asyncio.to_thread(lambda: msgspec.json.encode(view()))
