"""The engine's thread: when to read the journal, refresh the figures, answer the page and take a snapshot."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.daemon.histogram import Histogram
from streameval.daemon.rates import Rates
from streameval.daemon.scorer import FAULTS, Scorer, wall_clock
from streameval.engine.core import Engine
from streameval.engine.results import Results
from streameval.model.durations import SECOND
from streameval.model.refusals import RefusalLog
from streameval.outputs.prometheus import Renderer
from streameval.settings import Settings
from streameval.store.folder import StateFolder

log = logging.getLogger(__name__)

T = TypeVar("T")

# So much journal, or as much as the last snapshot's size if that is more, calls for a snapshot.
SNAPSHOT_AFTER_BYTES = 64 * 2**20
_SHORTEST_TURN_SECONDS, _LONGEST_REST_SECONDS = 0.06, 0.1
_STALEST_SECONDS = 1  # behind a backlog
_DRAIN_SECONDS = 10  # at a stop; what is left stays in the journal


@dataclass(frozen=True)
class View:
    """All that one scrape shows of the engine, from one moment."""

    results: Results
    text: list[bytes]  # the results, for Prometheus
    refusals: RefusalLog
    filtered: int
    messages: int  # reflected in the results, since the first start on the folder
    reflected: int  # those among them that came since this start
    latency: Histogram
    refresh: Histogram

    def backlog(self, received: int) -> int:
        return max(received - self.reflected, 0)


class Worker:
    """`run` is the thread. The other public methods are for any thread."""

    view: View  # from the time of `on_loaded`

    def __init__(
        self, settings: Settings, folder: StateFolder, first_segment: int, received: Callable[[], int]
    ) -> None:
        self._settings = settings
        self._folder = folder
        self._first_segment = first_segment
        self._received = received
        self._renderer = Renderer(settings.figures)
        self.rates = Rates()
        self._wake = threading.Event()
        self._news = False
        self._stop_by = math.inf
        self._questions: deque[tuple[Callable[[Engine], Any], Future[Any]]] = deque()
        self._loaded = False
        self._earlier = 0  # how many of the scorer's messages came before this start
        self._unshown: list[NDArray[np.int64]] = []  # the arrivals of messages that the view lacks
        self._latency = self._refresh = Histogram()
        self._show_by = 0.0
        self._snapshot_bytes = 0
        self._saved_at = self._timed_at = time.monotonic()

    def poke(self) -> None:
        """The journal has grown."""
        if not self._news:
            self._news = True
            self._wake.set()

    def submit(self, function: Callable[[Engine], T]) -> Future[T]:
        future: Future[T] = Future()
        self._questions.append((function, future))
        self._wake.set()
        return future

    def stop(self) -> None:
        self._stop_by = time.monotonic() + _DRAIN_SECONDS
        self._wake.set()

    def run(self, on_loaded: Callable[[], object]) -> None:
        self._on_loaded = on_loaded
        self._scorer = Scorer(self._folder, self._settings)
        self._earlier = self._scorer.messages
        while True:
            try:
                return self._work()
            except FAULTS as fault:
                if self._scorer.careful or isinstance(fault, OSError | MemoryError):
                    raise
                log.exception(
                    "a fault in streameval; reading the journal again to find the message behind it"
                )
            del self._scorer  # its engine may be half changed, and there may not be memory for two
            self._scorer = Scorer(self._folder, self._settings, careful=True)

    def _work(self) -> None:
        while True:
            began, stopping, self._news = time.monotonic(), self._stop_by < math.inf, False
            drained = self._turn()
            now = time.monotonic()
            if stopping and (drained or now > self._stop_by):
                if not self._replaying:
                    self._save()
                return
            if not drained:
                self._pause(earliest=now, latest=now)
                continue
            # Resting lets a batch gather, where a steady trickle would keep a core busy with single messages.
            rested = max(began + _SHORTEST_TURN_SECONDS, now + min((now - began) / 4, _LONGEST_REST_SECONDS))
            self._pause(earliest=rested, latest=self._next_duty())

    def _turn(self) -> bool:
        """Take one chunk of the journal, and do what is due. True if there is no more to read."""
        scorer, received = self._scorer, self._received()
        self._pass_time()
        chunk = scorer.advance()
        released = scorer.release_held()
        current = scorer.position.segment >= self._first_segment
        if not current:
            self._earlier = scorer.messages
        elif chunk.messages and not scorer.careful:
            self._unshown.append(np.array([message.arrival for message in chunk.messages]))
        if chunk.drained:
            # Messages in a damaged stretch of the journal were received, and will never be read.
            self._earlier = min(self._earlier, scorer.messages - received)
        drained = chunk.drained
        del chunk

        if scorer.careful and drained:
            self._save()  # so that no restart meets the message again
            self._show()
            scorer.careful = False
        elif not self._loaded:
            if drained or current:
                self._show()
        elif drained:
            if released or scorer.messages - self._earlier != self.view.reflected:
                self._show()
        elif time.monotonic() > self._show_by and not scorer.careful:
            self._show()
        if self._snapshot_due():
            self._save()
            if self._loaded:
                self._show()  # something may have retired
        return drained

    def _pass_time(self) -> None:
        before, self._timed_at = self._timed_at, time.monotonic()
        self._scorer.engine.pass_time(round((self._timed_at - before) * SECOND))

    def _show(self) -> None:
        scorer, began = self._scorer, time.monotonic()
        results = scorer.engine.results()
        text = self._renderer.render(results)
        now = time.monotonic()
        self._refresh = self._refresh.add(np.array([now - began]))
        if self._unshown:
            self._latency = self._latency.add((wall_clock() - np.concatenate(self._unshown)) / SECOND)
            self._unshown = []
        self.rates.note(now, scorer.messages, sum(results.account.accepted.values()))
        self.view = View(
            results,
            text,
            scorer.refusals.copy(),
            scorer.filtered,
            scorer.messages,
            scorer.messages - self._earlier,
            self._latency,
            self._refresh,
        )
        # Behind a backlog, the figures get no more than a fifth of the time.
        self._show_by = now + max(_STALEST_SECONDS, 4 * (now - began))
        if not self._loaded:
            self._loaded, self._saved_at = True, now
            self._on_loaded()

    @property
    def _replaying(self) -> bool:
        """Reading what has been read before. A snapshot would move the reach, and refuse what was accepted."""
        return not self._loaded or self._scorer.careful

    def _snapshot_time(self) -> float:
        # With nothing new to store, a snapshot only keeps the running time and retires what is due.
        interval = max(self._settings.retire_after // 20, SECOND)
        if self._scorer.changed:
            interval = min(interval, self._settings.snapshot_every)
        return self._saved_at + interval / SECOND

    def _snapshot_due(self) -> bool:
        enough = max(SNAPSHOT_AFTER_BYTES, self._snapshot_bytes)
        if self._replaying:
            return self._scorer.unsaved_bytes > 4 * enough
        return self._scorer.unsaved_bytes > enough or time.monotonic() >= self._snapshot_time()

    def _save(self) -> None:
        began = time.monotonic()
        try:
            self._snapshot_bytes = self._scorer.save()
            log.debug(
                "wrote a snapshot of %d bytes in %.2f s", self._snapshot_bytes, time.monotonic() - began
            )
        except OSError as error:
            cause = error.strerror or error
            log.error(
                "cannot write a snapshot in %s (%s); the journal is kept", self._folder.snapshots, cause
            )
        self._saved_at = time.monotonic()

    def _next_duty(self) -> float:
        release = self._scorer.engine.next_release
        if release is None:
            return self._snapshot_time()
        # The wall clock can jump, so it is looked at again each minute.
        return min(self._snapshot_time(), time.monotonic() + min((release - wall_clock()) / SECOND, 60))

    def _pause(self, earliest: float, latest: float) -> None:
        """Answer questions until `latest`, or only until `earliest` if there is news."""
        while True:
            self._wake.clear()
            for _ in range(len(self._questions)):
                self._answer(*self._questions.popleft())
            left = (earliest if self._news else max(earliest, latest)) - time.monotonic()
            if left <= 0 or self._stop_by < math.inf:
                return
            self._wake.wait(min(left, threading.TIMEOUT_MAX))

    def _answer(self, function: Callable[[Engine], Any], future: Future[Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(self._scorer.engine))
            except FAULTS as fault:
                future.set_exception(fault if isinstance(fault, Exception) else RuntimeError(fault))
