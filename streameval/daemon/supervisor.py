"""Runs the receiver, and passes on what it says."""

import asyncio
import contextlib
import logging
import os
import pickle
import sys
import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from streameval.daemon import link
from streameval.daemon.logs import Throttle
from streameval.mqtt.events import Note, Status
from streameval.mqtt.session import Plan
from streameval.settings import Settings
from streameval.store import snapshots
from streameval.store.folder import StateFolder

log = logging.getLogger(__name__)

_STOP_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 30


class ReceiverDiedError(Exception):
    pass


class Supervisor:
    """An async context manager: the receiver runs from entry to exit, while `watch` is awaited."""

    def __init__(self, settings: Settings, folder: StateFolder) -> None:
        self._settings = settings
        self._folder = folder
        shard, plain = settings.own_shard(), settings.subscriptions()
        self.subscriptions = shard.subscriptions(plain) if shard else plain
        self._filters = tuple(topic for topic, _ in self.subscriptions)
        self._identity = folder.claim(shard)
        self._remember_filters(tuple(dict.fromkeys(self._identity.filters + self._filters)))
        self.first_segment = snapshots.next_segment(folder)
        self.status = Status(problem="connecting")
        self.subscribed_once = asyncio.Event()
        self.reconnects = 0
        self._repeats = Throttle(60)

    async def __aenter__(self) -> "Supervisor":
        self._counter_descriptor = link.new_counter()
        self._counter = link.map_counter(self._counter_descriptor)
        await self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()
        os.close(self._counter_descriptor)

    @property
    def pid(self) -> int:
        return self._process.pid

    def received(self) -> int:
        """How many messages have been put in the journal since this daemon started. Any thread may ask."""
        return self._counter[0]

    async def watch(self, on_news: Callable[[], None]) -> None:
        """Never returns. A receiver that gave up is started again once there is room."""
        pause = 1
        while True:
            began = time.monotonic()
            await self._listen(on_news)
            if (status := await self._process.wait()) != link.RESTART:
                how = f"by signal {-status}" if status < 0 else f"with status {status}"
                raise ReceiverDiedError(f"the process that receives messages ended {how}")
            on_news()
            if time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
                pause = 1
            await asyncio.sleep(pause)
            while self._folder.free_bytes() < (self.status.room_needed or 0):
                self._report(self.status.problem)
                await asyncio.sleep(1)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            await self._start()

    async def stop(self) -> None:
        """Once this returns, the journal grows no more."""
        assert self._process.stdin
        self.status = replace(self.status, subscribed=False, problem="stopping")
        self._process.stdin.close()
        try:
            await asyncio.wait_for(self._process.communicate(), _STOP_SECONDS)
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()

    async def _start(self) -> None:
        plan = Plan(
            self._settings.client_id or self._identity.client_id,
            self.subscriptions,
            stale=[topic for topic in self._identity.filters if topic not in self._filters],
        )
        job = link.Job(self._settings, plan, snapshots.next_segment(self._folder), self._counter_descriptor)
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "streameval.daemon.receiver"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            pass_fds=(self._folder.lock, self._counter_descriptor),
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join(sys.path)},  # the very code that this process runs
            start_new_session=True,  # out of reach of Ctrl-C
        )
        assert self._process.stdin
        self._process.stdin.write(pickle.dumps(job))

    async def _listen(self, on_news: Callable[[], None]) -> None:
        assert self._process.stdout
        decode = msgspec.json.Decoder(Status | Note).decode
        async for line in self._process.stdout:
            if line == b"\n":
                on_news()
            elif not line.endswith(b"\n"):
                return
            elif isinstance(event := decode(line), Note):
                log.log(event.level, "%s", event.text)
            else:
                self._take(event)

    def _take(self, status: Status) -> None:
        before, self.status = self.status, status
        if status.subscribed and not before.subscribed:
            self.reconnects += self.subscribed_once.is_set()
            self.subscribed_once.set()
            self._remember_filters(self._filters)
        if status.problem:
            self._report(status.problem)
        elif not status.subscribed:
            self.status = replace(status, problem="connecting")

    def _report(self, problem: str) -> None:
        if self._repeats.allows(problem):
            log.log(logging.ERROR if self.status.room_needed else logging.WARNING, "%s", problem)

    def _remember_filters(self, filters: tuple[str, ...]) -> None:
        self._identity = replace(self._identity, filters=filters)
        try:
            self._folder.remember(self._identity)
        except OSError as error:
            log.warning("cannot note the subscriptions in %s (%s)", self._folder.path, error.strerror)
