"""The automatic benchmark and a model as the benchmark, as a live feed meets them. `test_promise` has the rest."""

import numpy as np
import pytest

from streameval.model.durations import DAY, HOUR, MINUTE
from tests import feeding, reference
from tests.compare import assert_same_scores
from tests.daemon.stepper import Stepper
from tests.promise import START

MIDNIGHT = START // DAY * DAY


def hours(days, lead, period=24, offset=0):
    """Prices every quarter of an hour that drift and repeat by `period` hours, and a forecast of each hour."""
    chance = np.random.default_rng(0)
    shape = chance.uniform(0, 50, 4 * period)
    prices = [
        ("X", MIDNIGHT + offset + n * 15 * MINUTE, float(shape[n % len(shape)] + n / 300 + chance.normal()))
        for n in range(96 * days)
    ]
    return prices, [("X", "m", time - lead, time, 25.0) for _, time, _ in prices[::4]]


@pytest.mark.parametrize(
    ("feed", "window", "chosen"),
    [
        (hours(16, 40 * MINUTE), "2d", "1d"),
        (hours(16, 39 * MINUTE), "2d", "no-change"),
        (hours(16, HOUR, offset=MINUTE), "2d", "no-change"),
        (hours(16, HOUR), "13", "1d"),
        (hours(16, HOUR), "12", "no-change"),
        (hours(16, HOUR, period=168), "2d", "7d"),
        (hours(13, HOUR, period=168), "13d", "no-change"),
        (hours(16, 25 * HOUR), "2d", "7d"),
        (hours(16, 7 * DAY + HOUR), "2d", "no-change"),
    ],
)
def test_the_choice_holds_while_old_prices_leave_memory(feed, window, chosen):
    prices, forecasts = feed
    engine = feeding.engine(windows=window, horizons="none")
    feeding.feed(engine, [], forecasts)
    for day in range(0, len(prices), 96):
        feeding.feed(engine, prices[day : day + 96])
        engine.prune()
        engine = feeding.restarted(engine)
    assert engine.account().rows < 400
    assert [row["benchmark"] for row in feeding.rows(engine)] == [chosen]
    assert_same_scores(feeding.rows(engine), reference.scores(prices, forecasts, engine.rules))


def test_short_leads_keep_nothing_more_for_it():
    sizes = []
    for benchmark in ("auto", "no-change"):
        engine = feeding.engine(benchmark=benchmark)
        feeding.feed(engine, *hours(9, 30 * MINUTE))
        engine.prune()
        sizes.append({name: table.height for name, table in engine.export()})
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("comes_by", ["a first long lead", "a change of settings"])
def test_the_history_supplies_the_week_before_and_its_corrections(tmp_path, comes_by):
    prices, forecasts = hours(16, HOUR, period=168)
    forecasts, by_settings = forecasts[-20:], comes_by == "a change of settings"
    with Stepper(
        tmp_path, windows="1d", horizons="none", benchmark="no-change" if by_settings else "auto"
    ) as daemon:

        def assert_exact():
            assert [row["benchmark"] for row in daemon.rows()] == ["7d"]
            assert_same_scores(
                daemon.rows(), reference.scores(prices, forecasts, feeding.rules(**daemon.given))
            )

        daemon.send(prices[:-96])
        daemon.save()
        daemon.send(forecasts + prices[-96:])
        if by_settings:
            daemon.save()
            daemon.restart(benchmark="auto")
        assert_exact()
        daemon.save()
        prices.append(("X", forecasts[5][3] - 7 * DAY, 0.0))
        daemon.send(prices[-1:])
        assert_exact()


def test_a_benchmark_model_keeps_its_pairs_for_a_slower_one():
    prices, forecasts = hours(3, HOUR)
    forecasts += [("X", "slow", issued, target, 30.0) for _, _, issued, target, _ in forecasts[::8]]
    engine = feeding.engine(benchmark="model:m", windows="5", horizons="none")
    feeding.feed(engine, prices, forecasts)
    engine.prune()
    assert_same_scores(feeding.rows(engine), reference.scores(prices, forecasts, engine.rules))


@pytest.mark.parametrize("rival_comes", ["first", "last"])
def test_the_alarm_goes_by_the_benchmark_model_whenever_its_forecast_comes(rival_comes):
    chance = np.random.default_rng(0)
    engine = feeding.engine(benchmark="model:old", horizons="none", false_alarms=0.01)
    for batch in range(12):
        times = [MIDNIGHT + n * MINUTE for n in range(100 * batch, 100 * batch + 100)]
        # Prices jump so far that against no-change both models are all but perfect throughout.
        prices = [("X", time, 1000 * chance.normal()) for time in times]
        old, new = (
            [("X", model, time - MINUTE, time, price + noise * chance.normal()) for _, time, price in prices]
            for model, noise in (("old", 1), ("new", 1 if batch < 10 else 4))
        )
        for forecasts in (old, new) if rival_comes == "first" else (new, old):
            feeding.feed(engine, prices, forecasts)
    assert engine.results().alarms.select("model", "degraded").rows() == [("new", True), ("old", False)]
