"""Where the errors are: the part of its window that each pair falls in, by its time or its price."""

import polars as pl

from streameval.model.errors import UserError

MODEL = "model"  # the one grouping that joins rows, into rollups; the others split them
_WEEKDAYS = pl.Enum(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
_PRICES = pl.Enum(["negative", "0-20%", "20-40%", "40-60%", "60-80%", "80-100%"])
_local = pl.col("local")
_BY_TIME = {
    "hour": _local.dt.hour().cast(pl.Int64),
    "weekday": (_local.dt.weekday() - 1).replace_strict(
        dict(enumerate(_WEEKDAYS.categories)), return_dtype=_WEEKDAYS
    ),
    "day": _local.dt.strftime("%F"),
    "week": _local.dt.strftime("%G-W%V"),
    "month": _local.dt.strftime("%Y-%m"),
}
GROUPINGS = (MODEL, *_BY_TIME, "price")
# In these, a part's pairs follow one another, and so have a shape with turning points.
UNBROKEN = ("day", "week", "month")


def check_grouping(by: str) -> str:
    if by not in GROUPINGS:
        raise UserError(f"--by: {by!r} is not one of {', '.join(GROUPINGS)}")
    return by


def parts(pairs: pl.DataFrame, by: str, zone: str | None) -> pl.Series:
    """For pairs with a contest, target and actual. Parts sort in their natural order.

    The fifths of the price are those of the whole contest, so that its models are compared on the same pairs.
    """
    if by == "price":
        key, actual = ["contest", "target"], pl.col("actual")
        positive = pl.when(actual >= 0).then(actual)
        fifth = (5 * (positive.rank("min").cast(pl.Int64) - 1) // positive.count()).over("contest") + 1
        part = fifth.fill_null(0).replace_strict(dict(enumerate(_PRICES.categories)), return_dtype=_PRICES)
    else:
        key, part = ["target"], _BY_TIME[by]
    local = pl.col("target").cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone or "UTC")
    distinct = pairs.select("contest", "target", "actual").unique(key).with_columns(local=local)
    labels = distinct.select(*key, part.alias(by))
    return pairs.select(key).join(labels, on=key, how="left", maintain_order="left")[by]
