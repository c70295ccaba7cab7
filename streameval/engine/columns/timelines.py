"""Many sorted, growing sequences of rows in one set of arrays.

Each owner's rows lie together, in time order, with spare room after them. So finding a time, reading a range
and rewriting a tail cost what they touch, for any number of owners in one call, however much is stored.

A position is an index into `columns`. It holds until the next write.
"""

from collections.abc import Mapping

import numpy as np

from streameval.model.arrays import Array, Floats, Ints, Mask, Rows, offsets, pieces, runs, spans

# With this many searches for each owner, NumPy's own search beats the stepwise one despite a call for each.
_MANY_SEARCHES = 100
_LONG_STRETCH = 200  # rows; likewise for copying


def _with_room(lengths: Ints) -> Ints:
    return lengths + lengths // 4 + 4 * (lengths > 0)


class Timelines:
    def __init__(self, dtypes: Mapping[str, type]) -> None:
        """The first column is the time that rows are sorted by."""
        self.columns = Rows({name: np.zeros(1, dtype) for name, dtype in dtypes.items()})
        self.by = next(iter(dtypes))
        self.start: Ints = np.zeros(0, np.int64)
        self.length: Ints = np.zeros(0, np.int64)
        self._room: Ints = np.zeros(0, np.int64)
        self._used = 0

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def add_owners(self, count: int) -> None:
        self.start, self.length, self._room = (
            np.pad(a, (0, count)) for a in (self.start, self.length, self._room)
        )

    def keep_owners(self, kept: Mask) -> None:
        self.start, self.length, self._room = self.start[kept], self.length[kept], self._room[kept]
        self.tidy()

    def end(self, owners: Ints) -> Ints:
        return self.start[owners] + self.length[owners]

    def find(self, owners: Ints, times: Ints) -> Ints:
        """The position of each owner's first row at or after its time, or else its end."""
        column = self.columns[self.by]
        if len(owners) >= _MANY_SEARCHES:
            starts, lengths = runs(owners)
            if len(owners) >= _MANY_SEARCHES * len(starts):
                firsts, ends = self.start[owners[starts]].tolist(), self.end(owners[starts]).tolist()
                found = [
                    column[first:end].searchsorted(times[start : start + length]) + first
                    for first, end, start, length in zip(firsts, ends, starts, lengths, strict=True)
                ]
                return np.concatenate(found)
        before, last = self.start[owners] - 1, self.end(owners) - 1
        for bit in reversed(range(int((last - before).max(initial=0)).bit_length())):
            probe = np.minimum(before + (1 << bit), last)
            before = np.where(column[probe] < times, probe, before)
        return before + 1

    def first_times(self, none: int) -> Ints:
        """For each owner, the time of its first row, or `none` if it has no rows."""
        return np.where(self.length > 0, self.columns[self.by].take(self.start, mode="clip"), none)

    def has(self, owners: Ints, times: Ints) -> Mask:
        return self._position_of(owners, times) >= 0

    def value_at(self, name: str, owners: Ints, times: Ints) -> Floats:
        """That column of each owner's row at exactly its time, or NaN."""
        position = self._position_of(owners, times)
        return np.where(position >= 0, self.columns[name][position], np.nan)

    def _position_of(self, owners: Ints, times: Ints) -> Ints:
        position = self.find(owners, times + 1) - 1
        return np.where(
            (position >= self.start[owners]) & (self.columns[self.by][position] == times), position, -1
        )

    def read(self, owners: Ints, first: Ints, end: Ints) -> Rows:
        """The rows from `first` up to `end` of each owner, with an `owner` column."""
        return Rows(owner=np.repeat(owners, end - first), **self.columns.at(spans(first, end - first)))

    def everything(self) -> Rows:
        return self.read(np.arange(len(self.start)), self.start, self.start + self.length)

    def merge(self, rows: Rows) -> tuple[Ints, Ints, Rows]:
        """For new rows sorted by owner and time: their owners, the cuts, and the tails with them sorted in.

        Of rows with one time, the stored one comes first. Nothing is written.
        """
        starts, _ = runs(rows["owner"])
        owners = rows["owner"][starts]
        cut = self.find(owners, rows[self.by][starts])
        return owners, cut, self.read(owners, cut, self.end(owners)).then(rows).sorted_by("owner", self.by)

    def write(self, owners: Ints, cut: Ints, rows: Rows) -> None:
        """Replace each owner's rows from `cut` on. `owners` ascend, and `rows` are sorted by owner and time."""
        added = np.diff(np.searchsorted(rows["owner"], owners), append=rows.size)
        kept = cut - self.start[owners]
        self.length[owners] = kept
        cramped = kept + added > self._room[owners]
        if cramped.any():
            self._move(owners[cramped], _with_room((kept + added)[cramped]))
        positions = spans(self.end(owners), added)
        for name, column in self.columns.items():
            column[positions] = rows[name]
        self.length[owners] += added

    def drop_from(self, owners: Ints, cut: Ints) -> None:
        self.length[owners] = cut - self.start[owners]

    def drop_before(self, owners: Ints, first: Ints) -> None:
        dropped = first - self.start[owners]
        self.start[owners] = first
        self.length[owners] -= dropped
        self._room[owners] -= dropped

    def packed(self, name: str) -> Array:
        """A copy of one column, owner after owner with no room between."""
        packed = np.empty(self.length.sum(), self.columns[name].dtype)
        _copy(self.columns[name], self.start, packed, offsets(self.length), self.length)
        return packed

    def allocate(self, lengths: Ints) -> None:
        """Make room in new timelines for this many rows of each owner."""
        self._pack(_with_room(lengths))
        self.length = lengths

    def fill(self, name: str, packed: Array | None) -> None:
        """The inverse of `packed`. With no values, a column of floats is NaN and any other is 0."""
        column = self.columns[name]
        if packed is not None:
            _copy(packed, offsets(self.length), column, self.start, self.length)
        elif column.dtype == np.float64:
            column[:] = np.nan

    def tidy(self) -> None:
        """Give memory back if much of it holds no rows."""
        room = _with_room(self.length)
        if self._used > 2 * room.sum():
            self._pack(room)

    def _move(self, owners: Ints, room: Ints) -> None:
        self._room[owners] = room
        needed = self._used + int(room.sum())
        if needed > 1.2 * self._room.sum():
            # Owners tend to grow together, so all get new room, and the next packing is far off.
            self._pack(np.maximum(self._room, _with_room(self.length)))
            return
        start = self._used + offsets(room)
        for column in self.columns.values():
            if needed >= len(column):  # one spare row lets a range end after the last
                column.resize(needed + needed // 8 + 1, refcheck=False)  # no view of a column outlives a call
            _copy(column, self.start[owners], column, start, self.length[owners])
        self.start[owners], self._used = start, needed

    def _pack(self, room: Ints) -> None:
        old_start = self.start
        self.start, self._room, self._used = offsets(room), room, int(room.sum())
        for name in self.columns:
            packed = np.zeros(self._used + 1, self.columns[name].dtype)
            _copy(self.columns[name], old_start, packed, self.start, self.length)
            self.columns[name] = packed


def _copy(source: Array, starts: Ints, destination: Array, new_starts: Ints, lengths: Ints) -> None:
    """In pieces, so that the positions take little memory. Long stretches need none."""
    long = lengths >= _LONG_STRETCH
    for old, new, length in zip(
        starts[long].tolist(), new_starts[long].tolist(), lengths[long].tolist(), strict=True
    ):
        destination[new : new + length] = source[old : old + length]
    lengths = lengths * ~long
    for piece in pieces(lengths):
        destination[spans(new_starts[piece], lengths[piece])] = source[spans(starts[piece], lengths[piece])]
