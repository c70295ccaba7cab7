"""The two frames that the engine takes.

Times are microseconds since the epoch, between `MIN_TIME` and `MAX_TIME`. Values are finite. Rows stand in the
order received, since the last of two values for one key wins. Only `issued` may be null, for a file that has
no issue time. Names may be an Enum instead of a String, which is faster.
"""

import polars as pl

PRICES = pl.Schema({"symbol": pl.String, "time": pl.Int64, "price": pl.Float64})
# What a forecast says. The engine carries these columns from the frame to the pair without looking at them.
PAYLOAD = pl.Schema({"value": pl.Float64})
FORECASTS = pl.Schema({"symbol": pl.String, "model": pl.String, "issued": pl.Int64, "target": pl.Int64})
FORECASTS.update(PAYLOAD)
# A live feed adds these to both frames. `arrival` never decreases.
LIVE = pl.Schema({"arrival": pl.Int64, "retained": pl.Boolean, "topic": pl.String})

MIN_TIME = -2_208_988_800_000_000  # 1900
MAX_TIME = 7_258_118_400_000_000  # 2200
