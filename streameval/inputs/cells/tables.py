"""What messages and files are both turned into: columns of cells that nobody has read yet."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from streameval.model.arrays import Array, spans
from streameval.model.factorize import factorize

# Starts the cell of a JSON boolean, object or array, so that it passes for no name, number or time.
NOT_TEXT = "\0"


@dataclass(frozen=True)
class Column:
    """Cells, and the cell of each row. One that many rows share, such as a path's issue time, is read once."""

    name: str  # as the user's file or message has it
    cells: pl.Series
    index: Array | None = None  # the cell of each row; None where they are one to one
    parts: tuple[str, ...] = ()  # for a wide file's models, the columns that were stacked to make this one

    def spread(self, by_cell: Array) -> Array:
        """From a value for each cell to a value for each row."""
        return by_cell if self.index is None else by_cell[self.index]

    def take(self, rows: Array) -> "Column":
        return replace(self, index=rows if self.index is None else self.index[rows])

    def by_row(self) -> pl.Series:
        return self.cells if self.index is None else self.cells.gather(self.index)

    def fingerprints(self) -> Array:
        """A number for each row, the same where the cells are."""
        return self.spread(self.cells.hash().to_numpy())

    def at(self, row: int) -> tuple[str, Any]:
        """The user's name for a row's cell, and what is in it."""
        cell = row if self.index is None else int(self.index[row])
        name = self.parts[cell * len(self.parts) // len(self.cells)] if self.parts else self.name
        return name, self.cells[cell]

    def otherwise(self, fallback: "Column") -> "Column":
        """This column, with the fallback's cell in each row where it has none."""
        own = np.arange(len(self.cells))
        theirs = fallback.spread(np.arange(len(fallback.cells))) + len(own)
        empty = (self.cells.fill_null("") == "").to_numpy()
        index = np.where(self.spread(empty), theirs, self.spread(own))
        return Column(self.name, pl.concat([self.cells, fallback.cells]), index)


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    origin: Array  # the message or line of each row
    place: Array | None = None  # each row's number within its innermost array, or -1 where there was none
    source: Array | None = None  # the row that each had before any were taken; None if it still has
    element: Array | None = None  # which object of its message's array each row is from

    def __len__(self) -> int:
        return len(self.origin)

    def take(self, rows: Array) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        place = None if self.place is None else self.place[rows]
        source = rows if self.source is None else self.source[rows]
        return Table(
            columns, self.origin[rows], place, source, None if self.element is None else self.element[rows]
        )

    def select(self, names: Mapping[str, str]) -> "Table":
        """The table by our fields, given the user's name for each. An absent column stays absent."""
        found = {field: self.columns[name] for field, name in names.items() if name in self.columns}
        return replace(self, columns=found)

    def adding(self, **columns: Column) -> "Table":
        return replace(self, columns=self.columns | columns)


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(
            [None if cell is None else f"{NOT_TEXT}{cell}" for cell in cells.to_list()], dtype=pl.String
        )
    return cells.cast(pl.String)


def sample(cells: pl.Series) -> pl.Series:
    """Some 200 cells that are not empty, from all over the column, as text."""
    filled = cells.drop_nulls()
    return as_text(filled.gather_every(len(filled) // 200 + 1)).str.strip_chars()


def as_labels(cells: pl.Series) -> pl.Series:
    """Ready for `factorize`: as text with "" for an empty cell, unless they are categories or whole numbers."""
    dtype = cells.dtype
    plain = dtype.is_integer() or isinstance(dtype, pl.String | pl.Categorical | pl.Enum)
    return cells if plain and not cells.has_nulls() else as_text(cells).fill_null("")


def distinct(cells: pl.Series) -> tuple[list[str], Array]:
    """The different texts among the cells, and which of them each cell holds."""
    codes, values = factorize(as_labels(cells))
    return list(map(str, values)), codes


def flattened(lengths: Array) -> tuple[Array, Array]:
    """A row for each element of arrays of these lengths: which array it is of, and its place there.

    An empty array gets one row, at place -1, since its record may need no element or else must be refused.
    """
    rows = np.maximum(lengths, 1)
    return np.repeat(np.arange(len(lengths)), rows), spans(np.minimum(lengths - 1, 0), rows)
