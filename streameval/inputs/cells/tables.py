"""What messages and files are both turned into: columns of cells that nobody has read yet."""

import re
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


def as_labels(cells: pl.Series) -> pl.Series:
    """Ready for `factorize`: as text with "" for an empty cell, unless they are categories or whole numbers."""
    plain = cells.dtype.is_integer() or cells.dtype in (pl.Categorical, pl.Enum)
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
