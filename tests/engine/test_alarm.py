from dataclasses import replace
from io import BytesIO

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from streameval.engine.alarm.detector import Alarm
from tests.engine.alarm_market import FAULTS, STEP, hard_markets, simulate

PAST = 3000
LONGEST_MEDIAN_DELAYS = {
    1: {"bias": 60, "noise": 80, "flipped": 125, "frozen": 30},
    10: {"bias": 300, "noise": 300, "flipped": 330, "frozen": 140},
}


def fed(market, start=0, end=None, alarm=None):
    alarm = alarm or Alarm(1)
    alarm.update(*market.pairs(start, end))
    return alarm


def false_alarms(market, setting=1):
    return len(market.episodes(setting)[0]) * 10_000 / market.value.size


def assert_same(one, other):
    assert_frame_equal(one.episodes(), other.episodes())
    assert_frame_equal(one.status(), other.status(), rel_tol=1e-9, abs_tol=1e-9)


def eventful(horizon=1):
    """Each series has flat prices, an alarm that ended and one that lasts."""
    market = simulate(2000, 4, 6000, horizon).broken("frozen", 2500, 3000).broken("frozen", 5200)
    return replace(market, actual=np.where(np.arange(6000) % 7, market.actual, market.base))


@pytest.mark.parametrize("horizon", [1, 10])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_quickly(fault, horizon):
    series, start, _ = simulate(2001, 60, PAST + 600, horizon).broken(fault, PAST).episodes()
    delays = np.full(60, np.inf)
    np.minimum.at(delays, series[start >= PAST], start[start >= PAST] - PAST + 1)
    assert np.median(delays) <= LONGEST_MEDIAN_DELAYS[horizon][fault]


@pytest.mark.parametrize("horizon", [1, 10])
@pytest.mark.slow
def test_false_alarms_follow_the_setting(horizon):
    market = simulate(2002, 200, 20_000, horizon)
    for setting in (0.1, 1, 10):
        assert setting / 20 < false_alarms(market, setting) <= setting


def test_hard_but_healthy_markets_stay_within_the_budget():
    rates = {name: false_alarms(market) for name, market in hard_markets(2003, 50, 20_000)}
    assert max(rates.values()) <= 1, rates


@pytest.mark.parametrize("horizon", [1, 10])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_alarm_lasts_as_long_as_a_long_fault(fault, horizon):
    recovery = PAST + 40_000
    _, start, end = simulate(2004, 5, recovery + 1500, horizon).broken(fault, PAST, recovery).episodes()
    during = (end > PAST) & (start < recovery)
    # A bias is right whenever the price trends its way, which over ten steps can pass for a recovery.
    assert during.sum() <= (15 if (fault, horizon) == ("bias", 10) else 5)
    assert (np.minimum(end, recovery) - np.maximum(start, PAST))[during].sum() > 0.98 * 5 * 40_000
    ends = end[during & (end >= recovery)]
    assert len(ends) == 5
    assert np.median(ends) - recovery < {1: 200, 10: 800}[horizon]


@pytest.mark.parametrize("share", [0, 0.05])
def test_a_model_that_hugged_the_base_does_not_flap_once_broken(share):
    market = simulate(2015, 10, 8000)
    hugging = replace(market, value=market.base + share * (market.value - market.base))
    assert 10 <= len(hugging.broken("bias", PAST).episodes()[0]) <= 15


def test_lively_spells_do_not_clear_a_bias_of_a_fixed_size():
    _, start, end = simulate(2005, 20, PAST + 10_000).broken("bias", PAST, steady=True).episodes()
    assert (end - np.maximum(start, PAST))[end > PAST].sum() > 0.99 * 20 * 10_000


def test_recovery_is_seen_although_volatility_has_risen_for_good():
    volatility = np.where(np.arange(8000) < 6000, 1, 20)
    _, start, end = simulate(2006, 10, 8000, volatility=volatility).broken("bias", PAST, 6000).episodes()
    ends = end[(start < 6000) & (end >= 6000)]
    assert len(ends) == 10
    assert ends.max() < 7500


def test_a_fault_is_found_among_mostly_flat_prices():
    market = simulate(2016, 10, PAST + 500)
    base, actual = market.base.round(1), market.actual.round(1)
    assert (base == actual).mean() > 0.5
    ticked = replace(market, base=base, actual=actual, value=base + market.value - market.base)
    series, start, _ = ticked.broken("frozen", PAST).episodes()
    assert set(series[start >= PAST]) == set(range(10))


