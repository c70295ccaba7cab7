"""Clocks, lateness, held prices, retained messages, silence and retirement."""

from itertools import permutations

import pytest

from streameval.model.arrays import FOREVER
from streameval.model.durations import DAY, HOUR, MINUTE, SECOND
from tests import feeding
from tests.feeding import feed

NOW = 1_799_073_000_000_000


def latest(engine, key="mae"):
    return next(row[key] for row in feeding.rows(engine) if row["horizon"] == "latest")


def account(engine):
    return engine.results().account


def reasons(refusals):
    return [(refusal.reason, refusal.count) for refusal in refusals]


def minutes(engine, first, last, models="m", symbol="X"):
    """A live feed of a price each minute, and a forecast for the next."""
    for time in range(NOW + first * MINUTE, NOW + last * MINUTE, MINUTE):
        assert not feed(
            engine, [(symbol, time, 1.0)], [(symbol, m, time, time + MINUTE, 2.0) for m in models], now=time
        )


def test_any_arrival_order():
    one, two = NOW + MINUTE, NOW + 2 * MINUTE
    messages = [
        {"forecasts": [("X", "m", NOW, two, 20.0)]},
        {"forecasts": [("X", "m", NOW, one, 10.0)]},
        {"prices": [("X", one, 11.0)]},
        {"prices": [("X", two, 19.0)]},
    ]
    for order in permutations(messages):
        engine = feeding.engine()
        for message in order:
            feed(engine, **message)
        assert (latest(engine), latest(engine, "pairs")) == (1, 2)


def test_a_target_after_the_close_is_unmatched_until_a_late_price_fills_the_hole():
    engine = feeding.engine()
    feed(engine, [("X", NOW, 5.0)], [("X", "m", NOW, NOW + 5 * MINUTE, 6.0)])
    assert (account(engine).pending, account(engine).unmatched) == (1, 0)
    feed(engine, [("X", NOW + 17 * HOUR, 9.0)])
    assert (account(engine).pending, account(engine).unmatched, feeding.rows(engine)) == (0, 1, [])
    feed(engine, [("X", NOW + 5 * MINUTE, 8.0)])
    assert (account(engine).unmatched, latest(engine)) == (0, 2)
    assert engine.results().symbols["matched"].item() == 1


def test_a_future_price_is_held_until_its_time_and_empties_no_window():
    engine = feeding.engine(windows="10m")
    minutes(engine, -3, 1)
    feed(engine, [("X", NOW + HOUR, 7.0)], now=NOW)
    assert (account(engine).held, engine.next_release, latest(engine, "pairs")) == (1, NOW + HOUR, 3)
    engine = feeding.restarted(engine)
    feed(engine, now=NOW + HOUR - 1)
    assert account(engine).held == 1
    feed(engine, now=NOW + HOUR)
    assert (account(engine).held, engine.next_release, latest(engine, "pairs")) == (0, FOREVER, 0)


def test_a_correction_of_a_held_price_wins():
    engine = feeding.engine()
    due = NOW + HOUR
    feed(engine, [("X", due, 7.0)], [("X", "m", NOW, due, 10.0)], now=NOW)
    feed(engine, [("X", due, 9.0)], now=due - SECOND)
    feed(engine, now=due)
    assert latest(engine) == 1


def test_a_price_weeks_ahead_is_refused_with_its_topic():
    (refusal,) = feed(feeding.desk(), [("X", NOW + 15 * DAY, 1.0), ("X", NOW, 1.0)], now=NOW)
    assert (refusal.reason, refusal.count, refusal.where) == ("too_far_ahead", 1, "a/topic")


def test_with_no_history_a_record_may_be_as_late_as_the_lateness():
    for lateness, oldest in (("10m", 389), ("6h", 39)):
        desk, now = feeding.desk(lateness=lateness), NOW + DAY
        feed(desk, [("X", NOW + minute * MINUTE, 1.0) for minute in range(400)], now=now)
        desk.prune(now)
        edge = NOW + oldest * MINUTE
        assert not feed(desk, [("X", edge, 2.0)], [("X", "m", edge, edge + MINUTE, 1.0)], now=now)
        late = feed(desk, [("X", edge - 1, 2.0)], [("X", "m", edge - 1, edge + MINUTE, 1.0)], now=now)
        assert reasons(late) == [("too_late", 1)] * 2


def test_a_forecast_issued_years_ahead_is_refused():
    issued = NOW + 3650 * DAY
    refusals = feed(feeding.desk(), forecasts=[("X", "m", issued, issued + MINUTE, 1.0)], now=NOW)
    assert reasons(refusals) == [("too_far_ahead", 1)]


