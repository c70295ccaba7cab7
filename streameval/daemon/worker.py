"""The engine's thread: when to read the journal, refresh the figures, answer the page and take a snapshot."""

import gc
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.daemon import memory
from streameval.daemon.histogram import Histogram
from streameval.daemon.problems import Problems
from streameval.daemon.quarantine import FAULTS
from streameval.daemon.rates import Rates
from streameval.daemon.scorer import Scorer
from streameval.engine.desk import Desk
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
_LOOK_SECONDS = 0.5  # for orders in the inbox, and held prices that are due
_RETRY_SECONDS = 5  # after the state folder could not be written


@dataclass(frozen=True)
class View:
    """All that one scrape shows of the desk, from one moment."""

    results: Results
    text: list[bytes]  # the results, for Prometheus
    refusals: RefusalLog
    filtered: int
    messages: int  # reflected in the results, since the first start on the folder
    reflected: int  # those among them that came since this start
    stale: int  # symbols that wait for a rebuild
    shelved: int
    latency: Histogram
    refresh: Histogram

    def backlog(self, received: int) -> int:
        return max(received - self.reflected, 0)


@dataclass(frozen=True)
class Condition:
    """How the daemon itself is doing."""

    problems: dict[str, str]  # a sentence for each kind
    history_bytes: int
    memory_limit: int


