"""Keeping the desk and the history in step: what one accepts the other stores, and what one lacks the other gives."""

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
from streameval.model.durations import DAY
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
        self,
        folder: StateFolder,
        desk: LiveDesk,
        policy: Policy,
        manifest: Manifest,
        *,
        now: int,
        next_segment: int,
    ) -> None:
        """`manifest` is that of the snapshot that the desk came from."""
        self._desk = desk
        self._group = 4
        self.history = history = History(folder, policy, manifest.history or (), manifest.position)
        if history.mark.position.segment >= next_segment:  # the journal was lost, and is numbered anew
            history.advance(manifest.position)
            replayable = False
        else:
            replayable = journal.holds(folder.journal, manifest.position, history.mark.position)
        if not replayable or manifest.position == journal.Position():
            self._take_up(manifest.history[-1].end_seq if manifest.history else 0)
        if manifest.history is None:
            self._note_loss(None, FOREVER, now)
        for extent in history.missing:
            if extent.last_arrival >= now - policy.keep:
                self._note_loss(extent.first_stamp, extent.last_time, now)

    def _take_up(self, first_seq: int) -> None:
        """Records that no snapshot has, and that the journal may not bring again, are scored from the history."""

        def newer(reading: Reading) -> pl.DataFrame:
            rows = Reading([file for file in reading.files if file.extent.end_seq > first_seq]).between(None)
            return rows.group_by("symbol", "market").agg(first=stamp.min()).collect(engine="streaming")

        found = self.read(newer, 0)
        self._desk.claim(claims_in(found))
        self._desk.mark_stale(
            dict(found.group_by("symbol").agg(pl.col("first").min()).sort("symbol").rows()), whole=True
        )

    def read(self, question: Callable[[Reading], T], now: int) -> T:
        """A damaged file is set aside, and the rest answers."""
        while True:
            try:
                return self.history.read(question)
            except DamagedFileError:
                self.note_losses(now)

    def is_ahead_of(self, position: journal.Position) -> bool:
        """Whether it has the messages from there on already, as after a crash."""
        return position < self.history.mark.position

    def store(self, accepted: list[Frames], start: journal.Position, end: journal.Position) -> None:
        if not self.is_ahead_of(start):
            for frames in accepted:
                for frame in frames:
                    if frame.height:
                        self.history.append(as_records(frame))
        self.history.advance(max(end, self.history.mark.position))

    def note_losses(self, now: int) -> bool:
        """Tell the desk what has left the history. True if anything has."""
        losses = self.history.take_losses()
        for loss in losses:
            if loss.unneeded:
                self._desk.lose(loss.first, loss.last, loss.symbols)
        if forced := [loss for loss in losses if not loss.unneeded]:
            self._note_loss(min(loss.first for loss in forced), max(loss.last for loss in forced), now)
        return bool(losses)

    def _note_loss(self, first: int | None, last: int, now: int) -> None:
        """What memory still has of the lost records goes back into the history, or a rebuild would lose it too."""
        self._desk.lose(first, last)
        for engine in self._desk.engines.values():
            for frame, known in zip(
                engine.records(), (pl.col("time"), pl.coalesce("issued", "target")), strict=True
            ):
                frame = frame.filter(known.is_between(NEVER if first is None else first, last))
                if frame.height:
                    frame = frame.with_columns(arrival=pl.lit(now, pl.Int64))
                    kept = self.read(partial(Reading.has_earlier, frame=frame), now)
                    self.history.append(as_records(frame.filter(~kept)))

    def rebuild_some(self, budget: Budget, now: int) -> None:
        """The stale symbols that have waited longest, as many as take a moment."""
        desk, began = self._desk, time.monotonic()
        self.note_losses(now)
        symbols = list(islice(desk.absences.stale, self._group))

        def rebuild(reading: Reading) -> None:
            past = _Watched(
                reading.files, reading.unwritten, fits=lambda: desk.footprint() <= 1.1 * budget.allowance
            )
            desk.rebuild([symbol for symbol in symbols if symbol in desk.absences.stale], past, now)

        try:
            self.read(rebuild, now)
        except FAULTS as fault:
            # They are half rebuilt, so they cannot be scored. The feed goes on, and they are tried again later.
            if not isinstance(fault, _NoRoomError):
                log.exception("cannot score %s and %d more from the history", symbols[0], len(symbols) - 1)
            sizes = desk.footprints()
            desk.shelve(
                {symbol: 2 * sizes.get(symbol, 0) for symbol in symbols if symbol in desk.absences.stale}
            )
        fitting = len(symbols) * _REBUILD_SECONDS / (time.monotonic() - began)
        self._group = int(min(max(fitting, 1), 4 * len(symbols), _MOST_AT_ONCE))

    def tend(self, now: int) -> None:
        def needed_from() -> dict[str, int]:
            # What a stale symbol needs is not known yet.
            return self._desk.needed_from() | dict.fromkeys(self._desk.absences.stale, NEVER)

        self.history.tend(now, needed_from)
        if extents := self.history.extents():
            self._desk.forget_absent(before=min(extent.first_arrival for extent in extents) - DAY)
