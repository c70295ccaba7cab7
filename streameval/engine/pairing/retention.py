"""What memory holds of each symbol's past, and letting go of the rest.

Every pick that a record from `floor` on can touch is stored, so such a record is scored exactly from memory. An
older one needs a rebuild from the history, unless the prices around it are gone from there too.
"""

from dataclasses import replace

import numpy as np

from streameval.engine.names import Names
from streameval.engine.pairing.benchmarks import Benchmarks
from streameval.engine.pairing.marks import Marks
from streameval.engine.pairing.pairs import Pairs
from streameval.engine.pairing.picks import Picks
from streameval.engine.pairing.prices import Prices
from streameval.engine.pairing.tally import Tally
from streameval.engine.rules import Rules
from streameval.model.arrays import FOREVER, NEVER, Ints, Mask, known_issue, pieces, spans, totals
from streameval.model.benchmarks import SEASONAL_REACH
from streameval.model.durations import MINUTE


class Retention:
    floor: Ints
    earliest_recent: Ints  # the earliest time among the records that came late since the last pruning
    gone_from: Ints  # the stretch whose records were once held, and are now neither here nor in the history
    gone_to: Ints
    kept_from: Ints  # each series' pairs from this target on are all in memory
    symbol_idle: Ints  # running time since each last sent anything
    stream_idle: Ints

    def __init__(
        self,
        names: Names,
        rules: Rules,
        prices: Prices,
        picks: Picks,
        pairs: Pairs,
        tally: Tally,
        marks: Marks,
        benchmarks: Benchmarks,
    ) -> None:
        self._names, self._rules = names, rules
        self._prices, self._picks, self._pairs, self._tally = prices, picks, pairs, tally
        self._marks, self._benchmarks = marks, benchmarks
        names.symbols.declare(self, floor=NEVER, earliest_recent=FOREVER, gone_from=FOREVER, gone_to=NEVER)
        names.symbols.declare(self, symbol_idle=0)
        names.streams.declare(self, stream_idle=0)
        names.series.declare(self, kept_from=NEVER)

    def pass_time(self, microseconds: int) -> None:
        self.symbol_idle += microseconds
        self.stream_idle += microseconds

    def note_lateness(self, symbols: Ints, times: Ints) -> None:
        """A feed that is always late keeps the floor low, so that it needs one rebuild and not many."""
        late = times < self._prices.clock[symbols] - self._rules.lateness
        np.minimum.at(self.earliest_recent, symbols[late], times[late])

    def is_gone(self, symbols: Ints, times: Ints) -> Mask:
        gone: Mask = (self.gone_from[symbols] <= times) & (times < self.gone_to[symbols])
        return gone

    def lose(self, symbols: Ints, first: Ints, last: Ints) -> None:
        """The history no longer has these stretches. What lies above the floor is still whole in memory."""
        end = np.minimum(last + 1, self.floor[symbols])
        lost = first < end
        np.minimum.at(self.gone_from, symbols[lost], first[lost])
        np.maximum.at(self.gone_to, symbols[lost], end[lost])

    def recover(self, symbols: Ints, first: Ints, last: Ints) -> None:
        """The history has these stretches again. One that reaches the end of what was gone shortens that."""
        healed = (first < self.gone_to[symbols]) & (last >= self.gone_to[symbols] - 1)
        self.gone_to[symbols[healed]] = first[healed]
        none_left = self.gone_to <= self.gone_from
        self.gone_from[none_left], self.gone_to[none_left] = FOREVER, NEVER

    def prune(self, chosen: Mask) -> None:
        """Raise the floor of the chosen symbols, and drop what no window and no record above it can need."""
        prices, rules, symbol_of = self._prices, self._rules, self._names.symbol_of_series
        reach = np.minimum.reduce(
            [prices.clock - rules.lateness, prices.held.first_times(FOREVER), self.earliest_recent]
        )
        self.floor = np.where(chosen, np.maximum(self.floor, reach), self.floor)
        self.earliest_recent[chosen] = FOREVER
        # The first target that can still change.
        first_open = np.minimum(self.floor - rules.delay, prices.settled_to())

        series = np.flatnonzero(chosen[symbol_of])
        picks, pairs, open_from = self._picks.stored, self._pairs.stored, first_open[symbol_of[series]]
        picks.drop_before(series, np.maximum(picks.start[series], picks.find(series, open_from) - 2))
        # Late records can take away any pair above the floor, and one before it. A count window then slides
        # back over older pairs, and every window needs the pair before its first for a step.
        closed = pairs.find(series, open_from)
        needed = [
            closed - window.size if window.kind == "count" else self._pairs.window_start(window, series)
            for window in rules.parsed_windows
        ]
        first = self._with_rivals(series, np.minimum.reduce([closed, *needed]) - 2)
        cut = first > pairs.start[series]
        self.kept_from[series[cut]] = pairs["target"][first[cut]]
        pairs.drop_before(series[cut], first[cut])

        symbols = np.flatnonzero(chosen)
        self._tally.prune(symbols, np.minimum(first_open, prices.clock - rules.longest_duration)[symbols])
        oldest = first_open.copy()
        np.minimum.at(oldest, symbol_of, pairs.first_times(FOREVER))
        self._marks.advance(symbols, oldest[symbols] - SEASONAL_REACH, first_open[symbols])
        known_from = np.where(
            chosen, np.maximum(prices.known_from, first_open - rules.lookback), prices.known_from
        )
        prices.prune(known_from, self._bases_before(known_from))
        for timelines in (prices.stored, prices.held, self._tally.waiting, self._marks.stored, picks, pairs):
            timelines.tidy()

    def _with_rivals(self, series: Ints, first: Ints) -> Ints:
        """A benchmark model keeps its pairs as far back as any model that is measured against it."""
        pairs, rivals = self._pairs.stored, self._benchmarks.rivals()[series]
        served = (rivals >= 0) & (pairs.length[series] > 0)
        if not served.any():
            return first
        since = np.full(len(pairs.length), FOREVER)
        np.minimum.at(since, rivals[served], pairs["target"][np.maximum(first, pairs.start[series])[served]])
        return np.minimum(first, pairs.find(series, since[series]))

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

    def needed_from(self) -> Ints:
        """The time of each symbol's earliest record that a window or a pending forecast rests on."""
        earliest = np.minimum(
            self._prices.stored.first_times(FOREVER), self._prices.held.first_times(FOREVER)
        )
        for timelines in (self._picks.stored, self._pairs.stored):
            for piece in pieces(timelines.length):
                positions = spans(timelines.start[piece], timelines.length[piece])
                issued = known_issue(timelines["issued"][positions], timelines["target"][positions])
                symbols = np.repeat(self._names.symbol_of_series[piece], timelines.length[piece])
                np.minimum.at(earliest, symbols, issued - self._rules.lookback)
        earliest[self._marks.wanted] -= SEASONAL_REACH
        return earliest

    def short_of_past(self) -> Ints:
        """For each symbol with a window that reaches past its pairs in memory, a target to rebuild it from.

        It is FOREVER for the others. How far back a count window reaches is not known, so each try doubles the span.
        """
        names, pairs, settled = self._names, self._pairs.stored, self._prices.settled_to()
        wanted = np.full(len(names.symbols), FOREVER)
        series = np.flatnonzero(self.kept_from > self._picks.first_issued[names.stream_of_series])
        starts = [self._pairs.window_start(window, series) for window in self._rules.parsed_windows]
        short = series[np.minimum.reduce(starts) == pairs.start[series]]
        symbols = names.symbol_of_series[short]
        span = np.maximum(
            2 * (settled[symbols] - self.kept_from[short]), self._rules.longest_duration * 9 // 8
        )
        np.minimum.at(wanted, symbols, np.minimum(settled[symbols] - span, self.kept_from[short] - MINUTE))
        # Where the clock has gone back, targets that were settled are pending again.
        wanted = np.where(self._tally.counted_to > settled, np.minimum(wanted, settled), wanted)
        np.minimum(wanted, self.short_of_marks(), out=wanted)
        return wanted.clip(NEVER)

    def short_of_marks(self, changed_from: Ints | None = None) -> Ints:
        """The same for the actuals of a week before the windows, as after a symbol's first long lead.

        Given `changed_from`, it looks only at the series whose new pairs may lack them.
        """
        marks, pairs, symbol_of = self._marks, self._pairs.stored, self._names.symbol_of_series
        oldest = np.full(len(self._names.symbols), FOREVER)
        if not marks.wanted.any():
            return oldest
        covered_from = np.where(marks.wanted, marks.marked_from + SEASONAL_REACH, NEVER)
        since = pairs.first_times(FOREVER) if changed_from is None else changed_from
        series = np.flatnonzero((since < covered_from[symbol_of]) & (pairs.length > 0))
        if len(series):
            starts = [self._pairs.window_start(window, series) for window in self._rules.parsed_windows]
            before = np.maximum(np.minimum.reduce(starts) - 1, pairs.start[series])
            # No rebuild can help the pairs whose records are gone.
            before = np.maximum(before, pairs.find(series, self.gone_to[symbol_of[series]]))
            found = before < pairs.end(series)
            np.minimum.at(oldest, symbol_of[series[found]], pairs["target"][before[found]])
        return np.where(oldest < covered_from, oldest - SEASONAL_REACH, FOREVER)

    def silent(self, now: int) -> tuple[Mask, Mask]:
        """The symbols, and the streams, that have been silent too long and have nothing ahead."""
        limit = self._rules.retire_after
        streams: Mask = (self.stream_idle >= limit) & (self._picks.last_target <= now)
        symbols: Mask = (self.symbol_idle >= limit) & (self._prices.held.length == 0)
        symbols[self._names.symbol_of_stream[~streams]] = False
        return symbols, streams

    def expired(self) -> Mask:
        """The products that no longer trade, wait for nothing, and are in no window."""
        names, prices, pairs = self._names, self._prices, self._pairs.stored
        if not self._rules.expiring:
            return np.zeros(len(names.symbols), np.bool_)
        series = np.arange(len(names.series))
        # A late record can make a count window slide back, so it is given a few pairs of room.
        windows = [
            replace(each, size=each.size + 4 * (each.kind == "count")) for each in self._rules.parsed_windows
        ]
        starts = [self._pairs.window_start(window, series) for window in windows]
        in_windows = totals(
            names.symbol_of_series, len(names.symbols), pairs.end(series) - np.minimum.reduce(starts)
        )
        quiet = prices.clock < prices.market_clock - max(self._rules.lateness, self._rules.longest_duration)
        expired: Mask = quiet & (in_windows == 0) & (self._tally.pending == 0) & (prices.held.length == 0)
        return expired
