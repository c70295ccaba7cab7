"""Finds the header among the first rows of a text file or a worksheet, past titles and notes."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from streameval.inputs.cells.dates import are_dates
from streameval.inputs.cells.numbers import are_numbers
from streameval.inputs.files.vocabulary import is_known

HEAD = 200  # rows


@dataclass(frozen=True)
class Header:
    names: list[str]  # "1", "2", ... where the file has none
    above: int  # rows before the header that are not empty
    start: int  # the first row of data
    tickers: list[str] | None = None  # the symbol of each column, as yfinance writes it


def find_header(head: Sequence[Sequence[str]], wanted: Collection[str]) -> Header:
    """`wanted` are names that the user says the header has."""
    rows = [[cell.strip() for cell in row] for row in head]
    data = _data_among({cell for row in rows for cell in row})
    values = [{at for at, cell in enumerate(row) if cell in data} for row in rows]
    # Rows of data have their values in the same columns, which is what sets them apart from a title.
    patterns = Counter(frozenset(found) for found in reversed(values) if found)
    usual = max(
        patterns, key=lambda found: (len(found) > 1, patterns[found], len(found)), default=frozenset()
    )
    first = next((at for at, found in enumerate(values) if usual and usual <= found), len(rows))

    def merit(at: int) -> tuple[int, int, int]:
        """The best header has the most names that we know, then the most over columns of data, then is last."""
        words = [cell for column, cell in enumerate(rows[at]) if cell and column not in values[at]]
        known = sum(cell in wanted or is_known(cell) for cell in words)
        named = sum(column < len(rows[at]) and rows[at][column] in words for column in usual)
        complete = named >= len(usual - {0}) and len(rows[at]) > 1 and 2 * len(words) >= len(usual)
        plausible = min(usual, default=0) not in values[at] and (complete or (known and len(words) > 1))
        # AEMO's header starts with the report's version, a number that its rows repeat.
        plausible = plausible or any(
            cell in wanted or is_known(cell)
            for column, cell in enumerate(rows[at])
            if column in usual and cell in words
        )
        return (known + complete, named, at) if plausible and words else (0, 0, -1)

    def filled(end: int) -> int:
        return sum(any(row) for row in rows[:end])

    if header := _of_yfinance([(at, row) for at, row in enumerate(rows[:first]) if any(row)], data):
        return header
    at = max(map(merit, range(first)), default=(0, 0, -1))[-1]
    if at >= 0:
        return Header(rows[at], filled(at), at + 1)
    start = next((at for at, found in enumerate(values) if found & usual and len(rows[at]) > max(usual)), 0)
    width = len(rows[first]) if first < len(rows) else 0
    return Header([str(number + 1) for number in range(width)], filled(start), start)


def _data_among(cells: Collection[str]) -> set[str]:
    """The numbers, dates and times of day."""
    text = pl.Series(list(cells), dtype=pl.String)
    others = text.filter(~(are_numbers(text) | text.str.contains(r"\d:\d\d")))
    return set(cells) - set(others.filter(~are_dates(others)))


def _of_yfinance(rows: list[tuple[int, list[str]]], data: set[str]) -> Header | None:
    """A row of `Price, Close, ...` and one of `Ticker, AAPL, ...`, and then the time's name alone."""
    for above, ((_, one), (at, other)) in enumerate(pairwise(rows)):
        levels = {one[0].lower(): one, other[0].lower(): other}
        if levels.keys() == {"price", "ticker"}:
            time = "Date"
            for third, row in rows[above + 2 : above + 3]:
                if row[0] not in data:
                    at, time = third, row[0]
            return Header([time, *levels["price"][1:]], above, at + 1, levels["ticker"])
    return None
