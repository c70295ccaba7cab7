"""Things of one kind, numbered from 0, and the arrays that those numbers index.

Each part of the engine declares the arrays and timelines that it needs. The register only keeps them all the
same length as things come and go, and carries them into and out of a snapshot.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from streameval.engine.columns.timelines import Timelines
from streameval.model.arrays import Array, Ints, Mask

Tables = Mapping[str, pl.DataFrame]


@dataclass(frozen=True)
class _Field:
    part: object
    name: str
    default: float

    def get(self) -> Array:
        values: Array = getattr(self.part, self.name)
        return values

    def set(self, values: Array) -> None:
        setattr(self.part, self.name, values)


class Register:
    def __init__(self) -> None:
        self._size = 0
        self._fields: list[_Field] = []
        self._timelines: dict[str, Timelines] = {}

    def __len__(self) -> int:
        return self._size

    def declare(self, part: object, **defaults: float) -> None:
        """Give `part` an array under each of these names. The names are those of a snapshot's columns too."""
        for name, default in defaults.items():
            self._fields.append(field := _Field(part, name, default))
            field.set(np.full(0, default))

    def declare_timelines(self, name: str, columns: Mapping[str, type]) -> Timelines:
        self._timelines[name] = Timelines(columns)
        return self._timelines[name]

    def grow(self, count: int) -> Ints:
        """Add things that have every default, and return their numbers."""
        for field in self._fields:
            field.set(np.append(field.get(), np.full(count, field.default)))
        for timelines in self._timelines.values():
            timelines.add_owners(count)
        self._size += count
        return np.arange(self._size - count, self._size)

    def keep(self, kept: Mask) -> None:
        """Drop the others. Those that stay are numbered anew, in the same order."""
        for field in self._fields:
            field.set(field.get()[kept])
        for timelines in self._timelines.values():
            timelines.keep_owners(kept)
        self._size = int(np.count_nonzero(kept))

    def export(self, name: str, keys: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
        """A table with a row for each thing, and then one table for each column of each timeline."""
        fields = {field.name: field.get().copy() for field in self._fields}
        lengths = {key: timelines.length.copy() for key, timelines in self._timelines.items()}
        yield name, pl.DataFrame(keys.to_dict() | fields | lengths)
        for key, timelines in self._timelines.items():
            for column in timelines.columns:
                yield f"{key}.{column}", pl.DataFrame({column: timelines.packed(column)})

    def load(self, table: pl.DataFrame, tables: Tables) -> None:
        """Fill a register that has just grown to the table's height. What an older export lacks stays blank."""
        for field in self._fields:
            if field.name in table:
                field.get()[:] = table[field.name].fill_null(field.default).to_numpy()
        for key, timelines in self._timelines.items():
            if key in table:
                timelines.allocate(table[key].to_numpy(writable=True))
                for column in timelines.columns:
                    stored = tables.get(f"{key}.{column}")
                    timelines.fill(column, None if stored is None else stored.to_series().to_numpy())
