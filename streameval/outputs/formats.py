"""Figures as JSON, and as people read them."""

import math

import polars as pl

from streameval.model.durations import SECOND, format_duration
from streameval.model.figures import Figure

# A share that rests on fewer observations is shown dimmed.
FEW = 20


def to_json(scores: pl.DataFrame) -> bytes:
    return scores.write_json().encode()


def display(figure: Figure, value: float | None) -> str:
    if value is None:
        return "–"
    match figure.unit:
        case "count":
            return f"{value:,.0f}"
        case "seconds":
            return format_duration(round(SECOND * round(value, 0 if value >= 10 else 3)))
        case "share":
            return _significant(100 * value, digits=2, least_decimals=1) + "%"
        case _:
            return _significant(value, digits=3, least_decimals=2 if abs(value) < 1000 else 0)


def _significant(value: float, *, digits: int, least_decimals: int) -> str:
    if value and not 1e-6 <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    value = math.nextafter(value, 2 * value)  # a tie goes away from zero, as it does on the page
    return f"{value:,.{max(decimals, least_decimals)}f}"
