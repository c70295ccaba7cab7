"""Forecasts whose targets keep missing the times of their prices by the same amount."""

from dataclasses import dataclass

import numpy as np

from streameval.model.arrays import Ints
from streameval.model.durations import format_duration


@dataclass(frozen=True)
class Offset:
    after: int  # the price before a target
    before: int  # the next price

    def advice(self, flag: str, shift: int = 0, *, of_prices: bool = False) -> str:
        """`flag` is the setting that moves the targets, or else the prices, and `shift` its present value."""
        way = -1 if of_prices else 1
        ways = [
            (self.after, "after", "the one before", shift - way * self.after),
            (self.before, "before", "the next", shift + way * self.before),
        ]
        (gap, side, _, nearer), (_, _, other, further) = sorted(ways)
        return (
            f"targets lie a steady {format_duration(gap)} {side} a price. If they are for that price, set "
            f"{flag}={format_duration(nearer)}; if for {other}, {flag}={format_duration(further)}. "
            "A longer --max-price-age could score them against the wrong period."
        )


def steady_offset(price_times: Ints, targets: Ints, max_age: int) -> Offset | None:
    """The offset that most targets of one symbol share, if it costs them their price. Any order will do.

    It does if the price before is older than `max_age`, or if the next price is only just missed.
    """
    times, targets = np.unique(price_times), np.unique(targets)
    if len(times) < 2 or len(targets := targets[(targets >= times[0]) & (targets <= times[-1])]) < 2:
        return None
    at = np.searchsorted(times, targets, side="right") - 1
    gaps = targets - times[at]
    after = int(np.sort(gaps)[len(gaps) // 2])
    if not after or (gaps == after).mean() < 0.75:
        return None
    before = int((times[at[gaps == after] + 1] - targets[gaps == after]).min())
    return Offset(after, before) if after > max_age or 10 * before < after else None
