"""Accepting HTTP connections, and never so many that the state folder runs out of open files."""

import asyncio
import resource
import socket

from aiohttp import web
from aiohttp.typedefs import Handler

_IDLE_SECONDS = 75  # a scraper that comes each minute keeps its connection
_LAST_REQUEST_SECONDS = 1
_ACCEPT_PAUSE_SECONDS = 0.1
_MOST_CONNECTIONS = 256
_SHARE_OF_OPEN_FILES = 0.25


class Server:
    """When it is full, a new connection takes the place of an old one, so idle clients cannot lock a scrape out."""

    def __init__(self, app: web.Application, idle_seconds: float = _IDLE_SECONDS) -> None:
        open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._capacity = min(_MOST_CONNECTIONS, int(open_files * _SHARE_OF_OPEN_FILES))
        self._connections: dict[asyncio.Transport, socket.socket] = {}  # oldest first
        self._answering: set[asyncio.Transport | None] = set()
        app.middlewares.insert(0, self._note_request)
        self._runner = web.AppRunner(
            app, access_log=None, keepalive_timeout=idle_seconds, shutdown_timeout=_LAST_REQUEST_SECONDS
        )

    async def serve(self, listener: socket.socket) -> None:
        """Until cancelled, which closes the listener and gives the requests in hand a moment to finish."""
        await self._runner.setup()
        try:
            with listener:
                await self._accept(listener)
        finally:
            await self._runner.cleanup()

    async def _accept(self, listener: socket.socket) -> None:
        # One at a time: asyncio's own server opens a burst of hundreds before it lets us close any.
        loop = asyncio.get_running_loop()
        assert self._runner.server
        listener.setblocking(False)
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
                self._make_room()
                transport, _ = await loop.connect_accepted_socket(self._runner.server, client)
            except OSError:  # the client has given up, or the system is short of something for now
                await asyncio.sleep(_ACCEPT_PAUSE_SECONDS)
            else:
                self._connections[transport] = client

    def _make_room(self) -> None:
        self._connections = {
            transport: client for transport, client in self._connections.items() if client.fileno() != -1
        }
        if len(self._connections) >= self._capacity:
            idle = (transport for transport in self._connections if transport not in self._answering)
            oldest = next(iter(self._connections))
            # Closing would keep the file open for as long as the client leaves an answer unread.
            next(idle, oldest).abort()

    @web.middleware
    async def _note_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        transport = request.transport
        self._answering.add(transport)
        try:
            return await handler(request)
        finally:
            self._answering.discard(transport)
