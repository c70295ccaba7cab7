from streameval.model.durations import HOUR, MINUTE, SECOND
from tests import feeding
from tests.feeding import feed

NOW = 1_799_073_000_000_000


def reasons(refusals):
    return [(refusal.reason, refusal.count) for refusal in refusals]


def flood(symbol, count):
    return [(symbol, "m", NOW + i, NOW + i + HOUR, 1.0) for i in range(count)]


def test_the_first_symbols_are_kept():
    engine = feeding.engine(max_symbols=100)
    refusals = feed(engine, [(f"S{i}", NOW, 1.0) for i in range(10_000)])
    assert reasons(refusals) == [("too_many_symbols", 9900)]
    assert "--max-symbols" in refusals[0].remedy
    assert engine.results().symbols["symbol"].to_list() == [f"S{i}" for i in range(100)]
    assert not feed(engine, [("S0", NOW + 1, 1.0)])


def test_series():
    engine = feeding.engine(max_series=3)
    assert not feed(engine, forecasts=[("X", "a", NOW, NOW + MINUTE, 1.0)])
    more = [("X", model, NOW, NOW + MINUTE, 1.0) for model in "abc"]
    assert sum(count for _, count in reasons(feed(engine, [("X", NOW + MINUTE, 1.0)], more))) == 2
    assert {row["model"] for row in feeding.rows(engine)} == {"a"}


def test_pending_forecasts_and_held_prices_share_a_symbols_limit():
    engine = feeding.engine(max_pending_per_symbol=10)
    assert not feed(engine, [("X", NOW + HOUR + i, 1.0) for i in range(4)], now=NOW)
    assert reasons(feed(engine, forecasts=flood("X", 20) + flood("Y", 10))) == [("too_many_pending", 14)]
    assert reasons(feed(engine, [("X", NOW + 2 * HOUR, 1.0)], now=NOW)) == [("too_many_pending", 1)]
    feed(engine, [("X", NOW + 2 * HOUR, 1.0)], now=NOW + 2 * HOUR)
    assert not feed(engine, forecasts=[("X", "m", NOW + 2 * HOUR, NOW + 3 * HOUR, 1.0)])


def test_a_flood_leaves_room_for_the_others():
    engine = feeding.engine(max_pending=100)
    feed(engine, [("quiet", NOW, 1.0)])
    assert reasons(feed(engine, forecasts=flood("loud", 500))) == [("too_many_pending", 410)]
    assert reasons(feed(engine, forecasts=flood("quiet", 11))) == [("too_many_pending", 1)]
    assert engine.results().account.pending == 100


def test_a_symbol_that_filled_memory_recovers():
    engine = feeding.engine(max_rows=1000)
    assert reasons(feed(engine, [("X", NOW + i * SECOND, 1.0) for i in range(1001)])) == [
        ("too_many_rows", 1)
    ]
    assert not feed(engine, [("X", NOW + HOUR, 1.0)])
    engine.prune(NOW)
    assert not feed(engine, [("X", NOW + HOUR + 1, 1.0)])
