"""What the HTTP side may see of the running daemon."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from streameval.daemon import broker
from streameval.engine.refusals import RefusalLog
from streameval.engine.results import Results
from streameval.settings import Settings

if TYPE_CHECKING:
    from streameval.daemon.supervisor import Supervisor
    from streameval.daemon.worker import Worker
    from streameval.engine.core import Engine

T = TypeVar("T")

_RATE_SECONDS = 60


@dataclass(frozen=True)
class Feed:
    broker: str  # with no secret in it
    connected: bool  # and subscribed
    problem: str  # why messages are not being taken, or ""
    topics: tuple[str, ...]  # the MQTT filters
    message_rate: float  # a second, over the last minute
    record_rate: float  # accepted prices and forecasts, likewise
    backlog: int  # messages received that the figures do not reflect yet


class Rates:
    """How fast totals have grown of late."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int, int]] = deque(maxlen=_RATE_SECONDS + 2)

    def note(self, now: float, messages: int, records: int) -> None:
        if len(self._samples) > 1 and int(now) == int(self._samples[-1][0]):
            self._samples[-1] = now, messages, records
        else:
            self._samples.append((now, messages, records))

    def at(self, now: float) -> tuple[float, float]:
        """Messages and records a second."""
        samples = self._samples.copy()
        since = max(now - _RATE_SECONDS, samples[0][0])
        _, messages, records = max(sample for sample in samples if sample[0] <= since)
        seconds = max(now - since, 1)
        return (samples[-1][1] - messages) / seconds, (samples[-1][2] - records) / seconds


class Monitor:
    """Safe to use on the event loop, from the time that the state folder has been loaded."""

    def __init__(self, settings: Settings, supervisor: "Supervisor", worker: "Worker") -> None:
        self.settings = settings
        self._supervisor = supervisor
        self._worker = worker

    @property
    def results(self) -> Results:
        """The last finished results. A refresh replaces the object, so it can key a cache."""
        return self._worker.view.results

    @property
    def refusals(self) -> RefusalLog:
        return self._worker.view.refusals

    def feed(self) -> Feed:
        status = self._supervisor.status
        message_rate, record_rate = self._worker.rates.at(time.monotonic())
        return Feed(
            broker=broker.describe(self.settings),
            connected=status.subscribed,
            problem=status.problem,
            topics=tuple(topic for topic, _ in self._supervisor.subscriptions),
            message_rate=message_rate,
            record_rate=record_rate,
            backlog=self._worker.view.backlog(self._supervisor.received()),
        )

    async def ask(self, function: "Callable[[Engine], T]") -> T:
        """Run `function(engine)` on the engine's thread, between batches. The feed waits meanwhile."""
        return await asyncio.wrap_future(self._worker.submit(function))
