import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import t as student
from statsmodels.api import OLS
from statsmodels.stats.stattools import durbin_watson
from statsmodels.tsa.stattools import diebold_mariano_test

from streameval.engine.figures.significance import significance
from streameval.model.figures import SIGNIFICANCE
from tests.engine.alarm_market import simulate


def by_series(market):
    return significance(np.arange(0, market.value.size, market.value.shape[1]), *market.pairs()[1:])


def of_window(*columns):
    figures = significance(np.array([0]), *columns)
    return [figures[key][0] for key in SIGNIFICANCE]


def equally_good(seed, series, pairs, horizon):
    """By symmetry, a model whose error is the benchmark's of a twin market has a true relative MAE of 1."""
    random = np.random.default_rng(seed)
    totals = random.standard_t(4, (2, series, pairs + horizon)).cumsum(axis=2)
    own, benchmarks = totals[..., horizon:] - totals[..., :-horizon]
    market = simulate(seed, series, pairs, horizon)
    return replace(market, value=market.actual + own, base=market.actual + benchmarks)


def documented_bandwidth(horizon, *errors):
    correlations = [max(1 - durbin_watson(each - each.mean()) / 2, 0) for each in errors]
    lingering = np.mean([(1 + each) / (1 - each) for each in correlations])
    pairs = len(errors[0])
    return max(math.ceil(math.sqrt(pairs)), min(round(max(4 * horizon, 3 * lingering)), pairs // 2))


@pytest.mark.parametrize(("pairs", "horizon"), [(6, 1), (20, 1), (400, 1), (400, 10), (5000, 10)])
@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_statsmodels(pairs, horizon, seed):
    columns = equally_good(seed, 1, pairs, horizon).pairs()[1:]
    value, actual, benchmark = columns[2:]
    low, high, p_value = of_window(*columns)
    width = documented_bandwidth(horizon, value - actual, benchmark - actual)
    share, freedom = width / pairs, 1.5 * pairs / width
    centring = np.sqrt(1 - share + share**2 / 3)

    test = diebold_mariano_test(actual, value, benchmark, lags=width - 1, criterion="mae")
    assert p_value == pytest.approx(2 * student.sf(abs(test.statistic) * centring, freedom), abs=1e-3)

    error, yardstick = abs(value - actual), abs(benchmark - actual)
    influence = error / error.mean() - yardstick / yardstick.mean()
    fit = OLS(influence, np.ones(pairs)).fit(cov_type="HAC", cov_kwds={"maxlags": width - 1})
    assert np.sqrt(low * high) == pytest.approx(error.mean() / yardstick.mean(), rel=1e-9)
    assert np.log(high / low) / 2 == pytest.approx(
        student.isf(0.025, freedom) * fit.bse[0] / centring, rel=5e-3
    )


@pytest.mark.parametrize(("pairs", "horizon"), [(20, 1), (500, 1), (100, 10), (1000, 10)])
def test_luck_is_called_significant_one_time_in_twenty(pairs, horizon):
    figures = by_series(equally_good(10, 2000, pairs, horizon))
    assert 0.03 < np.mean(figures["dm_p_value"] < 0.05) < 0.075
    assert 0.925 < np.mean((figures["relative_mae_low"] < 1) & (figures["relative_mae_high"] > 1)) < 0.97


def test_skill_is_called_significant():
    figures = by_series(simulate(11, 20, 2000))
    assert (figures["dm_p_value"] < 0.01).all()
    assert (figures["relative_mae_high"] < 1).all()


def test_windows_of_any_scale_do_not_disturb_each_other():
    windows = []
    for seed, (pairs, scale) in enumerate([(900, 1e12), (30, 1e-9), (1, 1), (50, 0), (77, 1)]):
        target, issued, *prices = simulate(seed, 1, pairs, 1 + seed).pairs()[1:]
        windows.append([target, issued, *(column * scale for column in prices)])
    starts = np.cumsum([0] + [len(window[0]) for window in windows[:-1]])
    together = significance(starts, *map(np.concatenate, zip(*windows, strict=True)))
    apart = np.array([of_window(*window) for window in windows])
    assert np.isfinite(apart[[0, 1, 4]]).all()
    np.testing.assert_allclose(np.transpose([together[key] for key in SIGNIFICANCE]), apart, rtol=1e-9)


@pytest.mark.parametrize("yardstick", [1e-310, 1e308])
def test_a_window_that_overflows_spoils_no_other(yardstick):
    target, issued, value, actual, base = healthy = simulate(16, 1, 100).pairs()[1:]
    wild = (target, issued, value, actual * 0, yardstick * (base / base.max()))
    together = significance(np.array([0, 100]), *map(np.concatenate, zip(wild, healthy, strict=True)))
    assert [together[key][1] for key in SIGNIFICANCE] == pytest.approx(of_window(*healthy))


def test_pairs_with_no_benchmark_are_left_out():
    market = simulate(12, 3, 100)
    market.base[0] = market.base[2] = market.base[1, :40] = np.nan
    figures = np.transpose([by_series(market)[key] for key in SIGNIFICANCE])
    assert np.isnan(figures[[0, 2]]).all()
    assert figures[1] == pytest.approx(of_window(*(column[140:200] for column in market.pairs()[1:])))


@pytest.mark.parametrize(("pairs", "horizon"), [(1, 1), (5, 1), (20, 10), (1000, 500)])
def test_too_few_independent_pairs_give_nothing(pairs, horizon):
    assert np.isnan(of_window(*simulate(13, 1, pairs, horizon).pairs()[1:])).all()


def test_degenerate_models():
    target, issued, value, actual, base = simulate(14, 1, 100).pairs()[1:]
    np.testing.assert_array_equal(of_window(target, issued, base, actual, base), [1, 1, np.nan])
    assert of_window(target, issued, actual, actual, base)[:2] == [0, 0]
    assert np.isnan(of_window(target, issued, value, actual, actual)[:2]).all()
    assert np.isnan(of_window(target, issued, value, actual, base * np.nan)).all()


def test_no_windows():
    figures = significance(np.array([], np.int64), *simulate(15, 1, 5).pairs(0, 0)[1:])
    assert [len(figures[key]) for key in SIGNIFICANCE] == [0, 0, 0]