def test_an_issue_time_in_the_future_hides_no_silence():
    engine = feeding.engine()
    feed(engine, forecasts=[("X", "m", NOW + 9 * DAY, NOW + 10 * DAY, 1.0)], now=NOW - MINUTE)
    minutes(engine, 0, 20)
    minutes(engine, 20, 50, models="")
    [(last_issued, silence)] = engine.results().streams.select("last_issued", "silence").rows()
    assert last_issued == NOW + 19 * MINUTE
    assert silence == pytest.approx(30, abs=4)


def test_an_average_is_right_price_by_price():
    engine = feeding.engine(average="30m", max_price_age="5m")
    for number in range(40):
        time = NOW + number * 5 * MINUTE
        feed(engine, [("X", time, float(number))], [("X", "m", time, time + 5 * MINUTE, 0.0)])
    assert engine.pairs(engine.results().scores.filter(horizon="5m", window="20"))["actual"].to_list() == [
        number - 2.5 for number in range(20, 40)
    ]


def test_a_long_lead_keeps_its_base_when_prices_are_pruned():
    engine = feeding.engine()
    feed(engine, [("X", NOW, 10.0)], [("X", "m", NOW, NOW + DAY, 12.0)])
    feed(engine, [("X", NOW + minute * MINUTE, 50.0) for minute in range(1, 1440)])
    engine.prune()
    assert account(engine).rows < 20
    feed(engine, [("X", NOW + DAY, 14.0)])
    assert latest(engine, "relative_mae") == 0.5


def test_a_retained_message_counts_once_and_replaces_nothing():
    engine = feeding.engine()
    stale = [("X", NOW, 1.0)], [("X", "m", NOW - MINUTE, NOW, 1.0)]
    feed(engine, stale[0] * 2, stale[1] * 2, now=NOW, retained=True)
    feed(engine, [("X", NOW, 5.0)], [("X", "m", NOW - MINUTE, NOW, 8.0)], now=NOW)
    for _ in range(3):
        feed(engine, *stale, now=NOW, retained=True)
    assert latest(engine) == 3
    assert account(engine).accepted == {"price": 2, "forecast": 2}
    assert account(engine).replaced == {"price": 1, "forecast": 1}


def test_backdating_goes_by_arrival_even_within_a_batch():
    engine = feeding.engine()
    prices, forecasts = feeding.frames(
        [("X", NOW, 1.0)], [("X", m, NOW - MINUTE, NOW, 1.0) for m in ("fair", "cheat")]
    )
    engine.ingest(
        prices.with_columns(arrival=prices["time"] + 2),
        forecasts.with_columns(
            arrival=forecasts["target"] + forecasts["model"].replace_strict({"fair": 1, "cheat": 3})
        ),
    )
    feed(engine, forecasts=[("X", "cheat", NOW - HOUR, NOW, 1.0)], now=NOW + 9)
    assert engine.results().models.rows() == [("fair", 1, 0), ("cheat", 2, 2)]


def test_silence_grows_with_the_prices_and_not_overnight():
    def silence():
        return dict(engine.results().streams.select("model", "silence").rows())

    engine = feeding.engine()
    minutes(engine, 0, 20, models="mn")
    feed(engine, [("X", NOW + DAY, 1.0)], now=NOW + DAY)
    assert silence() == {"m": 1, "n": 1}
    minutes(engine, 1441, 1450, models="m")
    assert silence() == {"m": 0, "n": 10}
    assert engine.results().symbols["price_interval"].item() == MINUTE


def test_retirement_needs_running_time_and_no_target_ahead():
    def streams():
        return engine.results().streams.select("symbol", "model").rows()

    engine = feeding.desk(retire_after="1h")
    minutes(engine, 0, 3, models="mn")
    minutes(engine, 0, 3, symbol="dead")
    feed(engine, forecasts=[("waits", "m", NOW, NOW + 30 * DAY, 1.0)], now=NOW)
    engine.prune(NOW + 20 * DAY)
    assert len(streams()) == 4
    engine.pass_time(HOUR)
    minutes(engine, 3, 4)
    kept = [row for row in feeding.rows(engine) if (row["symbol"], row["model"]) == ("X", "m")]
    engine = feeding.restarted(engine)
    engine.prune(NOW + 20 * DAY)
    assert streams() == [("X", "m"), ("waits", "m")]
    assert engine.results().symbols["symbol"].to_list() == ["X", "waits"]
    assert feeding.rows(engine) == kept


def test_results_do_not_change_once_handed_out():
    engine = feeding.engine()
    minutes(engine, 0, 3)
    results = engine.results()
    frames = (results.scores, results.symbols, results.streams, results.models)
    before = [frame.rows() for frame in frames]
    minutes(engine, 3, 9)
    engine.results()
    assert [frame.rows() for frame in frames] == before
