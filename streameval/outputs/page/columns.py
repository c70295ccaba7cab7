"""Frames as the page's scripts take them."""

import msgspec
import polars as pl


def columns(frame: pl.DataFrame) -> msgspec.Raw:
    """A JSON object with an array for each column. Polars writes it, so no other thread waits meanwhile."""
    return msgspec.Raw(frame.select(pl.all().implode()).write_ndjson().rstrip())


def milliseconds(*names: str) -> pl.Expr:
    return pl.col(names) // 1000
