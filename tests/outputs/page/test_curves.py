import numpy as np
import pytest

from streameval.model.durations import DAY, HOUR, MINUTE, SECOND
from streameval.outputs.page.curves import curve, gaps


def sessions(days, bars, step):
    return (np.arange(days)[:, None] * DAY + np.arange(bars) * step).ravel()


@pytest.mark.parametrize("size", [2001, 4999, 100_000])
def test_thinning_keeps_both_ends_and_every_spike(size):
    values = np.random.default_rng(0).normal(size=size)
    spikes = np.arange(7, size, 331)
    values[spikes] = 100 * (-1.0) ** np.arange(len(spikes))
    drawn, thinned = curve(np.arange(size), values, None, 2000)
    assert thinned
    assert drawn.height <= 2002
    assert {0, size - 1, *spikes} <= set(drawn["time"])
    assert drawn["time"].is_sorted()
    assert drawn["value"].to_list() == values[drawn["time"]].tolist()


def test_a_zoom_gives_every_point_in_it_and_one_beyond_each_edge():
    times = np.arange(100_000) * SECOND
    drawn, thinned = curve(times, times / SECOND, (500 * SECOND, 600 * SECOND), 2000)
    assert not thinned
    assert drawn["value"].to_list() == list(range(499, 602))


@pytest.mark.parametrize(("bars", "step"), [(390, MINUTE), (7, HOUR)])
def test_nights_are_gaps(bars, step):
    assert gaps(sessions(3, bars, step)).tolist() == [bars - 1, 2 * bars - 1]


def test_jitter_and_a_single_pair_make_no_gap():
    assert not len(gaps(np.random.default_rng(0).exponential(SECOND, 10_000).cumsum().astype(np.int64)))
    assert not len(gaps(np.array([0])))


def test_a_thinned_line_breaks_exactly_at_a_gap():
    times = sessions(2, 20_000, SECOND)
    drawn, _ = curve(times, np.ones(len(times)), None, 100)
    (at,) = drawn["value"].is_null().arg_true()
    assert (drawn["time"][at - 1], drawn["time"][at + 1]) == (19_999 * SECOND, DAY)
