"""Signs that files which were read without a fault will still give wrong figures."""

import shlex
from collections.abc import Iterator

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import one_line, quote
from streameval.inputs.records import Batch
from streameval.model.durations import format_duration
from streameval.model.offsets import steady_offset
from streameval.model.text import counted
from streameval.settings import Settings

# What vendors write where they have no price.
_MARKS = [
    0.0,
    -1.0,
    -99.0,
    *(sign * (10.0**digits - less) for sign in (1, -1) for digits in range(3, 10) for less in (1, 0.01)),
]
_SYMBOLS_TRIED = 5


def odd_prices(prices: pl.DataFrame, column: str) -> Iterator[str]:
    """Marks for "no data" that lie far from the prices around them. Power really trades at 0 and -1."""
    price, marked = pl.col("price"), pl.col("price").is_in(_MARKS)
    symbols = prices["symbol"].filter(prices["price"].is_in(_MARKS)).unique()
    if symbols.is_empty():
        return
    sound = pl.when(~marked).then(price)
    gap = pl.min_horizontal((price - sound.forward_fill()).abs(), (price - sound.backward_fill()).abs())
    far = (gap > 50 * price.filter(~marked).diff().abs().mean()) & (sound.count() >= 10)
    odd = (
        prices.filter(pl.col("symbol").is_in(symbols.implode()))
        .sort("time", maintain_order=True)
        .filter(marked & far.over("symbol"))
    )
    if len(odd):
        marks = [f"{mark:.12g}" for mark in odd["price"].unique(maintain_order=True)]
        first = odd["time"].head(1).cast(pl.Datetime("us"))[0]
        yield (
            f"{counted(len(odd), 'price')} of {' or '.join(marks)}, far from those around, may stand for no data: "
            f"the first is of {quote(odd['symbol'][0])} at {first:%F %T}. They are scored as they are. To leave "
            f"them out, set --price-where {shlex.quote(one_line(column) + '!=' + '|'.join(marks))}"
        )


def missed_prices(batch: Batch, settings: Settings, dated_targets: bool) -> Iterator[str]:
    """Targets that miss their prices by a steady offset, in a few symbols from all over the forecasts."""
    if settings.average or batch.prices.is_empty():
        return
    flag, shift = (
        ("--target-shift", settings.target_shift)
        if dated_targets
        else ("--issued-shift", settings.issued_shift)
    )
    symbols = batch.forecasts["symbol"]
    for symbol in symbols.gather_every(len(symbols) // _SYMBOLS_TRIED + 1).unique(maintain_order=True):
        times, targets = _of(batch.prices, symbol, "time"), _of(batch.forecasts, symbol, "target")
        if offset := steady_offset(times.to_numpy(), targets.to_numpy(), settings.max_price_age):
            yield f"For {quote(symbol)}, {offset.advice(flag, shift)}"
            return


def _of(frame: pl.DataFrame, symbol: str, column: str) -> pl.Series:
    names = frame["symbol"]
    if isinstance(names.dtype, pl.Enum) and symbol not in names.dtype.categories:
        return frame[column].clear()
    return frame[column].filter(names == symbol).unique()


def start_against_end(prices: pl.DataFrame, columns: tuple[str, str], *, prices_at_start: bool) -> str:
    """What to say where the columns of the prices' times and of the targets name opposite ends of a period."""
    steps = np.sort(np.diff(np.sort(_of(prices, prices["symbol"][0], "time").to_numpy())))
    length = format_duration(int(steps[(len(steps) - 1) // 2])) if len(steps) else "to a period's length"
    theirs, ours, flag = ("start", "end", "price") if prices_at_start else ("end", "start", "target")
    return (
        f"prices are stamped at a period's {theirs} ({quote(columns[0])}) and forecasts at its {ours} "
        f"({quote(columns[1])}), so each forecast meets the price of the wrong period; set --{flag}-shift {length}"
    )
