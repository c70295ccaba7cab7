import numpy as np
import permetrics
import pytest
from scipy import stats
from sklearn import metrics

from streameval.engine.figures.turning import turning_points
from streameval.model.durations import HOUR, MINUTE
from tests import feeding
from tests.compare import same

START = 1_799_073_000_000_000
SHAPE = [10, 11, 10, 11, 13, 15, 17, 15, 13, 11, 10, 11, 10, 11, 10]


def figures(actual, forecast, window="1d"):
    """Of forecasts one minute ahead, fed a pair at a time."""
    engine = feeding.engine(windows=window, horizons="none")
    for minute, (a, f) in enumerate(zip(actual, forecast, strict=True)):
        time = START + minute * MINUTE
        feeding.feed(engine, [("X", time, float(a))], [("X", "m", time - MINUTE, time, float(f))])
        (row,) = feeding.rows(engine)
    return row


@pytest.mark.parametrize(
    ("actual", "forecast", "window", "expected"),
    [
        ([0, 50], [5, 55], "1d", {"mape": 0.1, "zero_prices": 1, "mae": 5}),
        ([0, 0], [1, 2], "1d", {"mape": None, "wape": None, "smape": 2}),
        ([0, 7, 9], [0, 7, 9], "1d", {"smape": 0, "ds": 1}),
        ([-20], [-10], "1d", {"mape": 0.5, "smape": 2 / 3, "ds": None, "moves": 0}),
        ([10, 10, 11, 11], [10, 11, 12, 12], "1d", {"moves": 1, "ds": 1}),
        ([1, 2, 1, 2, 1], [2, 1, 2, 1, 2], "1d", {"ds": 0, "order_free_ds": 1}),
        (SHAPE, [11, *SHAPE[:-1]], "1d", {"ds": 6 / 14, "turning_distance": 1, "turning_lag": 1}),
        (SHAPE, [5] * len(SHAPE), "1d", {"ds": 0, "turning_distance": 10, "turning_lag": None}),
        ([1e9, 3, 5, 5, 5], [0, 1, 2, 3, 4], "3", {"correlation": None}),
        ([0.1, 0.1, 0.1], [1, 2, 4], "3", {"correlation": None}),
        ([1e-320, 1], [1, 1], "1d", {"mape": None, "mae": 0.5}),
        ([1, 2, 3, 4], [1, 3, 2, 5], "2", {"pairs": 2, "moves": 2, "ds": 0.5}),
    ],
)
def test_edge_cases(actual, forecast, window, expected):
    row = figures(actual, forecast, window)
    assert all(same(row[key], value) for key, value in expected.items()), row


def test_a_huge_error_leaves_no_trace():
    assert figures([0, 0, 0, 0], [1e9, 1, 1, 1], "3")["mse"] == 1


def test_copying_the_base_is_exactly_the_benchmark():
    walk = np.random.default_rng(0).normal(size=1500).cumsum().tolist()
    engine = feeding.engine(windows="7d", horizons="none")
    prices = [("X", START + i * MINUTE, price) for i, price in enumerate(walk)]
    feeding.feed(engine, prices, [("X", "m", time, time + MINUTE, price) for _, time, price in prices])
    (row,) = feeding.rows(engine)
    assert (row["relative_mae"], row["theil_u"], row["calls"], row["hit_rate"]) == (1, 1, 0, None)
    assert engine.episodes().is_empty()


def _permetrics(name):
    return lambda a, f: getattr(permetrics.RegressionMetric(a, f), name)()


SECOND_OPINIONS = {
    "mae": metrics.mean_absolute_error,
    "mse": metrics.mean_squared_error,
    "rmse": metrics.root_mean_squared_error,
    "median_ae": metrics.median_absolute_error,
    "mape": metrics.mean_absolute_percentage_error,
    "wape": lambda a, f: metrics.mean_absolute_percentage_error(a, f, sample_weight=abs(a)),
    "correlation": lambda a, f: stats.pearsonr(a, f).statistic,
    "bias": _permetrics("mean_bias_error"),
    "smape": lambda a, f: _permetrics("SMAPE")(a, f) / 100,
    "ds": _permetrics("prediction_of_change_in_direction"),
}


@pytest.mark.parametrize("level", [0, 1e7])
@pytest.mark.parametrize("key", SECOND_OPINIONS)
def test_second_opinions(key, level):
    chance = np.random.default_rng(1)
    actual = level + chance.normal(size=30).cumsum()
    forecast = actual + chance.normal(size=30)
    assert figures(actual, forecast)[key] == pytest.approx(SECOND_OPINIONS[key](actual, forecast), rel=1e-9)


def test_turning_points_name_their_partners():
    points = turning_points(np.array(SHAPE, float), np.array([11, *SHAPE[:-1]], float), span=2, reach=10)
    assert points.filter(kind="peak").select("curve", "index", "partner").rows() == [
        ("actual", 6, 7),
        ("forecast", 7, 6),
    ]


def test_today_starts_at_one_where_midnight_is_skipped():
    one_in_santiago = 1_757_217_600_000_000  # 2025-09-07 04:00 UTC
    engine = feeding.engine(windows="today", horizons="none", timezone="America/Santiago")
    times = [one_in_santiago + hours * HOUR for hours in (-1, 0, 1)]
    feeding.feed(
        engine, [("X", time, 1.0) for time in times], [("X", "m", time - 1, time, 1.0) for time in times]
    )
    assert feeding.rows(engine)[0]["pairs"] == 2


def test_targets_centuries_apart_in_many_feeds():
    engine = feeding.engine(windows="5", horizons="none")
    times = [-2 * 10**15, 7 * 10**15]
    forecasts = [("X", f"m{model}", time - 1, time, 3.0) for model in range(1100) for time in times]
    feeding.feed(engine, [("X", time, 1.0) for time in times], forecasts)
    assert {(row["pairs"], row["mae"]) for row in feeding.rows(engine)} == {(2, 2)}
