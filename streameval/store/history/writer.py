"""The daemon's side of the history: it takes records at once, and a thread of its own writes and tends the files."""

import contextlib
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import polars as pl

from streameval.store.folder import StateFolder
from streameval.store.history import files, upkeep
from streameval.store.history.extent import Extent, Mark, missing
from streameval.store.history.files import File
from streameval.store.history.reading import DamagedFileError, Reading
from streameval.store.history.upkeep import Loss, Policy
from streameval.store.journal import Position

log = logging.getLogger(__name__)

T = TypeVar("T")

FILE_ROWS = 400_000  # so many records in memory call for a file
_MOST_UNWRITTEN_ROWS = 4 * FILE_ROWS
_MOST_FRAMES, _SMALL_FRAME_ROWS = 50, 2500  # so many small frames are made one


@dataclass(frozen=True)
class _Sealed:
    """Records that will be one file."""

    records: pl.DataFrame
    extent: Extent


class History:
    """Its methods are for one thread, the engine's. The folder must be held."""

    def __init__(
        self, folder: StateFolder, policy: Policy, expected: Sequence[Extent], reached: Position
    ) -> None:
        """`expected` are the files that a snapshot knew of, at the position that it had `reached` in the journal."""
        self._folder, self._policy = folder, policy
        self._thread = ThreadPoolExecutor(1, "history")
        self._jobs: list[Future[None]] = []
        self._reading = threading.Lock()  # no file is deleted while it is held
        self._lock = threading.Lock()  # for the lists below
        self._files, self._replaced = files.listed(folder.history, folder.set_aside)
        self._sealed: list[_Sealed] = []
        self._losses: list[Loss] = []
        self._open: list[pl.DataFrame] = []
        self._expired_at = 0
        self.failure = ""  # why the last write failed
        self.cut_short = ""  # why records last went before their time

        present = [file.extent for file in self._files]
        known = sorted([*expected, *present], key=lambda extent: extent.end_seq)
        self._next_seq = self._first_open = known[-1].end_seq if known else 0
        self.mark = present[-1].mark if present else Mark()
        self.advance(max(reached, self.mark.position))
        self._losses += map(Loss, missing(expected, present))
        newer = [extent for extent in present if not expected or extent.end_seq > expected[-1].end_seq]
        starts = [expected[-1].end_seq if expected else 0, *(extent.end_seq for extent in newer)]
        # Where a file that was written after the snapshot is missing, the seq at which the last such hole ends.
        self.hole_end = max(
            (e.first_seq for e, start in zip(newer, starts, strict=False) if e.first_seq > start), default=0
        )

    def close(self) -> None:
        self._thread.shutdown()

    @property
    def size(self) -> int:
        return sum(file.size for file in self._files)

    def extents(self) -> tuple[Extent, ...]:
        return tuple(file.extent for file in self._files)

    # Adding

    def append(self, records: pl.DataFrame) -> None:
        if records.height:
            first, self._next_seq = self._next_seq, self._next_seq + records.height
            self._open.append(
                records.with_columns(pl.int_range(first, self._next_seq, eager=True).alias("seq"))
            )
            small = [frame for frame in self._open[-_MOST_FRAMES:] if frame.height < _SMALL_FRAME_ROWS]
            if len(small) == _MOST_FRAMES:
                self._open[-_MOST_FRAMES:] = [pl.concat(small, rechunk=True)]

    def advance(self, position: Position) -> None:
        """All records up to this position in the journal have been appended."""
        self.mark = msgspec.structs.replace(self.mark, position=position)
        if self._next_seq - self._first_open >= FILE_ROWS:
            self._seal()
            if self._unwritten_rows() > _MOST_UNWRITTEN_ROWS:
                self._catch_up()
            else:
                self._jobs.append(self._thread.submit(self._write_quietly))

    def add_part(self, command: str, records: pl.DataFrame) -> None:
        """Store the next part of a command's records, or raise OSError. `mark` says how far the command got."""
        mark = self.mark if self.mark.command == command else Mark(self.mark.position, command)
        self.mark = Mark(mark.position, command, mark.parts + 1, mark.records + records.height)
        self.append(records)
        self.flush()

    def flush(self) -> None:
        """Return once all records are in files, or raise OSError."""
        self._seal()
        self._thread.submit(self._write).result()

    def _seal(self) -> None:
        if self._open:
            records = pl.concat(self._open, rechunk=False)
            sealed = _Sealed(records, files.extent_of(records, self._first_open, self._next_seq, self.mark))
            with self._lock:
                self._sealed.append(sealed)
            self._open, self._first_open = [], self._next_seq

    def _unwritten_rows(self) -> int:
        return sum(sealed.extent.rows for sealed in self._sealed.copy())

    def _catch_up(self) -> None:
        """Wait for a slow disk. One that takes nothing must not stop the feed, so then the records are let go."""
        try:
            self.flush()
        except OSError:
            with self._lock:
                self._losses += [Loss(sealed.extent) for sealed in self._sealed]
                log.error(
                    "%d records are lost to the history, as they could not be written", self._unwritten_rows()
                )
                self._sealed.clear()

    # Reading

    def read(self, question: Callable[[Reading], T]) -> T:
        """Raises DamagedFileError, once the file has been set aside and noted among the `losses`."""
        with self._reading:
            with self._lock:
                reading = Reading(
                    self._files.copy(), [*(sealed.records for sealed in self._sealed), *self._open]
                )
            try:
                return question(reading)
            except DamagedFileError as error:
                self._set_aside(error.file)
                raise

    def take_losses(self) -> list[Loss]:
        """What has left the history since this was last asked."""
        while self._jobs and self._jobs[0].done():
            self._jobs.pop(0).result()  # a fault of ours on that thread must not pass unseen
        with self._lock:
            losses, self._losses = self._losses, []
        return losses

    def _set_aside(self, file: File) -> None:
        if self._swap([file], None, Loss(file.extent), delete=False):
            if file.path.exists():
                self._folder.set_aside(file.path, "it does not match its checksum")
            else:
                log.error("%s is missing from the history", file.path)

    def tend(self, now: int, needed_from: Callable[[], dict[str, int]]) -> None:
        """Start to drop what is past its time or its room, and to merge small files."""
        if all(job.done() for job in self._jobs):
            overdue = self._policy.overdue(self._files.copy(), now, self._expired_at)
            self._expired_at = now if overdue else self._expired_at
            self._jobs.append(self._thread.submit(self._tend, overdue, needed_from() if overdue else {}))

    # On the history's own thread

    def _write_quietly(self) -> None:
        with contextlib.suppress(OSError):  # `failure` says it, and the next snapshot tries again
            self._write()

    def _write(self) -> None:
        while self._sealed:
            sealed = self._sealed[0]
            self._make_room()
            try:
                file = files.write(self._folder.history, sealed.records, sealed.extent)
            except OSError as error:
                self.failure = (
                    f"cannot write the history in {self._folder.history} ({error.strerror or error})"
                )
                raise
            with self._lock:
                self._files.append(file)
                del self._sealed[0]
        self.failure = ""
        self._make_room()

    def _make_room(self) -> None:
        if not self._policy.lack_of_room(self.size, self._folder.free_bytes()):
            return
        # Counted and not measured again, as some file systems are slow to show what was freed.
        free = self._folder.free_bytes() + sum(file.size for file in self._replaced)
        while self._files and (cause := self._policy.lack_of_room(self.size, free)):
            oldest = self._files[0]
            self._swap([oldest], None, Loss.of(oldest))
            self.cut_short, free = cause, free + oldest.size
        self._delete_replaced(at_once=True)

    def _tend(self, overdue: list[File], needed_from: dict[str, int]) -> None:
        try:
            self._make_room()
            if overdue := [file for file in overdue if file in self._files]:
                self.cut_short = ""
                with self._lock:
                    reading = Reading(self._files.copy())
                for file, kept, loss in upkeep.expire(self._folder.history, reading, overdue, needed_from):
                    self._swap([file], kept, loss)
            while run := upkeep.next_merge(self._files.copy(), self._policy):
                self._swap(run, upkeep.merge(self._folder.history, run))
            self._delete_replaced()
        except DamagedFileError as error:
            self._set_aside(error.file)
        except OSError as error:
            log.warning("cannot tidy the history in %s (%s)", self._folder.history, error.strerror or error)

    def _swap(self, old: list[File], new: File | None, *losses: Loss, delete: bool = True) -> bool:
        with self._lock:
            kept = [file for file in self._files if file not in old]
            found = len(kept) < len(self._files)
            self._files = sorted([*kept, new] if new else kept, key=lambda file: file.extent.first_seq)
            self._replaced += old if delete else []
            self._losses += losses
        return found

    def _delete_replaced(self, *, at_once: bool = False) -> None:
        """Another process may still be reading them, and is waited for unless the room is needed `at_once`."""
        with self._reading, contextlib.ExitStack() as stack:
            try:
                stack.enter_context(files.locked(self._folder.history, to_delete=True))
            except BlockingIOError:
                if not at_once:
                    return
            while self._replaced:
                self._replaced.pop().path.unlink(missing_ok=True)
