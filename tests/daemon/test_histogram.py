import numpy as np

from streameval.daemon.histogram import Histogram


def test_a_histogram_counts_each_value_up_to_its_bound():
    family = Histogram().add(np.array([0.005, 0.006, -1, 1000])).family("wait", "")
    counts = {sample.labels.get("le", sample.name): sample.value for sample in family.samples}
    assert (counts["0.005"], counts["0.01"], counts["300.0"], counts["+Inf"]) == (2, 3, 3, 4)
    assert counts["wait_sum"] == 1000.011
