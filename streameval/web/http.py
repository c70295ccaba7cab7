"""`/metrics`, the API, the probes and the page. All of it is read-only."""

import asyncio
import re

from aiohttp import web
from aiohttp.typedefs import Handler

from streameval.daemon.metrics import Health
from streameval.daemon.monitor import Monitor
from streameval.daemon.worker import Worker
from streameval.engine.results import Results
from streameval.outputs.prometheus import render_rollups
from streameval.web import api, page
from streameval.web.responses import respond

_PROBES = ("/healthz", "/readyz")
# An IP address, a name with no domain, or one in a domain that cannot be registered.
_UNOWNABLE = re.compile(r"[\d.]+|\[.*\]|[^.]*|.*\.(localhost|internal)")


def application(
    monitor: Monitor, worker: Worker, health: Health, loaded: asyncio.Event, *, check_host: bool
) -> web.Application:
    endpoints = _Endpoints(monitor, worker, health, loaded)

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        if check_host and _foreign(request.headers.get("Host", ""), monitor.settings.allowed_hosts):
            raise web.HTTPForbidden(text="this host name is not among --allowed-hosts\n")
        # Figures from half of the state would look like a fault in the models, and resolve or fire alerts.
        if request.path not in _PROBES:
            await loaded.wait()
        return await handler(request)

    app = web.Application(middlewares=[admit])
    app.router.add_get("/metrics", endpoints.metrics)
    app.router.add_get("/healthz", endpoints.alive)
    app.router.add_get("/readyz", endpoints.ready)
    api.add_routes(app, monitor)
    page.add_routes(app, monitor)
    return app


def _foreign(host: str, allowed: tuple[str, ...]) -> bool:
    """Whether a stranger could own the name. A site could point it at loopback, to read us in a browser."""
    name = re.sub(r":\d*$", "", host.lower()).rstrip(".")
    return not (name in allowed or _UNOWNABLE.fullmatch(name))


class _Endpoints:
    def __init__(self, monitor: Monitor, worker: Worker, health: Health, loaded: asyncio.Event) -> None:
        self._monitor = monitor
        self._worker = worker
        self._health = health
        self._loaded = loaded
        self._rollups: tuple[Results, asyncio.Future[list[bytes]]] | None = None

    async def metrics(self, request: web.Request) -> web.StreamResponse:
        view = self._worker.view
        # Made for a scrape and not at each refresh, of which there are far more.
        if not self._rollups or self._rollups[0] is not view.results:
            self._rollups = (
                view.results,
                asyncio.ensure_future(asyncio.to_thread(render_rollups, view.results)),
            )
        parts = [
            *view.text,
            *await asyncio.shield(self._rollups[1]),
            self._health.render(view, self._worker.condition),
        ]
        return await respond(request, "text/plain; version=0.0.4; charset=utf-8", parts)

    async def alive(self, _: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def ready(self, _: web.Request) -> web.Response:
        if not self._loaded.is_set():
            return web.Response(status=503, text="loading the state folder\n")
        intake = self._monitor.intake()
        return (
            web.Response(text="ready\n")
            if intake.connected
            else web.Response(status=503, text=f"{intake.problem}\n")
        )
