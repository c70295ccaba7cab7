"""HTTP clients that hold their connections, and the files that they must leave to the state folder."""

import asyncio
import contextlib
import resource
import socket

import psutil
import pytest
from aiohttp import web

from streameval.web.server import Server
from tests.daemon.feeds import assert_scored, market
from tests.servers import Daemon

FEED = market(60)
REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


@contextlib.contextmanager
def files_allowed(count):
    """For this process, and for good for those that it starts meanwhile."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize(
    "sent",
    [b"", REQUEST[:20], REQUEST.replace(b"/ ", b"/healthz ")],
    ids=["nothing", "half a request", "a request"],
)
def test_more_idle_connections_than_files_stop_neither_the_feed_nor_a_scrape(tmp_path, mosquitto, sent):
    with contextlib.ExitStack() as stack:
        with files_allowed(1024):
            daemon = stack.enter_context(Daemon(tmp_path, "--broker", mosquitto.url))
        process = psutil.Process(daemon.process.pid)
        assert process.rlimit(resource.RLIMIT_NOFILE)[0] == 1024

        stack.enter_context(files_allowed(2048))
        # The publisher's library cannot use a file numbered over 1,023, so a low number is kept back for it.
        with contextlib.ExitStack() as kept_back:
            for _ in range(10):
                kept_back.enter_context(socket.socket())
            for _ in range(1050):
                stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port), 90)).sendall(sent)

        mosquitto.publish(FEED)
        assert_scored(daemon, FEED)
        assert daemon.scrape().value("records_total") == len(FEED)
        assert process.num_fds() < 512
        assert daemon.stop() == 0
        assert all(" info " in line for line in daemon.log().splitlines())
    assert list(daemon.state.glob("snapshots/*/manifest.json"))


class SlowSite:
    """A server that answers only once `release` is set."""

    def __init__(self, stack):
        self.stack, self.asked, self.release = stack, asyncio.Semaphore(0), asyncio.Event()

    def start(self, files=1024, **options):
        app = web.Application()
        app.router.add_get("/", self._answer)
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = listener.getsockname()
        with files_allowed(files):
            server = Server(app, **options)
        self.serving = asyncio.create_task(server.serve(listener))

    async def _answer(self, _):
        self.asked.release()
        await self.release.wait()
        return web.Response()

    async def connect(self, sent=b""):
        reader, writer = await asyncio.open_connection(*self.address)
        self.stack.callback(writer.close)
        writer.write(sent)
        if sent == REQUEST:
            await self.asked.acquire()
        return reader


@pytest.fixture
async def site():
    with contextlib.ExitStack() as stack:
        site = SlowSite(stack)
        yield site
    site.release.set()
    site.serving.cancel()
    await asyncio.wait([site.serving])


@pytest.mark.parametrize("sent", [b"", REQUEST[:20]])
async def test_an_idle_connection_is_closed_in_time(site, sent):
    site.start(idle_seconds=0.2)
    with contextlib.suppress(ConnectionResetError):  # if it was closed before the bytes were read
        assert await (await site.connect(sent)).read() == b""


async def test_idle_connections_give_way_before_one_that_is_being_answered(site):
    site.start(files=16)  # room for four connections
    scrape = await site.connect(REQUEST)
    idle = [await site.connect() for _ in range(10)]
    assert [await each.read() for each in idle[:7]] == [b""] * 7
    site.release.set()
    assert b"200 OK" in await scrape.readline()


async def test_answers_that_never_end_cannot_lock_a_new_client_out(site):
    site.start(files=16)  # room for four connections
    oldest, *others = [await site.connect(REQUEST) for _ in range(5)]
    assert await oldest.read() == b""
    site.release.set()
    assert [await each.readline() for each in others] == [b"HTTP/1.1 200 OK\r\n"] * 4
