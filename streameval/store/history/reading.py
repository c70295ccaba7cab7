"""Questions to the history. Each reads only the files, and the parts of them, that can hold its answer."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from streameval.model.arrays import FOREVER, NEVER, offsets, run_starts
from streameval.model.durations import HOUR, SECOND
from streameval.store.history import files
from streameval.store.history.extent import Extent
from streameval.store.history.files import File
from streameval.store.history.records import KEY, SCHEMA, as_frames, as_records, is_price, stamp, standing

SLICE_ROWS = 500_000


class DamagedFileError(Exception):
    def __init__(self, file: File) -> None:
        super().__init__(f"{file.path} does not match its checksum")
        self.file = file


@dataclass(frozen=True)
class Reading:
    """The history at one moment: its files, and after them the records that are in none yet."""

    files: Sequence[File]
    unwritten: Sequence[pl.DataFrame] = ()
    # If given, a damaged file is passed over and does not raise.
    on_damage: Callable[[Path], None] | None = None

    def _scan(self, symbols: Collection[str] | None, wanted: Callable[[Extent], bool]) -> pl.LazyFrame:
        chosen = []
        for file in self.files:
            if not wanted(file.extent):
                continue
            if file.is_sound():
                chosen.append(file)
            elif self.on_damage:
                self.on_damage(file.path)
            else:
                raise DamagedFileError(file)
        condition = None
        if symbols is not None:
            # The bounds let Polars skip row groups however long the list is.
            bounds = pl.lit(min(symbols, default="")), pl.lit(max(symbols, default=""))
            condition = pl.col("symbol").is_between(*bounds) & pl.col("symbol").is_in(list(symbols))
        recent = pl.concat([SCHEMA.to_frame(), *self.unwritten], rechunk=False).lazy()
        return pl.concat(
            [files.scan(chosen, condition), recent if condition is None else recent.filter(condition)]
        )

    def between(
        self, symbols: Collection[str] | None, start: int = NEVER, end: int = FOREVER
    ) -> pl.LazyFrame:
        """The records whose stamp is from `start` up to `end`. Each symbol's are in order of arrival."""
        rows = self._scan(symbols, lambda extent: extent.meets(start, end))
        return rows.filter(stamp.is_between(start, end, closed="left"))

    def with_times(self, symbols: Collection[str], start: int, end: int) -> pl.LazyFrame:
        """Likewise, by a price's time and a forecast's target."""
        rows = self._scan(symbols, lambda extent: extent.meets(start, end))
        return rows.filter(pl.col("time").is_between(start, end, closed="left"))

    def begins(self) -> int:
        recent = [frame.select(stamp.min()).item() for frame in self.unwritten]
        return min([FOREVER, *(file.extent.first_stamp for file in self.files), *recent])

    def longest_lead(self, start: int, end: int) -> int:
        """No less than that of any forecast whose target is from `start` up to `end`."""
        near = [f.extent for f in self.files if f.extent.meets(start, end)]
        recent = [frame.select((pl.col("time") - stamp).max()).item() for frame in self.unwritten]
        return max([0, *(extent.longest_lead for extent in near), *recent])

    def longest_leads(self, since: Mapping[str, int]) -> list[int]:
        """For each symbol, no less than the lead of any of its forecasts that ends near its time or later."""
        earliest, lead = min(since.values()), pl.col("time") - stamp
        rows = self._scan(since, lambda extent: extent.last_time + extent.longest_lead >= earliest)
        found = dict(rows.group_by("symbol").agg(lead.max()).collect(engine="streaming").rows())
        return [found.get(symbol, 0) for symbol in since]

    def nearest_prices(self, times: Mapping[str, int], *, after: bool = False) -> pl.DataFrame:
        """Each symbol's last price before its time, or its first at or after it, where it has one."""
        left, found, span = dict(times), [SCHEMA.to_frame()], HOUR
        limit = self._ends() + 1 if after else self.begins()
        while left := {
            symbol: time for symbol, time in left.items() if (time < limit if after else time > limit)
        }:
            near = {symbol: time if after else time - span for symbol, time in left.items()}
            rows = self.between(left, min(near.values()), max(near.values()) + span).filter(is_price)
            rows = rows.filter((stamp - _own(near)).is_between(0, span, closed="left"))
            nearest_last = standing(rows.collect(engine="streaming")).sort(
                "time", "seq", descending=[after, False]
            )
            found.append(nearest_last.unique("symbol", keep="last"))
            done = set(found[-1]["symbol"])
            left = {symbol: time + span * after for symbol, time in near.items() if symbol not in done}
            span *= 8
        return pl.concat(found)

    def _ends(self) -> int:
        recent = [frame["time"].to_numpy().max() for frame in self.unwritten]
        return int(max([NEVER, *(file.extent.last_time for file in self.files), *recent]))

    def slices(self, since: Mapping[str, int]) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Each symbol's prices and forecasts from its time on, and the last price before, in slices of time.

        A damaged file is met before this returns, and so before the caller has changed anything.
        """
        start, own = min(since.values()), stamp >= _own(since)
        rows = self.between(since, start).filter(own)
        counts = rows.group_by(second=stamp // SECOND).len().sort("second").collect(engine="streaming")
        firsts = run_starts(offsets(counts["len"].to_numpy().astype(np.int64)) // SLICE_ROWS)
        edges = [start, *(counts["second"].filter(firsts)[1:] * SECOND), FOREVER]
        before = self.nearest_prices(since)

        def read(first: int, end: int) -> tuple[pl.DataFrame, pl.DataFrame]:
            records = self.between(since, first, end).filter(own).collect()
            return as_frames(pl.concat([before, records]) if first == start else records)

        return (read(first, end) for first, end in pairwise(edges))

    def known(self, records: pl.DataFrame) -> pl.DataFrame:
        """For each record, the `first_arrival`, `last_seq` and `last_value` of the rows with its key, or nulls."""
        keys = records.select(KEY)
        start, end = keys.select(stamp.min(), end=stamp.max() + 1).row(0)
        rows = self.between(keys["symbol"].unique().to_list(), start, end)
        alike = rows.join(keys.lazy(), on=KEY, how="semi", nulls_equal=True).collect(engine="streaming")
        found = (
            alike.sort("seq")
            .group_by(KEY)
            .agg(
                first_arrival=pl.col("arrival").min(),
                last_seq=pl.col("seq").last(),
                last_value=pl.col("value").last(),
            )
        )
        return keys.join(found, on=KEY, how="left", nulls_equal=True, maintain_order="left").drop(KEY)

    def without_repeats(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A broker repeats a retained message at each subscription, so it must replace and revive nothing."""
        if not frame["retained"].any():
            return frame
        records, retained = as_records(frame), frame["retained"].arg_true()
        repeated = ~records.select(pl.struct(KEY).is_first_distinct()).to_series()
        # After a crash the history may have this very message, which is no repeat.
        earlier = self.known(records[retained])["first_arrival"] < records["arrival"].gather(retained)
        repeated.scatter(retained, repeated.gather(retained) | earlier.fill_null(False))
        return frame.filter(~(repeated & frame["retained"]))


def _own(times: Mapping[str, int]) -> pl.Expr:
    """Each row's symbol's time."""
    return pl.col("symbol").replace_strict(dict(times), default=None, return_dtype=pl.Int64)
