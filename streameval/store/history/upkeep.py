"""Which of the history's files to drop, thin out or merge, and doing it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from streameval.model.arrays import FOREVER
from streameval.model.text import size_in_words
from streameval.store.history import files
from streameval.store.history.extent import Extent
from streameval.store.history.files import File
from streameval.store.history.reading import DamagedFileError, Reading
from streameval.store.history.records import stamp

MERGED_ROWS = 500_000  # the most; a merge has them all in memory
_MERGE_AT = 8  # files
# A file goes as a whole, so it holds no more than this share of the time, or the room, that the history has.
_GRAIN = 20


@dataclass(frozen=True)
class Loss:
    """Records that are no longer in the history."""

    extent: Extent  # of the file that they were in
    # Each symbol's earliest stamp, and the latest time that a pair could need them for. None if that is not known.
    spans: Mapping[str, tuple[int, int]] | None = None
    unneeded: bool = False  # no window and no pending forecast rests on them

    @classmethod
    def of(cls, file: File) -> Self:
        """All of a file that is still there."""
        return cls(file.extent, _spans(files.scan([file]), pl.col("time")) if file.is_sound() else None)


def _spans(records: pl.LazyFrame, last: pl.Expr) -> dict[str, tuple[int, int]]:
    spans = records.group_by("symbol").agg(first=stamp.min(), last=last.max()).collect()
    return {symbol: (first, last) for symbol, first, last in spans.iter_rows()}


@dataclass(frozen=True)
class Policy:
    keep: int = FOREVER
    max_history: int = FOREVER
    min_free_disk: int = 0

    def lack_of_room(self, size: int, free: int) -> str:
        """Why the oldest file must go, or "". It goes well before the journal would find the disk full."""
        if size > self.max_history:
            return f"it is over {size_in_words(self.max_history)} (--max-history)"
        # On a disk that others have filled, losing all of it would not help the feed.
        if free < 2 * self.min_free_disk and free + size > self.min_free_disk:
            return f"its disk has under {size_in_words(2 * self.min_free_disk)} free (twice --min-free-disk)"
        return ""

    def overdue(self, listed: Sequence[File], now: int, last_time: int) -> list[File]:
        """The files that are past `keep`. Some of their rows may be needed still, so they are not tried too often."""
        if now - last_time < self.keep // _GRAIN // 4:
            return []
        return [file for file in listed if file.extent.last_arrival < now - self.keep]


def _read(some: Sequence[File]) -> pl.DataFrame:
    for file in some:
        if not file.is_sound():
            raise DamagedFileError(file)
    return files.scan(list(some)).collect()


def expire(
    folder: Path, history: Reading, overdue: Sequence[File], needed_from: Mapping[str, int]
) -> Iterator[tuple[File, File | None, Loss]]:
    """Each file that has changed, what is left of it, and what was lost. Needed rows stay, whatever their age."""
    # The last price before a forecast's issue is its base, however old it is.
    keep_from = dict(needed_from) | dict(history.nearest_prices(needed_from).select("symbol", "time").rows())
    needed = stamp >= pl.col("symbol").replace_strict(keep_from, default=FOREVER, return_dtype=pl.Int64)
    for file in overdue:
        records, old = _read([file]), file.extent
        kept, dropped = records.filter(needed), records.filter(~needed)
        if dropped.height:
            loss = Loss(old, _spans(dropped.lazy(), stamp), unneeded=True)
            if kept.is_empty():
                yield file, None, loss
            else:
                extent = files.extent_of(kept, old.first_seq, old.end_seq, old.mark)
                yield file, files.write(folder, kept, extent), loss


def next_merge(listed: Sequence[File], policy: Policy) -> list[File]:
    """Neighbours that are worth making one file of, or none."""
    run: list[File] = []
    for file in listed:
        longer = [*run, file]
        if run and (
            sum(each.extent.rows for each in longer) > MERGED_ROWS
            or sum(each.size for each in longer) > policy.max_history // _GRAIN
            or file.extent.last_arrival - run[0].extent.first_arrival > policy.keep // _GRAIN
            # Merging across a lost file would hide that it is missing.
            or run[-1].extent.end_seq != file.extent.first_seq
        ):
            if len(run) > 1:
                return run
            longer = [file]
        run = longer
    return run if len(run) >= _MERGE_AT else []


def merge(folder: Path, run: Sequence[File]) -> File:
    records, first, last = _read(run), run[0].extent, run[-1].extent
    return files.write(folder, records, files.extent_of(records, first.first_seq, last.end_seq, last.mark))
