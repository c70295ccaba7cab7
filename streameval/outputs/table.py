"""The leading figures as a table for a terminal."""

from typing import Any

import polars as pl
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from streameval.engine.results import ROW_KEY
from streameval.model.figures import FIGURES, LEADING, Figure
from streameval.model.text import printable
from streameval.outputs.formats import FEW, display

_SHOWN = [FIGURES[key] for key in ("pairs", *LEADING, "turning_distance")]
_BOLD, _DIM = Style(bold=True), Style(dim=True)

Cell = tuple[str, Style | None]


def print_table(scores: pl.DataFrame, console: Console) -> None:
    """Laid out here, as Rich's own table cuts figures short on a narrow screen and is slow on many rows."""
    titles = [*(name.capitalize() for name in ROW_KEY), *(figure.title for figure in _SHOWN), "p-value"]
    heading: list[list[Cell]] = [
        [(title.rpartition(" ")[part], _BOLD) for title in titles] for part in (0, 2)
    ]
    rows = [*heading, *(_cells(row) for row in scores.iter_rows(named=True))]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*rows, strict=True)]
    segments = []
    for row in rows:
        for column, (text, style) in enumerate(row):
            padding = " " * (widths[column] - cell_len(text))
            aligned = text + padding if column < len(ROW_KEY) else padding + text
            segments.append(Segment("  " * bool(column) + aligned, style))
        segments.append(Segment.line())
    console.print(Segments(segments), crop=False, soft_wrap=True, end="")


def _cells(row: dict[str, Any]) -> list[Cell]:
    names: list[Cell] = [(printable(row[name]), None) for name in ROW_KEY]
    figures = [(display(figure, row[figure.key]), _style(figure, row)) for figure in _SHOWN]
    return [*names, *figures, (_p_value(row["dm_p_value"]), None)]


def _p_value(value: float | None) -> str:
    return "–" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def _style(figure: Figure, row: dict[str, Any]) -> Style | None:
    return _DIM if figure.rests_on and row[figure.rests_on] < FEW else None
