"""The process that takes messages from the broker and appends them to the journal.

It never loads Polars or NumPy, and does nothing else, since a broker drops what a slow client leaves.
"""

import asyncio
import contextlib
import logging
import os
import pickle
import signal
import sys
from pathlib import Path
from typing import NoReturn

import aiomqtt
import msgspec

from streameval.daemon import link
from streameval.model.clock import Clock
from streameval.model.mqtt_message import Message
from streameval.model.text import size_in_words
from streameval.mqtt.bursts import BurstLoop
from streameval.mqtt.events import Note, Status
from streameval.mqtt.session import DROPPED_TOPIC, Session
from streameval.store import journal, recorded
from streameval.store.folder import StateFolder

_NEWS_SECONDS = 0.004  # messages that come this close together wake the engine once
_SYNC_SECONDS = 1
_GOODBYE_SECONDS = 1
_SPARE_BYTES = 2**16  # beyond the limit, so that a disk at the very edge does not flap


def _send(event: Status | Note | None) -> None:
    try:
        sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n" if event else b"\n")
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(0)


def _tell_of_removal(segment: Path) -> None:
    _send(Note(logging.ERROR, f"something deleted {segment} while it was in use; it has been put back"))


class Receiver:
    def __init__(self, job: link.Job, loop: BurstLoop) -> None:
        self._settings = job.settings
        self._folder = StateFolder(job.settings.state)
        self._shard = job.settings.own_shard()
        self._counter = link.map_counter(job.counter)
        self._loop = loop
        self._clock = Clock()
        self._unwritten: list[Message] = []
        self._news_due = False
        self._check_room()
        try:
            self._journal = journal.Writer(
                self._folder.journal, job.segment, recorded.record(job.settings), _tell_of_removal
            )
        except OSError as error:
            self._cannot_write(error)

        class Inbox(asyncio.Queue[aiomqtt.Message]):
            # aiomqtt calls this before it acknowledges the message. Nothing is ever queued.
            put_nowait = self._store

        self._session = Session(job.settings, job.plan, Inbox, _send)

    async def run(self) -> int:
        """Work until standard input closes, and give the exit status."""
        closed = asyncio.Event()
        self._loop.add_reader(sys.stdin.fileno(), closed.set)
        session = asyncio.create_task(self._session.keep_up())
        tasks = [session, asyncio.create_task(self._tend_disk()), asyncio.create_task(closed.wait())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        self._loop.remove_reader(sys.stdin.fileno())
        for task in done:
            task.result()
        session.cancel()
        await asyncio.wait([session], timeout=_GOODBYE_SECONDS)
        self._write()
        self._sync()
        return 0 if closed.is_set() else link.RESTART

    def _store(self, item: aiomqtt.Message) -> None:
        topic, payload = item.topic.value, item.payload
        if topic == DROPPED_TOPIC:
            self._session.note_dropped(payload)
            return
        if self._shard:
            topic = self._shard.plain(topic)
        message = Message(topic, payload, self._clock.latest(), item.retain)
        if len(payload) > self._settings.max_message_size:
            message.payload, message.size = b"", len(payload)
        self._unwritten.append(message)
        self._loop.delivered += 1
        if item.qos:  # at QoS 0 nothing is acknowledged, so those can wait and share one write
            self._write()
        if not self._news_due:
            self._news_due = True
            self._loop.call_later(_NEWS_SECONDS, self._tell_news)

    def _write(self) -> None:
        if not self._unwritten:
            return
        messages, self._unwritten = self._unwritten, []
        try:
            self._journal.append(*messages)
        except OSError as error:
            self._cannot_write(error, sum(len(message.payload) for message in messages))
        self._counter[0] += len(messages)

    def _tell_news(self) -> None:
        self._news_due = False
        self._write()
        _send(None)

    async def _tend_disk(self) -> None:
        while True:
            await asyncio.sleep(_SYNC_SECONDS)
            try:
                self._journal.restore_if_removed()
            except OSError as error:
                self._cannot_write(error)
            await asyncio.to_thread(self._sync)
            self._check_room()

    def _sync(self) -> None:
        try:
            self._journal.sync()
        except OSError as error:
            self._cannot_write(error)

    def _check_room(self) -> None:
        least = self._settings.min_free_disk
        if self._folder.free_bytes() < least:
            self._give_up(
                f"the disk of {self._folder.path} has under {size_in_words(least)} free (--min-free-disk)"
            )

    def _cannot_write(self, error: OSError, size: int = 0) -> NoReturn:
        self._give_up(f"cannot write the journal in {self._folder.journal} ({error.strerror})", size)

    def _give_up(self, cause: str, size: int = 0) -> NoReturn:
        """Die on the spot. Returning to aiomqtt would acknowledge the message, and raising makes it spin."""
        problem = f"{cause}; no messages are taken until there is room, and the broker keeps what it can"
        _send(Status(problem=problem, room_needed=self._settings.min_free_disk + size + _SPARE_BYTES))
        os._exit(link.RESTART)


async def _receive(job: link.Job, loop: BurstLoop) -> NoReturn:
    # A plain return would wait for any thread that is still trying to reach the broker.
    os._exit(await Receiver(job, loop).run())


if __name__ == "__main__":
    # A service manager signals both processes. The parent decides when this one stops.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(EOFError):
        event_loop = BurstLoop()
        event_loop.run_until_complete(_receive(pickle.load(sys.stdin.buffer), event_loop))
