"""The two frames that the engine takes.

Times are microseconds since the epoch, between `MIN_TIME` and `MAX_TIME`. Values are finite. Rows stand in the
order received, since the last of two values for one key wins. Only `issued` may be null, for a file that has
no issue time. Names may be an Enum instead of a String, which is faster.
"""

from collections.abc import Collection

import polars as pl

from streameval.model.durations import MINUTE

PRICES = pl.Schema({"symbol": pl.String, "time": pl.Int64, "price": pl.Float64})
# What a forecast says. The engine carries these columns from the frame to the pair without looking at them.
PAYLOAD = pl.Schema({"value": pl.Float64})
FORECASTS = pl.Schema({"symbol": pl.String, "model": pl.String, "issued": pl.Int64, "target": pl.Int64})
FORECASTS.update(PAYLOAD)
# A live feed adds these to both frames. `arrival` never decreases.
LIVE = pl.Schema({"arrival": pl.Int64, "retained": pl.Boolean, "topic": pl.String})

MIN_TIME = -2_208_988_800_000_000  # 1900
MAX_TIME = 7_258_118_400_000_000  # 2200
CLOCK_SKEW = MINUTE  # a time this little ahead of the wall clock is taken for the present


def symbols_in(*frames: pl.DataFrame) -> list[str]:
    """In order of first appearance."""
    distinct = (frame["symbol"].unique(maintain_order=True).to_list() for frame in frames)
    return list(dict.fromkeys(symbol for symbols in distinct for symbol in symbols))


def among(frame: pl.DataFrame, symbols: Collection[str]) -> pl.Series:
    """Which rows have one of these symbols."""
    return frame["symbol"].is_in([symbol for symbol in symbols_in(frame) if symbol in symbols])
