"""Giving the pairs of windows their benchmark. It is looked up when they are scored, as it depends on the window."""

import numpy as np

from streameval.engine.names import Names
from streameval.engine.pairing import naive
from streameval.engine.pairing.marks import Marks
from streameval.engine.pairing.pairs import Pairs
from streameval.engine.rules import Rules
from streameval.model import benchmarks
from streameval.model.arrays import FOREVER, Floats, Ints, Mask, Rows


class Benchmarks:
    def __init__(self, names: Names, rules: Rules, pairs: Pairs, marks: Marks) -> None:
        self._names, self._rules, self._pairs, self._marks = names, rules, pairs, marks
        self._rival = benchmarks.rival(rules.benchmark)
        self.choices = naive.NAIVE if rules.benchmark == benchmarks.AUTO else (rules.benchmark,)

    def rivals(self) -> Ints:
        """For each series, that of the benchmark model with the same symbol and horizon, or -1."""
        names = self._names
        if self._rival is None:
            return np.full(len(names.series), -1)
        streams = np.flatnonzero(names.model_of_stream == names.find_model(self._rival))
        of_symbol = np.full(len(names.symbols), -1)
        of_symbol[names.symbol_of_stream[streams]] = streams
        stream = of_symbol[names.symbol_of_series]
        return np.where(stream >= 0, names.find_series(stream, names.horizon_of_series), -1)

    def revision(self) -> Ints:
        """It changes for a series whenever its pairs do, or its rival's."""
        own, rivals = self._pairs.revision, self.rivals()
        return own + np.where(rivals >= 0, (own[rivals] + 1) << 32, 0)

    def is_benchmark(self, series: Ints) -> Mask:
        found: Mask = self.rivals()[series] == series
        return found

    def join(self, series: Ints, lengths: Ints, pairs: Rows, before: Rows) -> Ints:
        """Set the `benchmark` of windows laid end to end, and of the pair before each. Returns their `choices`."""
        choice = np.zeros(len(series), np.int64)
        if self._rival is not None:
            rivals = self.rivals()[series]
            pairs["benchmark"] = self._forecast_of(np.repeat(rivals, lengths), pairs["target"])
            before["benchmark"] = self._forecast_of(rivals, before["target"])
        elif not self._rules.lag:
            pairs["benchmark"], before["benchmark"] = pairs["base"], before["base"].copy()
            before["symbol"] = self._names.symbol_of_series[series]
            if self._marks.wanted[before["symbol"]].any():
                pairs["symbol"] = np.repeat(before["symbol"], lengths)
                choice, pairs["benchmark"] = naive.hardest(pairs, lengths, self._earlier)
                for seasonal in np.unique(choice[choice > 0]).tolist():
                    these = choice == seasonal
                    before["benchmark"][these] = naive.seasonal(seasonal, before.at(these), self._earlier)
        return choice

    def for_alarm(self, made: Rows, watched_to: Ints) -> Rows:
        """The pairs that new ones let the alarm see, each with the benchmark that it goes by."""
        if self._rival is None:
            return made if self._rules.lag else Rows(made, benchmark=made["base"])
        # A rival's forecast may come last, so its pairs bring those of the other models with them.
        rivals, stored = self.rivals(), self._pairs.stored
        changed_from = np.full(len(rivals), FOREVER)
        np.minimum.at(changed_from, made["owner"], made["target"])
        changed_from = np.minimum(changed_from, np.where(rivals >= 0, changed_from[rivals], FOREVER))
        series = np.flatnonzero(changed_from < FOREVER)
        first = stored.find(series, np.maximum(changed_from, watched_to + 1)[series])
        rows = stored.read(series, first, stored.end(series))
        rival = rivals[rows["owner"]]
        # The benchmark model can go bad too, which only the base can show.
        against = np.where(rival == rows["owner"], rows["base"], self._forecast_of(rival, rows["target"]))
        return Rows(rows, benchmark=against)

    def _forecast_of(self, series: Ints, targets: Ints) -> Floats:
        return np.where(series >= 0, self._pairs.stored.value_at("value", series, targets), np.nan)

    def _earlier(self, symbols: Ints, targets: Ints, lag: int) -> Floats:
        return self._marks.actual_at(symbols, self._rules.before(targets, lag))
