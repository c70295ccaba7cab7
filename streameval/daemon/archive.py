"""Keeping the desk and the history in step: what one accepts the other stores, and what one lacks the other gives."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeVar

import polars as pl

from streameval.daemon.budget import Budget
from streameval.daemon.quarantine import FAULTS
from streameval.engine.desk import claims_in
from streameval.engine.live import LiveDesk
from streameval.engine.rebuild import Frames
from streameval.model.arrays import FOREVER, NEVER
from streameval.model.clock import Clock
from streameval.model.durations import DAY
from streameval.model.frames import among
from streameval.store import journal
from streameval.store.folder import StateFolder
from streameval.store.history.reading import DamagedFileError, Reading
from streameval.store.history.records import as_records, stamp
from streameval.store.history.upkeep import Policy
from streameval.store.history.writer import History
from streameval.store.snapshots import Manifest

log = logging.getLogger(__name__)

T = TypeVar("T")

_REBUILD_SECONDS = 0.3  # about as long as the feed waits for one group of symbols
_MOST_AT_ONCE = 2000


class _NoRoomError(Exception):
    pass


@dataclass(frozen=True)
class _Watched(Reading):
    """A reading that stops a rebuild which outgrows the memory."""

    fits: Callable[[], bool] = lambda: True

    def slices(self, since: Mapping[str, int]) -> Iterator[Frames]:
        return map(self._checked, super().slices(since))

    def _checked(self, frames: Frames) -> Frames:
        if not self.fits():
            raise _NoRoomError
        return frames


class Archive:
    def __init__(
        self, folder: StateFolder, desk: LiveDesk, policy: Policy, manifest: Manifest, clock: Clock
    ) -> None:
        """`manifest` is that of the snapshot that the desk came from."""
        self._desk, self._clock = desk, clock
        self._group = 4
        self.history = history = History(folder, policy, manifest.history or (), manifest.position)
        no_snapshot = manifest.position == journal.Position()
        if no_snapshot or not journal.holds(folder.journal, manifest.position, history.mark.position):
            self._take_up(manifest.history[-1].end_seq if manifest.history else 0)
        if manifest.history is None:  # the history begins now, with what memory has
            desk.lose(None, FOREVER)
            self._write_back(NEVER, FOREVER)
            with contextlib.suppress(OSError):  # the first snapshot tries again, and reports it
                history.flush()
        self.note_losses()

    def _take_up(self, first_seq: int) -> None:
        """Records that no snapshot has, and that the journal may not bring again, are scored from the history."""

        def newer(reading: Reading) -> pl.DataFrame:
            rows = Reading([file for file in reading.files if file.extent.end_seq > first_seq]).between(None)
            return rows.group_by("symbol", "market").agg(first=stamp.min()).collect(engine="streaming")

        found = self.read(newer)
        self._desk.claim(claims_in(self._desk.engines, found))
        firsts = found.group_by("symbol").agg(pl.col("first").min()).sort("symbol")
        self._desk.mark_stale(dict(firsts.rows()), whole=True)

    def read(self, question: Callable[[Reading], T]) -> T:
        """A damaged file is set aside, and the rest answers."""
        while True:
            try:
                return self.history.read(question)
            except DamagedFileError:
                self.note_losses()

    def is_ahead_of(self, position: journal.Position) -> bool:
        """Whether it has the messages from there on already, as after a crash."""
        return position < self.history.mark.position

    def store(self, accepted: list[Frames], start: journal.Position, end: journal.Position) -> None:
        history = self.history
        if not self.is_ahead_of(start):
            for frames in accepted:
                for frame in frames:
                    if frame.height:
                        history.append(as_records(frame))
        history.advance(max(end, history.mark.position))
        if history.hole_end and not self.is_ahead_of(end):  # the journal has now brought what was in the hole
            lost_seq, history.hole_end = history.hole_end, 0
            self._write_back(NEVER, FOREVER, lost_seq)

    def note_losses(self) -> bool:
        """Tell the desk what has left the history. True if anything has."""
        losses = self.history.take_losses()
        for loss in losses:
            if loss.spans is None:
                self._desk.lose(loss.extent.first_stamp, loss.extent.last_time)
            else:
                self._desk.lose_each(loss.spans)
        if lost := [loss.extent for loss in losses if not loss.unneeded]:
            first, last = min(each.first_stamp for each in lost), max(each.last_time for each in lost)
            self._write_back(first, last, max(each.end_seq for each in lost))
        return bool(losses)

    def recover(self, price_spans: Mapping[str, tuple[int, int]]) -> None:
        """An import has brought each symbol's prices between two times, so pairs there can be made again."""
        for engine in self._desk.engines.values():
            if spans := {symbol: price_spans[symbol] for symbol in engine.gone() if symbol in price_spans}:
                # The import may lack some models, whose forecasts are then only in their pairs.
                _, forecasts = engine.records(NEVER, max(last for _, last in spans.values()), paired_too=True)
                self._add_missing(forecasts.filter(among(forecasts, spans)), 0)
                engine.recover(spans)

    def _write_back(self, first: int, last: int, lost_seq: int = 0) -> None:
        """What memory still has of lost records goes back into the history, or a rebuild would lose it too."""
        for engine in self._desk.engines.values():
            for frame in engine.records(first, last):
                self._add_missing(frame, lost_seq)

    def _add_missing(self, frame: pl.DataFrame, lost_seq: int) -> None:
        """Memory's value is the newer one, unless the history has a row from `lost_seq` on."""
        if frame.height:
            records = as_records(frame).with_columns(arrival=pl.lit(self._clock.latest(), pl.Int64))
            known = self.read(partial(Reading.known, records=records))
            stands = (known["last_seq"] >= lost_seq) | (known["last_value"] == records["value"])
            self.history.append(records.filter(~stands.fill_null(False)))

    def rebuild_some(self, budget: Budget, now: int) -> None:
        """The stale symbols that have waited longest, as many as take a moment."""
        desk, began = self._desk, time.monotonic()
        self.note_losses()
        symbols = list(islice(desk.absences.stale, self._group))

        def rebuild(reading: Reading) -> None:
            past = _Watched(
                reading.files, reading.unwritten, fits=lambda: desk.footprint() <= 1.1 * budget.allowance
            )
            desk.rebuild([symbol for symbol in symbols if symbol in desk.absences.stale], past, now)

        try:
            self.read(rebuild)
        except FAULTS as fault:
            # They are half rebuilt, so they are tried again one by one. The feed goes on without one that fails.
            unfinished = [symbol for symbol in symbols if symbol in desk.absences.stale]
            if len(unfinished) > 1 and not isinstance(fault, _NoRoomError):
                self._group = 1
                return
            if not isinstance(fault, _NoRoomError):
                log.exception(
                    "cannot score %r from the history; it goes there only, and is tried again later",
                    symbols[0],
                )
            sizes = desk.footprints()
            desk.shelve({symbol: 2 * sizes.get(symbol, 0) for symbol in unfinished})
        fitting = len(symbols) * _REBUILD_SECONDS / (time.monotonic() - began)
        self._group = int(min(max(fitting, 1), 4 * len(symbols), _MOST_AT_ONCE))

    def tend(self, now: int) -> None:
        def needed_from() -> dict[str, int]:
            # What a stale or shelved symbol needs is not known.
            absences = self._desk.absences
            return self._desk.needed_from() | dict.fromkeys([*absences.stale, *absences.shelved], NEVER)

        self.history.tend(now, needed_from)
        if extents := self.history.extents():
            self._desk.forget_absent(before=min(extent.first_arrival for extent in extents) - DAY)
