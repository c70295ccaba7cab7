"""Counting where the records went.

Series keep only some of a path, so pending and unmatched forecasts are counted on a timeline of their own:
`waiting` holds, for each target of a symbol, the number of forecasts that still have no actual.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from streameval.engine.columns.register import Tables
from streameval.engine.names import Names
from streameval.engine.pairing.horizons import LATEST_NUMBER
from streameval.engine.pairing.prices import Prices
from streameval.engine.results import Account
from streameval.engine.rules import Rules
from streameval.model.arrays import NEVER, NO_ISSUE, Ints, Rows, one_key, runs, spans, totals
from streameval.model.refusals import KINDS, Kind

_STRAY_LEADS_KEPT = 200


class Tally:
    # Each symbol's forecasts: those that the prices have not reached, and those passed with and without an actual.
    pending: Ints
    matched: Ints
    unmatched: Ints
    counted_to: Ints  # the last target that has been settled. A retraction can take the clock back before it.
    waiting_from: Ints  # unmatched forecasts with an earlier target are no longer on the timeline
    # Each model's forecasts: all of them, and those that came when their actual was known.
    accepted: Ints
    backdated: Ints

    def __init__(self, names: Names, rules: Rules, prices: Prices) -> None:
        self._names, self._delay, self._prices = names, rules.delay, prices
        names.symbols.declare(self, pending=0, matched=0, unmatched=0, counted_to=NEVER, waiting_from=NEVER)
        names.models.declare(self, accepted=0, backdated=0)
        self.waiting = names.symbols.declare_timelines("waiting", {"target": np.int64, "count": np.int64})
        self._totals: Counter[str] = Counter()
        self._stray_leads: Counter[int] = Counter()

    def count_records(self, kind: Kind, accepted: int = 0, replaced: int = 0) -> None:
        self._totals[f"accepted_{kind}"] += accepted
        self._totals[f"replaced_{kind}"] += replaced

    def count_pairs(self, pairs: Rows) -> None:
        self._totals["pairs"] += pairs.size
        self._totals["copied"] += int(np.count_nonzero(pairs["value"] == pairs["actual"]))
        self._totals["unmoved"] += int(np.count_nonzero(pairs["unmoved"]))

    def count_forecasts(self, forecasts: Rows) -> None:
        self.count_records("forecast", accepted=forecasts.size)
        self.accepted += totals(self._names.model_of_stream[forecasts["stream"]], len(self.accepted))
        self._count_stray_leads(forecasts)

    def settle(self, changed_from: Ints, settled_before: Ints) -> None:
        """After new prices, pending forecasts become matched or unmatched, and unmatched ones may be matched."""
        waiting, settled = self.waiting, self._prices.settled_to()
        self.counted_to = np.maximum(self.counted_to, settled)
        touched = np.flatnonzero(changed_from <= settled)
        first = waiting.find(touched, changed_from[touched])
        lengths = waiting.find(touched, settled[touched] + 1) - first
        if not lengths.any():
            return
        positions, symbols = spans(first, lengths), np.repeat(touched, lengths)
        target, count = waiting["target"][positions], waiting["count"][positions]
        was_pending = count * (target > settled_before[symbols])
        matched = count * (self._prices.actual_position(symbols, target) >= 0)
        self.pending -= totals(symbols, len(settled), was_pending)
        self.unmatched += totals(symbols, len(settled), was_pending - matched)
        self.matched += totals(symbols, len(settled), matched)
        waiting["count"][positions] -= matched

    def place(self, symbols: Ints, targets: Ints) -> None:
        """Count forecasts that replace none as pending, matched or unmatched."""
        if not len(symbols):
            return
        _, first, counts = np.unique(one_key(symbols, targets), return_index=True, return_counts=True)
        rows = Rows(owner=symbols[first], target=targets[first], count=counts)
        pending = rows["target"] > self._prices.settled_to()[rows["owner"]]
        matched = ~pending & (self._prices.actual_position(rows["owner"], rows["target"]) >= 0)
        for sums, which in (
            (self.pending, pending),
            (self.matched, matched),
            (self.unmatched, ~pending & ~matched),
        ):
            np.add.at(sums, rows["owner"][which], rows["count"][which])
        if not matched.all():
            owners, cut, rows = self.waiting.merge(rows.at(~matched))
            starts, _ = runs(rows["owner"], rows["target"])
            self.waiting.write(
                owners, cut, Rows(rows.at(starts), count=np.add.reduceat(rows["count"], starts))
            )

    def count_late(self, forecasts: Rows) -> None:
        """Forecasts that wait for a rebuild count as matched, until that finds otherwise."""
        self.count_forecasts(forecasts)
        self.matched += totals(forecasts["owner"], len(self.matched))
        due = forecasts["target"] <= self._prices.settled_to()[forecasts["owner"]]
        self.backdated += totals(self._names.model_of_stream[forecasts["stream"][due]], len(self.backdated))

    def prune(self, symbols: Ints, keep_from: Ints) -> None:
        waiting = self.waiting
        rows = waiting.read(symbols, waiting.find(symbols, keep_from), waiting.end(symbols))
        waiting.write(symbols, waiting.start[symbols], rows.at(rows["count"] > 0))
        self.waiting_from[symbols] = np.maximum(self.waiting_from[symbols], keep_from)

    def count_backdated(self, forecasts: Rows, new_prices: Rows, settled_before: Ints) -> None:
        """Count the forecasts that arrived after their actual. Both batches are in order of arrival."""
        due = forecasts["target"] <= self._prices.settled_to()[forecasts["owner"]]
        if not due.any():
            return
        rows = Rows({name: forecasts[name] for name in ("owner", "stream", "target", "arrival")}).at(due)
        ticks = pl.DataFrame({name: new_prices[name] for name in ("owner", "arrival", "time")})
        clock_then = (
            pl.DataFrame({"owner": rows["owner"], "arrival": rows["arrival"]})
            .join_asof(
                ticks.with_columns(pl.col("time").cum_max().over("owner")),
                on="arrival",
                by="owner",
                allow_exact_matches=False,
                check_sortedness=False,
            )["time"]
            .fill_null(NEVER)
            .to_numpy()
        )
        rows = rows.at(rows["target"] <= np.maximum(clock_then - self._delay, settled_before[rows["owner"]]))
        streams = rows["stream"][self._prices.actual_position(rows["owner"], rows["target"]) >= 0]
        self.backdated += totals(self._names.model_of_stream[streams], len(self.backdated))

    def _count_stray_leads(self, forecasts: Rows) -> None:
        stray = (forecasts["horizon"] == LATEST_NUMBER) & (forecasts["issued"] != NO_ISSUE)
        if not stray.any():
            return
        leads = pl.Series("lead", (forecasts["target"] - forecasts["issued"])[stray]).value_counts()
        # Jittering leads are counted together: to the second, or the millisecond below that.
        lead = pl.col("lead")
        grain = pl.when(lead >= 1_000_000).then(1_000_000).otherwise(1000)
        rounded = leads.group_by(((lead + grain // 2) // grain * grain).alias("lead")).agg(
            pl.col("count").sum()
        )
        self._stray_leads.update(dict(rounded.top_k(_STRAY_LEADS_KEPT, by="count").iter_rows()))
        if len(self._stray_leads) > 2 * _STRAY_LEADS_KEPT:
            self._stray_leads = Counter(dict(self._stray_leads.most_common(_STRAY_LEADS_KEPT)))

    def account(self, stored_rows: int) -> Account:
        return Account(
            accepted=Counter({kind: self._totals[f"accepted_{kind}"] for kind in KINDS}),
            replaced=Counter({kind: self._totals[f"replaced_{kind}"] for kind in KINDS}),
            pending=int(self.pending.sum()),
            unmatched=int(self.unmatched.sum()),
            held=int(self._prices.held.length.sum()),
            stray_leads=self._stray_leads.copy(),
            pairs_made=self._totals["pairs"],
            copied=self._totals["copied"],
            unmoved=self._totals["unmoved"],
            rows=stored_rows,
        )

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        yield "totals", pl.DataFrame(list(self._totals.items()), {"key": str, "count": int}, orient="row")
        leads = list(self._stray_leads.items())
        yield "stray_leads", pl.DataFrame(leads, {"key": int, "count": int}, orient="row")

    def load(self, tables: Tables) -> None:
        self._totals = Counter(dict(tables["totals"].iter_rows()))
        self._stray_leads = Counter(dict(tables["stray_leads"].iter_rows()))
