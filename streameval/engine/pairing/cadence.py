"""How often prices and issues usually come, so that silence shows at any cadence.

A model's silence is measured by its symbol's prices, not the wall clock, in two ways. By time it overshoots at
the first price after a night, and by number of prices in a burst of trading, so the lesser counts.
"""

import numpy as np

from streameval.engine.names import Names
from streameval.engine.pairing.prices import Prices
from streameval.model.arrays import NEVER, Floats, Ints, Rows, run_starts, runs
from streameval.model.frames import CLOCK_SKEW

_FADE = 0.995  # what is left of each earlier gap's weight after one more issue
_GAPS_NEEDED = 2
_RECENT_PRICES = 16


class Cadence:
    heard_issued: (
        Ints  # each stream's newest issue time, or the arrival of an issue that was stamped after that
    )
    # Its symbol's clock and count of prices when it last sent, and the count at its last issue.
    heard_clock: Ints
    heard_prices: Ints
    issue_prices: Ints
    # Fading sums over the gaps between its issues: of 1, the log of their length, their prices, and those squared.
    gap_weight: Floats
    gap_log_time: Floats
    gap_prices: Floats
    gap_prices_squared: Floats

    def __init__(self, names: Names, prices: Prices) -> None:
        self._names, self._prices = names, prices
        names.streams.declare(self, heard_issued=NEVER, heard_clock=NEVER, heard_prices=0, issue_prices=0)
        names.streams.declare(self, gap_weight=0.0, gap_log_time=0.0, gap_prices=0.0, gap_prices_squared=0.0)

    def hear(self, forecasts: Rows) -> None:
        """Learn from forecasts sorted by stream and issue."""
        prices, last_issued = self._prices, self.heard_issued
        first_points = np.flatnonzero(run_starts(forecasts["stream"], forecasts["issued"]))
        stream, issued = forecasts["stream"][first_points], forecasts["issued"][first_points]
        # An issue time in the future would hide every silence until then.
        issued = np.minimum(issued, forecasts["arrival"][first_points] + CLOCK_SKEW)
        symbols = self._names.symbol_of_stream[stream]
        self.heard_clock[stream] = prices.clock[symbols]
        self.heard_prices[stream] = prices.count_before(symbols, prices.stored.end(symbols))

        issues = Rows(stream=stream, issued=issued, symbol=symbols).sorted_by("stream", "issued")
        issues = issues.at(
            run_starts(issues["stream"], issues["issued"])
            & (issues["issued"] > last_issued[issues["stream"]])
        )
        count = prices.count_before(
            issues["symbol"], prices.stored.find(issues["symbol"], issues["issued"] + 1)
        )
        starts, lengths = runs(issues["stream"])
        heard, last = issues["stream"][starts], starts + lengths - 1
        previous_issue, previous_count = np.roll(issues["issued"], 1), np.roll(count, 1)
        previous_issue[starts], previous_count[starts] = last_issued[heard], self.issue_prices[heard]
        self.heard_issued[heard], self.issue_prices[heard] = issues["issued"][last], count[last]

        weight = _FADE ** (np.repeat(last, lengths) - np.arange(issues.size)) * (previous_issue != NEVER)
        between = (count - previous_count).astype(np.float64)
        for sums, term in (
            (self.gap_weight, 1),
            (self.gap_log_time, np.log(issues["issued"] - previous_issue)),
            (self.gap_prices, between),
            (self.gap_prices_squared, between**2),
        ):
            sums[heard] = sums[heard] * _FADE**lengths + np.add.reduceat(weight * term, starts)

    def silence(self) -> Floats:
        """How long each stream has been silent, in its usual gaps between issues; NaN until those are known."""
        prices, symbols = self._prices, self._names.symbol_of_stream
        time = prices.clock[symbols] - self.heard_clock
        count = prices.count_before(symbols, prices.stored.end(symbols)) - self.heard_prices
        with np.errstate(divide="ignore", invalid="ignore"):
            # The geometric mean shrugs off nights. Weighting by size allows for models that issue in bursts.
            usual_time = np.exp(self.gap_log_time / self.gap_weight)
            usual_count = np.fmax(self.gap_prices_squared / self.gap_prices, 1)
        known = self.gap_weight > _GAPS_NEEDED - 0.5
        return np.where(known, np.minimum(time / usual_time, count / usual_count), np.nan)

    def price_interval(self) -> Floats:
        """The median time between each symbol's last prices; NaN with under two."""
        prices = self._prices.stored
        gaps = np.minimum(prices.length, _RECENT_PRICES) - 1
        back = np.arange(_RECENT_PRICES)
        times = prices["time"].take((prices.start + prices.length - 1)[:, None] - back, mode="clip")
        ranked = np.sort(np.where(back[:-1] < gaps[:, None], -np.diff(times), np.nan))
        median: Floats = ranked[np.arange(len(gaps)), np.maximum(gaps, 0) // 2]
        return median
