"""Letting go of rows that no late record and no window can need, and of symbols and models that fell silent."""

import numpy as np

from streameval.engine.names import Names
from streameval.engine.pairing.pairs import Pairs
from streameval.engine.pairing.picks import Picks
from streameval.engine.pairing.prices import Prices
from streameval.engine.pairing.tally import Tally
from streameval.engine.rules import Rules
from streameval.model.arrays import FOREVER, NEVER, Ints, Mask, pieces, spans

PRICES_IN_REACH = 300


class Retention:
    """Every pick with a target from its symbol's `floor` on is stored, and two before that.

    So a record that is no older than the floor can be scored exactly from memory.
    """

    floor: Ints
    symbol_idle: Ints  # running time since each last sent anything
    stream_idle: Ints

    def __init__(
        self, names: Names, rules: Rules, prices: Prices, picks: Picks, pairs: Pairs, tally: Tally
    ) -> None:
        self._names, self._rules = names, rules
        self._prices, self._picks, self._pairs, self._tally = prices, picks, pairs, tally
        names.symbols.declare(self, floor=NEVER, symbol_idle=0)
        names.streams.declare(self, stream_idle=0)

    def pass_time(self, microseconds: int) -> None:
        self.symbol_idle += microseconds
        self.stream_idle += microseconds

    def prune(self) -> None:
        prices, floor = self._prices, self.floor
        symbols, series = np.arange(len(floor)), np.arange(len(self._names.series))
        long = np.flatnonzero(prices.stored.length > PRICES_IN_REACH)
        by_count = prices.stored["time"][prices.stored.end(long) - PRICES_IN_REACH]
        reach = np.minimum(by_count, prices.clock[long] - self._rules.lateness)
        floor[long] = np.maximum(floor[long], np.minimum(reach, prices.held.first_times(FOREVER)[long]))
        known_from = np.maximum(prices.known_from, floor - self._rules.lookback)

        series_floor = floor[self._names.symbol_of_series]
        picks, pairs, waiting = self._picks.stored, self._pairs.stored, self._tally.waiting
        picks.drop_before(series, np.maximum(picks.start, picks.find(series, series_floor) - 2))
        # Late records can take away any pair within the reach, and one before it. A count window then slides
        # back over older pairs, and every window needs the pair before its first for a step.
        settled = pairs.find(series, series_floor)
        needed = [
            settled - window.size if window.kind == "count" else self._pairs.window_start(window, series)
            for window in self._rules.parsed_windows
        ]
        pairs.drop_before(series, np.maximum(pairs.start, np.minimum.reduce([settled, *needed]) - 2))
        waiting.drop_before(symbols, waiting.find(symbols, floor))
        prices.prune(known_from, self._bases_before(known_from))
        for timelines in (prices.stored, prices.held, waiting, picks, pairs):
            timelines.tidy()

    def _bases_before(self, times: Ints) -> Ints:
        """The positions of the prices that are the base of a pick issued before its symbol's time."""
        picks, found = self._picks.stored, [np.zeros(0, np.int64)]
        for piece in pieces(picks.length):
            issued = picks["issued"][spans(picks.start[piece], picks.length[piece])]
            symbols = np.repeat(self._names.symbol_of_series[piece], picks.length[piece])
            old = issued < times[symbols]
            positions = self._prices.last_position(symbols[old], issued[old])
            found.append(np.unique(positions[positions >= 0]))
        return np.concatenate(found)

    def silent(self, now: int) -> tuple[Mask, Mask]:
        """The symbols, and the streams, that have been silent too long and have nothing ahead."""
        limit = self._rules.retire_after
        streams: Mask = (self.stream_idle >= limit) & (self._picks.last_target <= now)
        symbols: Mask = (self.symbol_idle >= limit) & (self._prices.held.length == 0)
        symbols[self._names.symbol_of_stream[~streams]] = False
        return symbols, streams
