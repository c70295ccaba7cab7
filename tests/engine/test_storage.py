"""Carrying the state over to other settings and other engines, where there is no history to help."""

import numpy as np
import pytest

from streameval.engine import storage
from streameval.engine.core import Engine
from streameval.model.durations import DAY, MINUTE
from tests import feeding
from tests.compare import assert_same_scores

NOW = 1_799_073_000_000_000


def market(symbols, minutes, **settings):
    desk = feeding.desk(lateness="5h", **settings)
    for symbol in symbols:
        walk = np.random.default_rng(ord(symbol)).normal(size=(minutes, 2)).cumsum(axis=0).tolist()
        ticks = [(NOW + minute * MINUTE, *values) for minute, values in enumerate(walk)]
        forecasts = [
            (symbol, "m", time, time + lead * MINUTE, value) for time, _, value in ticks for lead in (1, 5)
        ]
        feeding.feed(desk, [(symbol, time, price) for time, price, _ in ticks], forecasts, now=NOW + DAY)
    desk.prune(NOW)
    return desk


@pytest.mark.parametrize(
    "change",
    [{"windows": "7,2h"}, {"average": "3m"}, {"benchmark": "10m"}, {"turn_span": 1}, {"horizons": "60s"}],
    ids=str,
)
def test_within_the_lateness_a_change_is_as_if_it_had_always_been(change):
    desk = market("A", 200)
    desk.change(*feeding.markets(lateness="5h", **change))
    assert_same_scores(feeding.rows(desk), feeding.rows(market("A", 200, **change)))


def test_older_pairs_are_kept_and_the_change_says_so():
    desk = market("A", 800)
    pairs = [row["pairs"] for row in feeding.rows(desk)]
    assert desk.change(*feeding.markets(average="3m", benchmark="10m"))
    assert [row["pairs"] for row in feeding.rows(desk)] == pairs
    fresh = feeding.rows(market("A", 800, average="3m", benchmark="10m"))
    assert_same_scores(
        *([row for row in rows if row["window"] != "1d"] for rows in (feeding.rows(desk), fresh))
    )


def test_symbols_move_between_engines_with_their_alarms():
    exports = [dict(market(symbols, 500).engines["default"].export()) for symbols in ("AB", "CD")]
    merged = Engine(feeding.rules(), storage.only(storage.joined(exports), "symbol", {"B", "C"}))
    expected = market("BC", 500).engines["default"]
    assert_same_scores(feeding.rows(merged), feeding.rows(expected))
    assert merged.results().symbols.equals(expected.results().symbols)
    assert merged.results().alarms.height > 0
    assert merged.results().alarms.rows() == expected.results().alarms.rows()


def test_a_symbol_takes_its_pairs_and_its_alarm_to_another_market():
    desk = market("AB", 800)
    before = desk.results()
    desk.change(*feeding.markets(lateness="5h", markets={"own": {"symbols": "A"}}))
    after = feeding.restarted(desk).results()
    assert after.symbols.select("symbol", "market").rows() == [("A", "own"), ("B", "default")]
    assert_same_scores(after.scores.to_dicts(), before.scores.drop("market").to_dicts())
    assert (after.alarms.rows(), after.account) == (before.alarms.rows(), before.account)


def test_an_empty_desk_restarts():
    desk = feeding.desk()
    desk.prune(NOW)
    desk = feeding.restarted(desk)
    assert not desk.change(*feeding.markets(benchmark="1d", horizons="1m"))
    assert desk.results().scores.is_empty()
    assert desk.pairs("X", "latest", "20").is_empty()
    assert desk.episodes().is_empty()
