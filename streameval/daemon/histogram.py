"""A histogram of seconds that takes a whole array at once, where prometheus-client's takes one value."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.utils import floatToGoString

_BOUNDS = np.array([0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, np.inf])


@dataclass(frozen=True)
class Histogram:
    counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(len(_BOUNDS), np.int64))
    total: float = 0

    def add(self, seconds: NDArray[np.float64]) -> "Histogram":
        seconds = seconds.clip(0)
        counts = np.bincount(np.searchsorted(_BOUNDS, seconds), minlength=len(_BOUNDS))
        return Histogram(self.counts + counts, self.total + float(seconds.sum()))

    def family(self, name: str, help: str) -> HistogramMetricFamily:
        buckets = list(zip(map(floatToGoString, _BOUNDS), self.counts.cumsum().tolist(), strict=True))
        return HistogramMetricFamily(name, help, buckets=buckets, sum_value=self.total)
