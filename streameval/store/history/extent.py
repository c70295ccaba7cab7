"""What a file of the history says about itself, so that most files need not be opened."""

import re
from collections.abc import Sequence

import msgspec

from streameval.store.journal import Position

# The first seq, the end, the segment that the journal had reached, and the CRC-32.
FILE_NAME = re.compile(r"[0-9]{15}-[0-9]{15}-([0-9]+)-[0-9a-f]{8}\.parquet")


class Mark(msgspec.Struct, frozen=True):
    """How far the history had got when a file was written. After a crash, nothing before it is added again."""

    position: Position = Position()  # in the journal
    command: str = ""  # the last one that added records
    parts: int = 0  # how many of its parts are in
    records: int = 0  # and how many records those had


class Extent(msgspec.Struct, frozen=True):
    """A record's *stamp* is a price's time or a forecast's issue time: when it became known."""

    first_seq: int
    end_seq: int
    rows: int
    first_stamp: int
    last_time: int  # of a price, or a forecast's target
    longest_lead: int
    first_arrival: int
    last_arrival: int
    mark: Mark

    def meets(self, start: int, end: int) -> bool:
        """Whether a stamp or a target in it may lie from `start` up to `end`."""
        return self.last_time >= start and self.first_stamp < end

    def covers(self, other: "Extent") -> bool:
        return self.first_seq <= other.first_seq and other.end_seq <= self.end_seq


def missing(expected: Sequence[Extent], present: Sequence[Extent]) -> list[Extent]:
    """The expected files whose records are in none of those present."""
    same = {(extent.first_seq, extent.end_seq) for extent in present}
    others = [extent for extent in expected if (extent.first_seq, extent.end_seq) not in same]
    return [extent for extent in others if not any(each.covers(extent) for each in present)]
