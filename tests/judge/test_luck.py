"""Luck gets a verdict at most 7 times in 100, and skill gets one. `benchmarks/verdicts.py` runs more windows."""

import numpy as np
import polars as pl
import pytest

from streameval.model.durations import DAY, HOUR, MINUTE
from tests.judge.simulated import EQUALS, Trial, a_tenth_better, day_ahead, steps_ahead, swapped_by_days
from tests.needs import shared_data


@pytest.fixture
def chance():
    return np.random.default_rng(1)


@pytest.mark.parametrize("kind", EQUALS)
def test_a_model_as_good_as_its_benchmark_seldom_gets_a_verdict(chance, kind):
    simulate, options = EQUALS[kind]
    trial = simulate(chance, 2, 1000, **options)
    assert trial.falsely_judged() <= 0.07
    assert trial.unissued().falsely_judged() <= 0.07


@pytest.mark.parametrize("kind", EQUALS)
def test_of_equal_models_one_is_seldom_behind(chance, kind):
    simulate, options = EQUALS[kind]
    trial = simulate(chance, 3, 500, **options)
    assert trial.behind().any(axis=1).mean() <= 0.07
    assert trial.unissued().behind().any(axis=1).mean() <= 0.07


def test_more_models_give_luck_no_more_chances(chance):
    assert steps_ahead(chance, 20, 300, pairs=200).behind().any(axis=1).mean() <= 0.07


@pytest.mark.parametrize("days", [2, 7, 30])
def test_german_errors_swapped_by_whole_days(chance, days):
    german = pl.read_csv(shared_data("epf-germany.csv"))
    actual, model = german["Real price"].to_numpy(), german["DNN Ensemble"].to_numpy()
    trial = swapped_by_days(chance, (model - actual)[168:], actual[:-168] - actual[168:], 1000, days)
    assert trial.falsely_judged() <= 0.07
    assert trial.unissued().falsely_judged() <= 0.07


def test_one_weekdays_curves_count_by_the_day_too(chance):
    trial = day_ahead(chance, 2, 1000, days=12)
    weekly = Trial(trial.errors, trial.target + trial.target // DAY * 6 * DAY, trial.issued)
    assert weekly.unissued().falsely_judged() <= 0.07


@pytest.mark.parametrize("step", [MINUTE, 15 * MINUTE, HOUR])
def test_a_model_a_tenth_better_is_called_so(chance, step):
    trial = a_tenth_better(chance, 500, step)
    assert (trial.verdicts() == "better").mean() >= 0.8
    assert (trial.unissued().verdicts() == "better").mean() >= 0.8
    assert trial.behind()[:, 1].mean() >= 0.8


def test_a_frozen_model_cannot_hide_behind_its_lingering_errors(chance):
    trial = steps_ahead(chance, 2, 100, pairs=500)
    trial.errors[0] = trial.errors[1].cumsum(axis=1)
    assert (trial.verdicts() == "worse").all()
