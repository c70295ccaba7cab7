"""A table that fits a terminal's width and never cuts a figure short.

Rich's own table does cut them, and is slow. Here, what does not fit gives way in this order: spare columns,
the space between columns, the outer names (which become headings), the ends of long names, and last the one
table, which becomes several.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from rich.cells import cell_len, set_cell_size
from rich.text import Text

Cell = tuple[str, str]  # its text and style
_SHORTEST_NAME = 12


@dataclass(frozen=True)
class Column:
    title: str  # a newline splits it
    cells: Sequence[Cell]
    left: bool = False

    @cached_property
    def width(self) -> int:
        return max(map(cell_len, [*self.title.split("\n"), *(text for text, _ in self.cells)]))


def table(
    names: Sequence[Column], figures: Sequence[Column], spare: Sequence[Column], width: int
) -> Iterator[Text]:
    """The lines. Rows are sorted by `names`, which run from the outermost in. `spare` are shown if they fit."""
    spare = list(spare)
    while spare and _width([*names, *figures, *spare], gap=2) > width:
        spare.pop()
    figures = [*figures, *spare]
    headed = 0
    while headed < len(names) - 1 and _width([*names[headed:], *figures], gap=1) > width:
        headed += 1
    headings, names = names[:headed], names[headed:]
    if (excess := _width([*names, *figures], gap=1) - width) > 0:
        names = [_shortened(name, max(name.width - excess, _SHORTEST_NAME)) for name in names]
    for number, part in enumerate(_across(figures, width - _width(names, gap=1) - bool(names))):
        if number:
            yield Text()
        columns = [*names, *part]
        yield from _lines(headings, columns, gap=2 if _width(columns, gap=2) <= width else 1)


def _width(columns: Sequence[Column], gap: int) -> int:
    return sum(column.width for column in columns) + gap * max(len(columns) - 1, 0)


def _shortened(column: Column, width: int) -> Column:
    """The middle goes, since names that share a start mostly differ at the end."""

    def short(text: str) -> str:
        if cell_len(text) <= width:
            return text
        return set_cell_size(text, (width - 1) // 2) + "…" + set_cell_size(text[::-1], width // 2)[::-1]

    return replace(column, cells=[(short(text), style) for text, style in column.cells])


def _across(figures: Sequence[Column], room: int) -> list[list[Column]]:
    parts: list[list[Column]] = [[]]
    for figure in figures:
        if parts[-1] and _width([*parts[-1], figure], gap=1) > room:
            parts.append([])
        parts[-1].append(figure)
    return parts


def _lines(headings: Sequence[Column], columns: Sequence[Column], gap: int) -> Iterator[Text]:
    def line(cells: Sequence[Cell]) -> Text:
        text = Text()
        for column, (content, style) in zip(columns, cells, strict=True):
            padding = " " * (column.width - cell_len(content))
            text.append(content + padding if column.left else padding + content, style)
            text.append(" " * gap)
        text.rstrip()
        return text

    for part in (0, 2):
        if (titles := line([(column.title.rpartition("\n")[part], "bold") for column in columns])).plain:
            yield titles

    def heading(row: int) -> str:
        return ", ".join(f"{column.title.lower()} {column.cells[row][0]}" for column in headings)

    for title, rows in groupby(range(len(columns[0].cells)), heading):
        if title:
            yield Text(title[0].upper() + title[1:], "underline")
        yield from (line([column.cells[row] for column in columns]) for row in rows)
