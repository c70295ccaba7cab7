import random
from collections import Counter

import polars as pl
import pytest

from streameval.model.durations import DAY, HOUR, MINUTE, SECOND
from tests import feeding

NOW = 1_799_073_000_000_000


def feed(desk, prices=(), forecasts=(), now=NOW + 2 * HOUR):
    """The count of refusals for each reason."""
    counts = Counter()
    for refusal in feeding.feed(desk, prices, forecasts, now):
        counts[refusal.reason] += refusal.count
    return counts


def flood(symbol, count):
    return [(symbol, "m", NOW + i, NOW + i + HOUR, 1.0) for i in range(count)]


def test_the_first_symbols_are_kept():
    desk = feeding.desk(max_symbols=100)
    [refusal] = feeding.feed(desk, [(f"S{i}", NOW, 1.0) for i in range(10_000)], now=NOW)
    assert (refusal.reason, refusal.count, refusal.remedy) == (
        "too_many_symbols",
        9900,
        "raise --max-symbols",
    )
    assert desk.results().symbols["symbol"].to_list() == [f"S{i}" for i in range(100)]
    assert not feed(desk, [("S0", NOW + 1, 1.0)])


def test_series():
    desk = feeding.desk(max_series=3)
    assert not feed(desk, forecasts=[("X", "a", NOW, NOW + MINUTE, 1.0)])
    more = [("X", model, NOW, NOW + MINUTE, 1.0) for model in "abc"]
    assert feed(desk, [("X", NOW + MINUTE, 1.0)], more) == {"too_many_series": 2}
    assert {row["model"] for row in feeding.rows(desk)} == {"a"}


def test_pending_forecasts_and_held_prices_share_a_symbols_limit():
    desk = feeding.desk(max_pending_per_symbol=10)
    assert not feed(desk, [("X", NOW + HOUR + i, 1.0) for i in range(4)], now=NOW)
    assert feed(desk, forecasts=flood("X", 20) + flood("Y", 10), now=NOW) == {"too_many_pending": 14}
    assert feed(desk, [("X", NOW + 2 * HOUR, 1.0)], now=NOW) == {"too_many_pending": 1}
    feed(desk, [("X", NOW + 2 * HOUR, 1.0)])
    assert not feed(desk, forecasts=[("X", "m", NOW + 2 * HOUR, NOW + 3 * HOUR, 1.0)])


def test_a_flood_leaves_room_for_the_others():
    desk = feeding.desk(max_pending=100)
    feed(desk, [("quiet", NOW, 1.0)])
    assert feed(desk, forecasts=flood("loud", 200)) == {"too_many_pending": 110}
    assert feed(desk, forecasts=flood("quiet", 6)) == {"too_many_pending": 1}


def test_many_symbols_with_no_prices_starve_no_new_one():
    desk = feeding.desk(max_pending=20_000, max_pending_per_symbol=1000)
    for number in range(22):
        feed(desk, forecasts=flood(f"dead-{number}", 1100))
    for minute in range(30):
        time = NOW + minute * MINUTE
        assert not feed(desk, [("new", time, 1.0)], [("new", "m", time, time + 5 * MINUTE, 1.0)])


def test_forecasts_that_a_later_issue_has_dropped_count_towards_no_limit():
    desk = feeding.desk(max_pending_per_symbol=1000)
    for minute in range(40):
        time = NOW + minute * MINUTE
        paths = [("X", model, time, time + ahead * MINUTE, 1.0) for model in "mn" for ahead in range(1, 241)]
        assert not feed(desk, [("X", time, 1.0)], paths, now=time)
    assert desk.account().pending > 10_000


def test_a_symbol_that_filled_memory_recovers():
    desk = feeding.desk(max_rows=1000)
    assert feed(desk, [("X", NOW + i * SECOND // 2, 1.0) for i in range(1000)]) == {"too_many_rows": 100}
    assert not feed(desk, [("X", NOW + HOUR, 1.0)])
    desk.prune(NOW)
    assert not feed(desk, [("X", NOW + HOUR + 1, 1.0)], now=NOW + 3 * HOUR)


def test_at_the_limit_dead_models_make_way_for_the_live_one():
    desk = feeding.desk(max_series=60)
    for hour in range(12):
        times = [NOW + hour * HOUR + minute * MINUTE for minute in range(0, 60, 5)]
        prices = [(symbol, time, 1.0) for time in times for symbol in "ABCDEFGHIJ"]
        forecasts = [(symbol, f"run-{hour}", time, time + 5 * MINUTE, 1.0) for symbol, time, _ in prices]
        assert not feed(desk, prices, forecasts, now=NOW + DAY)
    assert {row["model"] for row in feeding.rows(desk)} == {"run-9", "run-10", "run-11"}


@pytest.mark.parametrize(
    "limit",
    [
        {"max_series": 9},
        {"max_series": 15},
        {"max_symbols": 2},
        {"max_pending_per_symbol": 80},
        {"max_pending": 900},
        {"max_rows": 900},
    ],
    ids=str,
)
def test_the_same_records_meet_a_limit_alike_in_any_batching(limit):
    chance, records = random.Random(1), []
    for minute in range(120):
        time = NOW + minute * MINUTE
        for symbol in chance.sample("ABCD", 4):
            lead = chance.choice([1, 5]) * MINUTE
            models = chance.sample(["m", "n", f"run-{minute // 20}"], 2)
            records += [(symbol, model, time, time + lead, chance.random()) for model in models]
            records += [("DEAD", "m", time + n, time + n + lead, 1.0) for n in chance.sample(range(999), 2)]
            records += [(symbol, time, chance.random())]

    def outcome(sizes):
        desk, at, refused = feeding.desk(**limit), 0, 0
        while at < len(records):
            numbered = list(enumerate(records))[at : (at := at + chance.choice(sizes))]
            kinds = [
                [(number, record) for number, record in numbered if len(record) == size] for size in (3, 5)
            ]
            frames = feeding.frames(*([record for _, record in kind] for kind in kinds))
            live = (
                frame.with_columns(
                    arrival=pl.Series([NOW + DAY + number * SECOND // 4 for number, _ in kind], dtype=int)
                )
                for frame, kind in zip(frames, kinds, strict=True)
            )
            refused += sum(refusal.count for refusal in desk.ingest(*live, NOW + 2 * DAY)[1])
        return refused, desk.results().scores.select(
            "symbol", "model", "horizon", "window", "pairs", "median_ae"
        ).rows()

    whole = outcome([len(records)])
    assert whole[0] and whole[1]
    assert outcome([1, 7, 40, 150]) == whole
