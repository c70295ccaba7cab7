"""The history's one table, and its way from and to the engine's two frames.

A price is a row with no model. A row with no value takes back the earlier rows with its key.
"""

import polars as pl

from streameval.model.frames import PAYLOAD

TIMES = ("issued", "time", "arrival")
SCHEMA = pl.Schema(
    {"symbol": pl.String, "model": pl.String, "issued": pl.Int64, "time": pl.Int64}
    | PAYLOAD
    | {"market": pl.String, "arrival": pl.Int64, "seq": pl.Int64}
)
KEY = ["symbol", "model", "issued", "time"]

stamp = pl.coalesce("issued", "time")
is_price = pl.col("model").is_null()


def as_records(frame: pl.DataFrame) -> pl.DataFrame:
    """From a frame of either kind. What it lacks, such as `seq`, is null."""
    frame = frame.rename({"price": "value"} if "price" in frame.columns else {"target": "time"})
    return pl.DataFrame([_column(frame, name, kind) for name, kind in SCHEMA.items()])


def _column(frame: pl.DataFrame, name: str, kind: pl.DataType) -> pl.Series:
    return (
        frame[name].cast(kind) if name in frame.columns else pl.Series(name, dtype=kind).clear(frame.height)
    )


def as_frames(records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The prices and forecasts that have not been taken back. Each keeps its `arrival`."""
    records = standing(records)
    prices = records.filter(is_price).select("symbol", "time", "arrival", price="value")
    return prices, records.filter(~is_price).select("symbol", "model", "issued", *PAYLOAD, target="time")


def standing(records: pl.DataFrame) -> pl.DataFrame:
    """Without retractions and the rows that they take back. Replaced rows stay, before their replacements."""
    if not records["value"].has_nulls():
        return records
    taken_back = records.filter(pl.col("value").is_null()).group_by(KEY).agg(until=pl.col("seq").max())
    marked = records.join(taken_back, on=KEY, how="left", nulls_equal=True, maintain_order="left")
    return marked.filter(pl.col("seq") > pl.col("until").fill_null(-1)).drop("until")
