"""Carrying the state over to other settings and other engines."""

import numpy as np
import pytest

from streameval.engine.core import Engine
from streameval.engine.storage import merge_tables
from streameval.model.durations import MINUTE
from tests import feeding
from tests.compare import assert_same_scores

NOW = 1_799_073_000_000_000


def market(symbols, minutes, **settings):
    engine = feeding.engine(**settings)
    for symbol in symbols:
        walk = np.random.default_rng(ord(symbol)).normal(size=(minutes, 2)).cumsum(axis=0).tolist()
        ticks = [(NOW + minute * MINUTE, *values) for minute, values in enumerate(walk)]
        forecasts = [
            (symbol, "m", time, time + lead * MINUTE, value) for time, _, value in ticks for lead in (1, 5)
        ]
        feeding.feed(engine, [(symbol, time, price) for time, price, _ in ticks], forecasts)
    engine.prune(NOW)
    return engine


@pytest.mark.parametrize(
    "change",
    [{"windows": "7,2h"}, {"average": "3m"}, {"benchmark": "10m"}, {"turn_span": 1}, {"horizons": "60s"}],
    ids=str,
)
def test_within_the_reach_a_change_is_as_if_it_had_always_been(change):
    engine = market("A", 200)
    engine.change_rules(feeding.rules(**change))
    assert_same_scores(feeding.rows(engine), feeding.rows(market("A", 200, **change)))


def test_beyond_the_reach_pairs_are_kept_and_the_change_says_so():
    engine = market("A", 800)
    pairs = [row["pairs"] for row in feeding.rows(engine)]
    notes = engine.change_rules(feeding.rules(average="3m", benchmark="10m"))
    assert [note.split()[0] for note in notes[:2]] == ["--average", "--benchmark"]
    assert [row["pairs"] for row in feeding.rows(engine)] == pairs
    fresh = feeding.rows(market("A", 800, average="3m", benchmark="10m"))
    assert_same_scores(
        *([row for row in rows if row["window"] != "1d"] for rows in (feeding.rows(engine), fresh))
    )


def test_symbols_move_between_engines_with_their_alarms():
    exports = [dict(market(symbols, 500).export()) for symbols in ("AB", "CD")]
    merged, expected = Engine.restore(feeding.rules(), merge_tables(exports, {"B", "C"})), market("BC", 500)
    assert_same_scores(feeding.rows(merged), feeding.rows(expected))
    assert merged.results().symbols.equals(expected.results().symbols)
    assert merged.results().alarms.height > 0
    assert merged.results().alarms.rows() == expected.results().alarms.rows()


def test_an_empty_engine_restarts():
    engine = feeding.engine()
    engine.prune(NOW)
    engine = feeding.restarted(engine)
    assert engine.change_rules(feeding.rules(benchmark="1d", horizons="1m")) == []
    assert engine.scores().is_empty()
    assert engine.pairs("X", "latest", "20").is_empty()
    assert engine.episodes().is_empty()
