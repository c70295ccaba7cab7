"""Starting and stopping the daemon."""

import asyncio
import ipaddress
import logging
import signal
import socket
from collections.abc import Callable

from streameval.daemon import logs, memory
from streameval.daemon.supervisor import ReceiverDiedError, Supervisor
from streameval.model.addresses import listen_address, url
from streameval.model.errors import UserError
from streameval.mqtt import broker
from streameval.settings import Settings
from streameval.store.folder import StateFolder

log = logging.getLogger(__name__)


def run_daemon(settings: Settings) -> int:
    """Serve until SIGTERM or Ctrl-C, and give the exit status."""
    logs.configure(settings)
    memory.return_freed_memory()

    async def until_signal() -> None:
        await serve(settings, stop_on_signals())

    try:
        asyncio.run(until_signal())
    except UserError:
        raise
    except Exception as error:
        log.error("stopped: %s", error, exc_info=not isinstance(error, ReceiverDiedError | OSError))
        return 1
    return 0


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def serve(
    settings: Settings, stop: asyncio.Event, started: Callable[[str], None] | None = None
) -> None:
    """Serve until `stop` is set. `started` gets the page's URL once the daemon is loaded and subscribed."""
    broker.check(settings)
    settings.own_shard()  # a bad pair should stop the start before a folder is made for it
    with StateFolder.hold(settings.state) as folder, _bind(settings.listen) as listener:
        async with Supervisor(settings, folder) as supervisor:
            await _score_and_serve(settings, folder, supervisor, listener, stop, started)
    log.info("stopped")


def _bind(address: str) -> socket.socket:
    host, port = listen_address(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        raise UserError(f"--listen {address}: {str(error.strerror).partition(' (while')[0]}") from None


async def _score_and_serve(
    settings: Settings,
    folder: StateFolder,
    supervisor: Supervisor,
    listener: socket.socket,
    stop: asyncio.Event,
    started: Callable[[str], None] | None,
) -> None:
    # Late, so that the receiver connects and takes messages while Polars and aiohttp load.
    from streameval.daemon.metrics import Health
    from streameval.daemon.monitor import Monitor
    from streameval.daemon.worker import Worker
    from streameval.web.http import application
    from streameval.web.server import Server

    loop, loaded = asyncio.get_running_loop(), asyncio.Event()
    worker = Worker(
        settings,
        folder,
        supervisor.first_segment,
        supervisor.received,
        lambda: memory.resident(supervisor.pid),
    )
    monitor = Monitor(settings, supervisor, worker)
    host, port = listener.getsockname()[:2]
    health = Health(settings, folder, supervisor)
    check_host = ipaddress.ip_address(host).is_loopback or bool(settings.allowed_hosts)
    app = application(monitor, worker, health, loaded, check_host=check_host)
    page = url("http", host, port)
    log.info("serving the page, /metrics and /api/scores at %s with the state in %s", page, folder.path)

    async def announce_and_wait() -> None:
        await loaded.wait()
        await supervisor.subscribed_once.wait()
        if started:
            started(page)
        await stop.wait()

    scoring = asyncio.create_task(
        asyncio.to_thread(worker.run, lambda: loop.call_soon_threadsafe(loaded.set))
    )
    waits = [
        asyncio.create_task(each)
        for each in (
            Server(app).serve(listener),
            supervisor.watch(worker.poke),
            announce_and_wait(),
            stop.wait(),
        )
    ]
    try:
        done, _ = await asyncio.wait([scoring, *waits], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in waits:
            task.cancel()
        await asyncio.wait(waits)
        await supervisor.stop()
        worker.stop()
        await scoring
    for task in done:
        task.result()
