"""Showing the engine's pairs to the alarm: each one once, as it was first made."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from streameval.engine.alarm.detector import Alarm
from streameval.engine.columns.register import Tables
from streameval.engine.names import Names
from streameval.engine.pairing.benchmarks import Benchmarks
from streameval.engine.results import SERIES_KEY
from streameval.engine.rules import Rules
from streameval.model.arrays import NEVER, Ints, Rows, known_issue, run_ends

_PREFIX = "alarm."


class Watch:
    watched_to: Ints  # the last target of each series that the alarm has seen

    def __init__(self, names: Names, rules: Rules, benchmarks: Benchmarks, *, on: bool) -> None:
        self._names, self._benchmarks, self._on = names, benchmarks, on
        self.alarm = Alarm(rules.false_alarms)
        names.series.declare(self, watched_to=NEVER)

    def see(self, pairs: Rows) -> None:
        if not self._on:
            return
        pairs = self._benchmarks.for_alarm(pairs, self.watched_to)
        new = pairs.at((pairs["target"] > self.watched_to[pairs["owner"]]) & ~np.isnan(pairs["benchmark"]))
        if new.size:
            issued = known_issue(new["issued"], new["target"])
            self.alarm.update(
                new["owner"], new["target"], issued, new["value"], new["actual"], new["benchmark"]
            )
            last = run_ends(new["owner"])
            self.watched_to[new["owner"][last]] = new["target"][last]

    def start_anew(self, series: Ints) -> None:
        self.alarm.forget(series)
        self.watched_to[series] = NEVER

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        keys = self._names.stored_series_table()
        for name, table in self.alarm.export().items():
            yield _PREFIX + name, keys[table["series"]].hstack(table.drop("series"))

    def load(self, tables: Tables) -> None:
        numbers = self._names.stored_series_table().with_columns(series=pl.int_range(pl.len()))
        self.alarm.load(
            {
                name.removeprefix(_PREFIX): numbers.join(tables[name], on=SERIES_KEY, maintain_order="right")
                for name in tables
                if name.startswith(_PREFIX)
            }
        )
