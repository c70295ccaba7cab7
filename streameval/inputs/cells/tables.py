"""What messages and files are both turned into: columns of cells that nobody has read yet."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]

# Starts the cell of a JSON boolean, object or array, so that it passes for no name, number or time.
NOT_TEXT = "\0"
_RUN_SAMPLE = 10_000


@dataclass(frozen=True)
class Column:
    """A cell that serves many rows, such as the issue time of a path, is kept and read only once."""

    name: str  # the user's
    cells: pl.Series
    index: Array | None = None  # the cell of each row; None where they are one to one
    parts: tuple[str, ...] = ()  # the names of equally long columns whose cells were laid end to end

    def spread(self, by_cell: Array) -> Array:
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

    def __len__(self) -> int:
        return len(self.origin)

    def take(self, rows: Array) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Table(columns, self.origin[rows], None if self.place is None else self.place[rows])

    def select(self, names: Mapping[str, str]) -> "Table":
        """The table by our fields, given the user's name for each. An absent column stays absent."""
        found = {field: self.columns[name] for field, name in names.items() if name in self.columns}
        return replace(self, columns=found)

    def adding(self, **columns: Column) -> "Table":
        return replace(self, columns=self.columns | columns)

    def where(self, wanted: Mapping[str, str]) -> "Table":
        """The rows that have the wanted value, or one of `a|b`, in each of the named columns."""
        if not wanted:
            return self
        keep = np.full(len(self), all(name in self.columns for name in wanted))
        for name in wanted.keys() & self.columns.keys():
            choices = {_comparable(choice) for choice in wanted[name].split("|")}
            texts, codes = distinct(self.columns[name].cells)
            matches = np.array([_comparable(text) in choices for text in texts], bool)
            keep &= self.columns[name].spread(matches[codes])
        return self.take(np.flatnonzero(keep))


def _comparable(text: str) -> str:
    text = text.removeprefix(NOT_TEXT).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", text) else text


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(
            [None if cell is None else f"{NOT_TEXT}{cell}" for cell in cells.to_list()], dtype=pl.String
        )
    return cells.cast(pl.String)


def sample(cells: pl.Series) -> pl.Series:
    """Some 200 cells that are not empty, from all over the column, as text."""
    filled = cells.drop_nulls()
    return as_text(filled.gather_every(len(filled) // 200 + 1)).str.strip_chars()


def distinct(cells: pl.Series) -> tuple[list[str], Array]:
    """The different texts among the cells, with "" for an empty one, and which of them each cell holds."""
    texts, codes, repeats = distinct_in_runs(cells)
    return texts, codes.repeat(repeats)


def distinct_in_runs(cells: pl.Series) -> tuple[list[str], Array, Array | int]:
    """As `distinct`, but a code may stand for a run of cells. The last value has their lengths."""
    cells = cells if cells.dtype.is_integer() or cells.dtype in (pl.Categorical, pl.Enum) else as_text(cells)
    repeats: Array | int = 1
    # Comparing neighbours is several times faster than hashing, and most files keep a name's rows together.
    if len(cells) > _RUN_SAMPLE and len(cells.head(_RUN_SAMPLE).rle()) < _RUN_SAMPLE / 2:
        lengths, cells = cells.rle().struct.unnest()
        repeats = lengths.to_numpy()
    if cells.dtype != pl.String:
        values = cells.unique()
        numbers = pl.int_range(len(values), dtype=pl.UInt32, eager=True)
        codes = cells.to_physical().replace_strict(values.to_physical(), numbers, return_dtype=pl.UInt32)
        return as_text(values).fill_null("").to_list(), codes.to_numpy(), repeats
    text = cells.fill_null("") if cells.has_nulls() else cells
    values = text.unique()
    return values.to_list(), text.cast(pl.Enum(values)).to_physical().to_numpy(), repeats


def runs(lengths: Array) -> tuple[Array, Array]:
    """For arrays of these lengths laid end to end: each element's array, and its place there."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]
