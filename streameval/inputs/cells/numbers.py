"""Cells to numbers, however a locale or a spreadsheet wrote them."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import Fault
from streameval.inputs.cells.tables import as_text
from streameval.model.arrays import Array

POINT, COMMA = "point", "comma"
BLANK = r"(?i)^\s*(|-+|–|—|\.|\?|n/?a|n/e|n\.a\.|#n/a|<na>|nan|nat|null|none|\\n)\s*$"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|\b(USD|EUR|GBP|CHF|JPY|AUD|CAD|NZD|SEK|NOK|DKK|PLN|CZK|INR|kr)\b"


def _grammar(decimal: str, thousands: str) -> str:
    # Thousands come in threes, or in India in twos before the last three.
    grouped = (
        rf"[1-9]\d{{0,2}}([{thousands}'\u2019\s]\d{{3}})+|[1-9]\d?([{thousands}]\d\d)+[{thousands}]\d{{3}}"
    )
    return rf"^[-+]?(({grouped}|\d+)([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"


_GRAMMARS = {POINT: _grammar(".", ","), COMMA: _grammar(",", ".")}


def read_numbers(cells: pl.Series, decimal: str | None) -> tuple[Array, Array]:
    """Values and faults. With no decimal mark, as in messages, only plain numbers are read."""
    text = None if cells.dtype.is_numeric() else as_text(cells)
    if text is not None and decimal == COMMA:
        numbers = _written(text, decimal)
    else:
        numbers = (cells if text is None else text).cast(pl.Float64, strict=False)
        if text is not None and numbers.has_nulls():
            rows = numbers.is_null().arg_true()
            numbers = numbers.scatter(rows, _written(text.gather(rows), decimal))
    values = numbers.to_numpy()
    faults = np.zeros(len(values), np.uint8)
    if len(rows_left := np.flatnonzero(~np.isfinite(values))):
        left = as_text(cells.gather(rows_left)).fill_null("")
        blank = left.str.contains(BLANK) if decimal else left == ""
        unread = numbers.gather(rows_left).is_null().to_numpy()
        faults[rows_left] = np.where(unread, Fault.NOT_A_NUMBER, Fault.NOT_FINITE)
        faults[rows_left[blank.to_numpy()]] = Fault.MISSING
    return values, faults


def _written(text: pl.Series, decimal: str | None) -> pl.Series:
    if decimal is None:
        return text.str.strip_chars().cast(pl.Float64, strict=False)
    bare = _bare(text)
    plain = bare.str.replace_all(r"[.'\u2019\s]" if decimal == COMMA else r"[,'\u2019\s]", "").str.replace(
        ",", "."
    )
    return pl.select(
        pl.when(bare.str.contains(_GRAMMARS[decimal])).then(plain.cast(pl.Float64, strict=False))
    ).to_series()


def _bare(text: pl.Series) -> pl.Series:
    """Without a currency, and with a plain minus for the ways that accountants write one."""
    dressed = text.str.contains(r"[^0-9.,-]|.-").arg_true()
    bare = (
        pl.lit(text.gather(dressed))
        .str.replace(_CURRENCY, "")
        .str.replace("[−–]", "-")
        .str.strip_chars()
        .str.replace(r"^\((.+)\)$|^([^-]+)-$", "-${1}${2}")
        .str.replace(r"^-\s+", "-")
        .str.strip_chars()
    )
    return text.clone().scatter(dressed, pl.select(bare).to_series())


def are_numbers(cells: pl.Series) -> pl.Series:
    """Whether each cell is a number, with either decimal mark."""
    return _bare(as_text(cells)).str.contains("|".join(_GRAMMARS.values())).fill_null(False)


def decimal_evidence(columns: Iterable[pl.Series], most: int) -> tuple[int, int, str | None]:
    """How many cells need a decimal point, how many a comma, and a cell such as 1,234 that takes either."""
    points, commas, either = 0, 0, None
    for cells in columns:
        if cells.dtype == pl.String:
            marked = cells.filter(cells.str.contains("[.,]"))
            marked = marked.gather_every(len(marked) // most + 1)
            bare = _bare(marked)
            point, comma = (bare.str.contains(grammar) for grammar in _GRAMMARS.values())
            points += int((point & ~comma).sum())
            commas += int((comma & ~point).sum())
            either = either or next(iter(marked.filter(point & comma).head(1)), None)
    return points, commas, either