def test_a_model_that_gets_better_raises_no_alarm():
    market = simulate(2007, 5, 4000)
    better = np.where(np.arange(4000) < 500, market.value, (market.value + market.actual) / 2)
    assert (replace(market, value=better).episodes()[1] < 500).all()


@pytest.mark.parametrize("copied", ["base", "actual"])
def test_a_model_with_constant_scores_is_quiet_until_it_breaks(copied):
    market = simulate(2008, 3, 2000)
    series, start, _ = replace(market, value=getattr(market, copied)).broken("bias", 1900).episodes()
    assert series.tolist() == [0, 1, 2]
    assert (start >= 1900).all()


def test_one_wild_forecast_neither_fires_nor_blinds_it():
    market = simulate(2009, 3, 1100).broken("bias", 1000)
    market.value[:, [100, 900]] = 9e14
    series, start, _ = market.episodes()
    assert series.tolist() == [0, 1, 2]
    assert (start >= 1000).all()


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-30, 0), (2.0**30, 0), (1, -100), (-1, 0)])
def test_the_level_and_sign_of_prices_do_not_matter(scale, shift):
    market = eventful()
    moved = {name: getattr(market, name) * scale + shift for name in ("base", "actual", "value")}
    assert_frame_equal(fed(replace(market, **moved)).episodes(), fed(market).episodes())


def test_there_is_no_status_until_there_is_enough_past():
    market = simulate(2010, 50, 200)
    alarm = fed(market, end=150)
    assert alarm.status().is_empty()
    assert fed(market, 150, alarm=alarm).status()["series"].to_list() == list(range(50))


def test_flat_prices_and_a_single_horizon_are_no_past():
    market = simulate(2011, 2, 1000)
    assert fed(replace(market, actual=market.base)).status().is_empty()
    assert fed(simulate(2011, 2, 1000, horizon=1000)).status().is_empty()


def test_the_level_climbs_to_one():
    market = simulate(2012, 1, 1200).broken("flipped", 1000)
    (start,) = market.episodes()[1]
    calm, near, fired = (fed(market, end=end).status().row(0) for end in (1000, start, start + 1))
    assert calm[2] < 0.7 < near[2] < 1
    assert not near[1]
    assert fired == (0, True, 1)


def test_a_changed_setting_applies_at_once():
    alarm = fed(simulate(2013, 20, 1000))
    before = alarm.status()["level"].sum()
    alarm.false_alarms = 100
    assert alarm.status()["level"].sum() > before
    assert alarm.status()["level"].max() < 1


@pytest.mark.parametrize("horizon", [1, 10, 50])
def test_batching_changes_nothing(horizon):
    market, random = eventful(horizon), np.random.default_rng(0)
    pairs = market.pairs()
    # Each series is cut at places of its own, into batches from one pair to hundreds.
    cuts = random.random(market.value.shape) < np.where(np.arange(6000) // 500 % 2, 0.3, 0.005)
    batch = cuts.cumsum(axis=1).ravel()
    piecemeal = Alarm(1)
    for number in range(batch.max() + 2):
        piecemeal.update(*(column[batch == number] for column in pairs))
    assert piecemeal.episodes()["series"].n_unique() == 4
    assert_same(piecemeal, fed(market))


def test_series_do_not_disturb_each_other():
    market = simulate(2014, 30, 9000).broken("noise", 8000, 8500)
    apart = Alarm(1)
    for columns in zip(*(np.split(column, 30) for column in market.pairs()), strict=True):
        apart.update(*columns)
    assert_same(apart, fed(market))


@pytest.mark.parametrize("stop", [0, 100, 2505, 2800, 3020, 6000])
def test_a_restart_changes_nothing(stop):
    market, tables = eventful(), {}
    for name, table in fed(market, end=stop).export().items():
        table.reverse().write_ipc(file := BytesIO())
        tables[name] = pl.read_ipc(file.getvalue())
    restarted = Alarm(1)
    restarted.load(tables)
    assert_same(fed(market, stop, alarm=restarted), fed(market))


def test_pruning_drops_only_episodes_that_ended_long_ago():
    alarm = fed(eventful())
    before = alarm.episodes()
    alarm.prune(np.array([0, 2900, 5000, 9000]) * STEP)
    expected = before.filter((pl.col("series") < 2) | pl.col("end").is_null())
    assert len(expected) < len(before)
    assert_frame_equal(alarm.episodes(), expected)
