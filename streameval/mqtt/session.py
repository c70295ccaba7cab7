"""Staying subscribed: reconnection, subscriptions, and a clear word on each way that they fail."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import aiomqtt
from msgspec.structs import replace

from streameval.model.errors import UserError
from streameval.mqtt import broker
from streameval.mqtt.events import Note, Status
from streameval.settings import Settings

DROPPED_TOPIC = "$SYS/broker/publish/messages/dropped"

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 5
_STEADY_SECONDS = 30  # a connection that lasts this long was a good one
_SUBSCRIBE_SECONDS = 120  # the answer comes behind the whole backlog
_SUSPICIOUS_CUTS = 3
_TAKEN_OVER = 142


@dataclass(frozen=True)
class Plan:
    client_id: str
    subscriptions: list[tuple[str, int]]
    stale: list[str]  # filters that earlier settings left in the broker's session


class Session:
    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        inbox: type[asyncio.Queue[aiomqtt.Message]],
        send: Callable[[Status | Note], None],
    ) -> None:
        self._settings = settings
        self._plan = plan
        self._inbox = inbox
        self._send = send
        self._status = Status()
        self._stale = plan.stale
        self._ask_for_dropped = True
        send(self._status)

    async def keep_up(self) -> None:
        """Returns only if the MQTT library has failed in a way that needs a new process."""
        pause, cuts = _FIRST_RETRY_SECONDS, 0
        while True:
            try:
                async with broker.connect(
                    self._settings, session=self._plan.client_id, queue_type=self._inbox
                ) as client:
                    began = time.monotonic()
                    cause = await self._until_lost(client)
            except UserError as error:
                problem, cuts = f"{error}; trying again", 0
            else:
                if time.monotonic() - began > _STEADY_SECONDS:
                    pause, cuts = _FIRST_RETRY_SECONDS, 0
                cuts += 1
                problem = self._explain_loss(client, cause, cuts)
                if cause and not isinstance(cause, aiomqtt.MqttError):
                    # The library leaves such a socket open, and reads the same packet again without end.
                    self._update(subscribed=False, problem=problem)
                    return
            self._update(subscribed=False, problem=problem)
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def note_dropped(self, payload: bytes) -> None:
        if not (payload.isdigit() and len(payload) < 19):
            return
        before, now = self._status.dropped, int(payload)
        if before is not None and now > before:
            self._warn(
                f"the broker has dropped {now - before:,} more messages for its clients, perhaps ours;"
                " in Mosquitto, raise max_queued_messages"
            )
        self._update(dropped=now)

    async def _until_lost(self, client: broker.Client) -> BaseException | None:
        # The inbox stays empty, so waiting for a message is how aiomqtt tells of a disconnection.
        lost = asyncio.ensure_future(anext(client.messages))
        subscribing = asyncio.create_task(self._subscribe(client))
        try:
            await asyncio.wait([lost, subscribing], return_when=asyncio.FIRST_EXCEPTION)
            error = (lost if lost.done() else subscribing).exception()
            return error and (error.__cause__ or error)
        finally:
            for task in (lost, subscribing):
                if not task.cancel():
                    task.exception()  # or asyncio would log that nobody had looked

    async def _subscribe(self, client: broker.Client) -> None:
        # aiomqtt does not tell whether the broker still has the session, so every connection subscribes.
        wanted, pause = self._plan.subscriptions, _FIRST_RETRY_SECONDS
        while wanted := await self._refused(client, wanted):
            topics = " and ".join(topic for topic, _ in wanted)
            self._update(
                problem=f"{client.address} refused the subscription to {topics};"
                " check what its access rules allow this user; trying again"
            )
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
        if self._stale:
            await client.unsubscribe(self._stale, timeout=_SUBSCRIBE_SECONDS)
            self._stale = []
        topics = " and ".join(topic for topic, _ in self._plan.subscriptions)
        where = f"{client.address} (MQTT {client.protocol}, client id {self._plan.client_id})"
        self._send(Note(logging.INFO, f"subscribed to {topics} at {where}"))
        self._update(subscribed=True, problem="")
        if self._ask_for_dropped:
            # Some brokers hang up on a client that asks for what it may not have. They are asked only once.
            self._ask_for_dropped = False
            await client.subscribe(DROPPED_TOPIC, timeout=_SUBSCRIBE_SECONDS)
            self._ask_for_dropped = True

    async def _refused(self, client: broker.Client, wanted: list[tuple[str, int]]) -> list[tuple[str, int]]:
        refused = []
        answers: Sequence[Any] = await client.subscribe(wanted, timeout=_SUBSCRIBE_SECONDS)
        for (topic, qos), answer in zip(wanted, answers, strict=True):
            if answer.is_failure:
                refused.append((topic, qos))
            elif answer.value < qos:
                self._warn(f"{client.address} grants only QoS 0 on {topic}, so it keeps no backlog")
        return refused

    def _explain_loss(self, client: broker.Client, cause: BaseException | None, cuts: int) -> str:
        # Only some brokers say that a session was taken over. The rest just hang up, again and again.
        certain = getattr(cause, "rc", None) == _TAKEN_OVER
        if certain or cuts >= _SUSPICIOUS_CUTS:
            return (
                f"{client.address} keeps disconnecting us: another client {'is' if certain else 'is probably'}"
                f" using the client id {self._plan.client_id}, and taking our messages; stop it, or give each"
                " daemon its own --client-id"
            )
        # A connection that simply ends comes with the code for "unspecified error".
        detail = f" ({cause})" if cause and getattr(cause, "rc", None) != 0x80 else ""
        return f"lost the connection to {client.address}{detail}; reconnecting"

    def _update(self, **changes: Any) -> None:
        self._status = replace(self._status, **changes)
        self._send(self._status)

    def _warn(self, text: str) -> None:
        self._send(Note(logging.WARNING, text))
