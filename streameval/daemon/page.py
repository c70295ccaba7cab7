"""The routes of the live page."""

from typing import TYPE_CHECKING

from aiohttp import web

if TYPE_CHECKING:
    from streameval.daemon.monitor import Monitor


def add_routes(app: web.Application, monitor: "Monitor") -> None:
    async def index(request: web.Request) -> web.Response:
        raise web.HTTPFound("api/scores")

    app.router.add_get("/", index)
