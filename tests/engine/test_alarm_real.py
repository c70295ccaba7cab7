import numpy as np
import pytest

from tests.engine.alarm_real import CASES, delays, scored_engine, watched_series
from tests.needs import shared_data


@pytest.mark.parametrize("case", CASES)
def test_daily_patterns_in_power_prices_stay_within_the_budget(case):
    engine = scored_engine(shared_data(), case)
    assert len(engine.results().alarms) >= 8
    assert len(engine.episodes()) <= engine.results().scores["pairs"].sum() / 10_000


def test_doubled_errors_of_day_ahead_models_are_found_within_a_month():
    engine = scored_engine(shared_data(), "German, `--benchmark 7d`")
    assert np.median([delay for pairs in watched_series(engine) for delay in delays(pairs)]) < 30 * 24
