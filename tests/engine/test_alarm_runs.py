from itertools import accumulate

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streameval.engine.alarm.sums import Runs

STEPS = st.lists(st.integers(-1000, 1000), min_size=1, max_size=12)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5000), STEPS), min_size=1, max_size=6))
def test_sums_over_all_runs_equal_a_loop_over_each(cases):
    runs = Runs(np.array([len(steps) for _, steps in cases]))
    arguments = np.concatenate([steps for _, steps in cases]), np.array([carried for carried, _ in cases])

    def looped(add):
        return [total for carried, steps in cases for total in list(accumulate([carried, *steps], add))[1:]]

    assert runs.totals(*arguments).tolist() == looped(lambda total, step: total + step)
    assert runs.cusum(*arguments).tolist() == looped(lambda total, step: max(total + step, 0))
