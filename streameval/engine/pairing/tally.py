"""Counting the forecasts that made no pair, or that came too late to be forecasts.

Series keep only some of a path, so the counts come from a timeline of their own: `waiting` holds, for each
target of a symbol, the number of forecasts that still have no actual.
"""

from collections import Counter

import numpy as np
import polars as pl

from streameval.engine.pairing import prices
from streameval.engine.pairing.horizons import LATEST
from streameval.engine.state import State
from streameval.model.arrays import NEVER, NO_ISSUE, Ints, Rows, one_key, runs, spans, totals

_STRAY_LEADS_KEPT = 200


def settle(state: State, changed_from: Ints, old_clock: Ints) -> None:
    """After new prices: pending forecasts become matched or unmatched, and unmatched ones may become matched."""
    waiting, clock = state.waiting, state.symbols["clock"]
    touched = np.flatnonzero(changed_from <= clock)
    first = waiting.find(touched, changed_from[touched])
    lengths = waiting.find(touched, clock[touched] + 1) - first
    if not lengths.any():
        return
    positions, symbols = spans(first, lengths), np.repeat(touched, lengths)
    target, count = waiting["target"][positions], waiting["count"][positions]
    was_pending = count * (target > old_clock[symbols])
    matched = count * (prices.actual_position(state, symbols, target) >= 0)
    state.symbols["pending"][:] -= totals(symbols, len(clock), was_pending)
    state.symbols["unmatched"][:] += totals(symbols, len(clock), was_pending - matched)
    state.symbols["matched"][:] += totals(symbols, len(clock), matched)
    waiting["count"][positions] -= matched


def add(state: State, symbols: Ints, targets: Ints) -> None:
    """Count forecasts that replace none."""
    if not len(symbols):
        return
    _, first, counts = np.unique(one_key(symbols, targets), return_index=True, return_counts=True)
    rows = Rows(owner=symbols[first], target=targets[first], count=counts)
    pending = rows["target"] > state.symbols["clock"][rows["owner"]]
    matched = ~pending & (prices.actual_position(state, rows["owner"], rows["target"]) >= 0)
    for name, which in (("pending", pending), ("matched", matched), ("unmatched", ~pending & ~matched)):
        np.add.at(state.symbols[name], rows["owner"][which], rows["count"][which])
    if not matched.all():
        owners, cut, rows = state.waiting.merge(rows.at(~matched))
        starts, _ = runs(rows["owner"], rows["target"])
        state.waiting.write(owners, cut, Rows(rows.at(starts), count=np.add.reduceat(rows["count"], starts)))


def count_backdated(state: State, forecasts: Rows, new_prices: Rows, old_clock: Ints) -> None:
    """Count, by model, the forecasts that arrived after their actual. Both batches are in order of arrival."""
    due = forecasts["target"] <= state.symbols["clock"][forecasts["owner"]]
    if not due.any():
        return
    rows = Rows({name: forecasts[name] for name in ("owner", "feed", "target", "arrival")}).at(due)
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
    rows = rows.at(rows["target"] <= np.maximum(clock_then, old_clock[rows["owner"]]))
    feeds = rows["feed"][prices.actual_position(state, rows["owner"], rows["target"]) >= 0]
    state.models["backdated"][:] += totals(state.feeds["model"][feeds], len(state.models))


def count_stray_leads(state: State, forecasts: Rows) -> None:
    stray = (forecasts["horizon"] == LATEST) & (forecasts["issued"] != NO_ISSUE)
    if not stray.any():
        return
    leads = pl.Series("lead", (forecasts["target"] - forecasts["issued"])[stray]).value_counts()
    # Jittering leads are counted together: to the second, or the millisecond below that.
    lead = pl.col("lead")
    grain = pl.when(lead >= 1_000_000).then(1_000_000).otherwise(1000)
    rounded = leads.group_by(((lead + grain // 2) // grain * grain).alias("lead")).agg(pl.col("count").sum())
    state.stray_leads.update(dict(rounded.top_k(_STRAY_LEADS_KEPT, by="count").iter_rows()))
    if len(state.stray_leads) > 2 * _STRAY_LEADS_KEPT:
        state.stray_leads = Counter(dict(state.stray_leads.most_common(_STRAY_LEADS_KEPT)))