class Worker:
    """`run` is the thread. The other public methods are for any thread."""

    view: View  # both from the time of `on_loaded`
    condition: Condition

    def __init__(
        self,
        settings: Settings,
        folder: StateFolder,
        first_segment: int,
        received: Callable[[], int],
        resident: Callable[[], int] = memory.resident,
    ) -> None:
        self._settings = settings
        self._folder = folder
        self._first_segment = first_segment
        self._received = received
        self._load = partial(Scorer, folder, settings, resident=resident)
        self._renderer = Renderer(settings.figures)
        self._problems = Problems()
        self.rates = Rates()
        self._wake = threading.Event()
        self._news = False
        self._stop_by = math.inf
        self._questions: deque[tuple[Callable[[Desk], Any], Future[Any]]] = deque()
        self._loaded = False
        self._recovering = False  # from a fault, by reading the journal again
        self._earlier = 0  # how many of the scorer's messages came before this start
        self._unshown: list[NDArray[np.int64]] = []  # the arrivals of messages that the view lacks
        self._shown = (-1, -1)  # the scorer's revision and `_earlier`, as of the view
        self._latency = self._refresh = Histogram()
        self._show_by = self._rebuild_by = self._write_from = 0.0
        self._snapshot_bytes = 0
        self._saved_at = self._timed_at = time.monotonic()

    def poke(self) -> None:
        """The journal has grown."""
        if not self._news:
            self._news = True
            self._wake.set()

    def submit(self, function: Callable[[Desk], T]) -> Future[T]:
        future: Future[T] = Future()
        self._questions.append((function, future))
        self._wake.set()
        return future

    def stop(self) -> None:
        self._stop_by = time.monotonic() + _DRAIN_SECONDS
        self._wake.set()

    def run(self, on_loaded: Callable[[], object]) -> None:
        self._on_loaded = on_loaded
        self._scorer = self._load()
        self._earlier = self._scorer.messages
        while True:
            try:
                return self._work()
            except FAULTS as fault:
                # If reading the journal again has not put the fault down to a chunk, it never will.
                unexplained = self._recovering and not self._scorer.quarantine.has_suspect
                if unexplained or isinstance(fault, OSError | MemoryError):
                    raise
                if not self._recovering:
                    log.exception(
                        "a fault in streameval; reading the journal again to find the message behind it"
                    )
            finally:
                self._scorer.close()
            self._recover()

    def _recover(self) -> None:
        del self._scorer  # its desk may be half changed, and there may not be memory for two
        gc.collect()
        self._scorer, self._recovering, self._shown = self._load(after_fault=True), True, (-1, -1)
        try:
            self._scorer.check_health()
        except FAULTS:
            self._scorer.quarantine.acquit()
            raise

    def _work(self) -> None:
        while True:
            began, stopping, self._news = time.monotonic(), self._stop_by < math.inf, False
            drained = self._turn()
            now = time.monotonic()
            if stopping and (drained or now > self._stop_by):
                if self._loaded and not self._recovering:
                    self._write(self._save)
                return
            if (
                not drained
                or self._scorer.can_rebuild
                or (self._scorer.orders.busy and now > self._write_from)
            ):
                self._pause(earliest=now, latest=now)
                continue
            # Resting lets a batch gather, where a steady trickle would keep a core busy with single messages.
            # Each market adds about half a turn's fixed cost, so with many the turns are further apart.
            markets = sum(engine.usage.symbols > 0 for engine in self._scorer.desk.engines.values())
            shortest = _SHORTEST_TURN_SECONDS * max(markets + 1, 2) / 2
            rested = max(began + shortest, now + min((now - began) / 4, _LONGEST_REST_SECONDS))
            self._pause(earliest=rested, latest=min(self._snapshot_time(), now + _LOOK_SECONDS))

    def _turn(self) -> bool:
        """Take one chunk of the journal, and do what is due. True if there is no more to read."""
        scorer = self._scorer
        drained = self._read()
        if scorer.can_rebuild and (drained or time.monotonic() > self._rebuild_by):
            began = time.monotonic()
            scorer.rebuild_some()
            # Behind a backlog more late records are on their way, so rebuilds gather and get a fifth of the time.
            self._rebuild_by = began + max(5 * (time.monotonic() - began), _STALEST_SECONDS)
        if self._snapshot_due():
            self._write(self._save)
        self._show_if_due(drained)
        # After the view, so that a command hears that it is done only once a scrape shows it.
        if time.monotonic() > self._write_from:
            self._write(partial(scorer.attend, drained))
        if self._loaded:
            self._assess(self.view.results)
        self._recovering &= scorer.replaying
        return drained

    def _read(self) -> bool:
        scorer, received = self._scorer, self._received()
        before, self._timed_at = self._timed_at, time.monotonic()
        scorer.desk.pass_time(round((self._timed_at - before) * SECOND))
        chunk = scorer.advance()
        if scorer.position.segment < self._first_segment:
            self._earlier = scorer.messages
        elif chunk.messages and not self._recovering:
            self._unshown.append(np.array([message.arrival for message in chunk.messages]))
        if chunk.drained:
            # Messages in a damaged stretch of the journal were received, and will never be read.
            self._earlier = min(self._earlier, scorer.messages - received)
        return chunk.drained

    def _show_if_due(self, drained: bool) -> None:
        scorer = self._scorer
        if self._shown == (scorer.revision, self._earlier) or (self._recovering and not drained):
            return
        if not self._loaded:
            due = drained or scorer.position.segment >= self._first_segment
        else:
            caught_up = drained and (not scorer.can_rebuild or not self.view.stale)
            due = caught_up or time.monotonic() > self._show_by
        if due:
            self._show()

    def _show(self) -> None:
        scorer, began = self._scorer, time.monotonic()
        results = scorer.desk.results()
        text = self._renderer.render(results)
        now = time.monotonic()
        self._refresh = self._refresh.add(np.array([now - began]))
        if self._unshown:
            self._latency = self._latency.add(
                (scorer.clock.latest() - np.concatenate(self._unshown)) / SECOND
            )
            self._unshown = []
        self.rates.note(now, scorer.messages, sum(results.account.accepted.values()))
        self._assess(results)
        self.view = View(
            results,
            text,
            scorer.refusals.copy(),
            scorer.filtered,
            scorer.messages,
            scorer.messages - self._earlier,
            len(scorer.desk.absences.stale),
            len(scorer.desk.absences.shelved),
            self._latency,
            self._refresh,
        )
        self._shown = scorer.revision, self._earlier
        # Behind a backlog, the figures get no more than a fifth of the time.
        self._show_by = now + max(_STALEST_SECONDS, 4 * (now - began))
        if not self._loaded:
            self._loaded, self._saved_at = True, now
            self._on_loaded()

    def _assess(self, results: Results) -> None:
        scorer = self._scorer
        size = scorer.archive.history.size if scorer.archive else 0
        self.condition = Condition(self._problems.find(scorer, results), size, scorer.budget.limit)

    def _snapshot_time(self) -> float:
        # With nothing new to store, a snapshot only keeps the running time, and retires and expires what is due.
        settings = self._settings
        interval = max(min(settings.retire_after, settings.keep or settings.retire_after) // 20, SECOND)
        if self._scorer.unsaved:
            interval = min(interval, settings.snapshot_every)
        return self._write_from if self._problems.unwritable else self._saved_at + interval / SECOND

    def _snapshot_due(self) -> bool:
        scorer, now = self._scorer, time.monotonic()
        if now < self._write_from:
            return False
        enough = max(SNAPSHOT_AFTER_BYTES, self._snapshot_bytes)
        if not self._loaded or self._recovering:
            return scorer.unsaved_bytes > 4 * enough
        if scorer.journal_was_removed:
            log.error(
                "part of the journal in %s has been deleted; writing a snapshot now", self._folder.journal
            )
            return True
        return scorer.unsaved_bytes > enough or now >= self._snapshot_time()

    def _save(self) -> None:
        began = time.monotonic()
        self._snapshot_bytes = self._scorer.save()
        self._saved_at, self._problems.unwritable = time.monotonic(), ""
        log.debug("wrote a snapshot of %d bytes in %.2f s", self._snapshot_bytes, self._saved_at - began)
        if self._stop_by == math.inf:
            self._scorer.tidy()

    def _write(self, work: Callable[[], None]) -> None:
        try:
            work()
        except OSError as error:
            self._problems.unwritable = (
                f"cannot write a snapshot in {self._folder.snapshots} ({error.strerror or error})"
            )
            self._write_from = time.monotonic() + _RETRY_SECONDS
            if not self._loaded or self._stop_by < math.inf:  # nobody is left to find it
                log.error("%s", self._problems.unwritable)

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

    def _answer(self, function: Callable[[Desk], Any], future: Future[Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(self._scorer.desk))
            except FAULTS as fault:
                future.set_exception(fault if isinstance(fault, Exception) else RuntimeError(fault))
