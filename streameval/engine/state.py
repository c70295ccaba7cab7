"""All that the engine remembers, as parts. Each declares its own arrays, and knows only the parts before it."""

from collections.abc import Iterator

import polars as pl

from streameval.engine.alarm.watch import Watch
from streameval.engine.columns.register import Tables
from streameval.engine.names import Names
from streameval.engine.pairing.cadence import Cadence
from streameval.engine.pairing.horizons import Horizons
from streameval.engine.pairing.pairs import Pairs
from streameval.engine.pairing.picks import Picks
from streameval.engine.pairing.prices import Prices
from streameval.engine.pairing.retention import Retention
from streameval.engine.pairing.tally import Tally
from streameval.engine.rules import Rules
from streameval.model.arrays import Ints, totals


class State:
    def __init__(self, rules: Rules, tables: Tables | None = None) -> None:
        """Empty, or from the tables of an export that was made under the same rules."""
        self.rules = rules
        self.names = names = Names(Horizons(rules.horizons))
        self.prices = Prices(names, rules)
        self.picks = Picks(names)
        self.pairs = Pairs(names, rules, self.prices, self.picks)
        self.tally = Tally(names, self.prices)
        self.cadence = Cadence(names, self.prices, self.picks)
        self.retention = Retention(names, rules, self.prices, self.picks, self.pairs, self.tally)
        self.watch = Watch(names, rules, self.pairs)
        if tables:
            for part in (names, self.tally, self.watch):
                part.load(tables)

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """One table at a time, so that a snapshot needs little memory beside the state."""
        for part in (self.names, self.tally, self.watch):
            yield from part.export()

    def stored_rows(self) -> Ints:
        """Each symbol's prices and pairs."""
        pairs = totals(self.names.symbol_of_series, len(self.names.symbols), self.pairs.stored.length)
        return self.prices.stored.length + pairs
