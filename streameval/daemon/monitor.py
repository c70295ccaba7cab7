"""What the HTTP side may see of the running daemon."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from streameval.daemon.supervisor import Supervisor
from streameval.daemon.worker import Worker
from streameval.engine.desk import Desk
from streameval.engine.results import Results
from streameval.model.refusals import RefusalLog
from streameval.mqtt import broker
from streameval.settings import Settings

T = TypeVar("T")


@dataclass(frozen=True)
class Intake:
    """How messages are coming in."""

    broker: str  # with no secret in it
    connected: bool  # and subscribed
    problem: str  # why messages are not being taken, or ""
    topics: tuple[str, ...]  # the MQTT filters
    message_rate: float  # a second, over the last minute
    record_rate: float  # accepted prices and forecasts, likewise
    backlog: int  # messages received that the figures do not reflect yet


class Monitor:
    """Safe to use on the event loop, from the time that the state folder has been loaded."""

    def __init__(self, settings: Settings, supervisor: Supervisor, worker: Worker) -> None:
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

    @property
    def problems(self) -> list[str]:
        return list(self._worker.condition.problems.values())

    def intake(self) -> Intake:
        status = self._supervisor.status
        message_rate, record_rate = self._worker.rates.at(time.monotonic())
        return Intake(
            broker=broker.describe(self.settings),
            connected=status.subscribed,
            problem=status.problem,
            topics=tuple(topic for topic, _ in self._supervisor.subscriptions),
            message_rate=message_rate,
            record_rate=record_rate,
            backlog=self._worker.view.backlog(self._supervisor.received()),
        )

    async def ask(self, function: Callable[[Desk], T]) -> T:
        """Run `function(desk)` on the engine's thread, between batches. The feed waits meanwhile."""
        return await asyncio.wrap_future(self._worker.submit(function))
