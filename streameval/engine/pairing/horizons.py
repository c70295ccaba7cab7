"""Which horizon a lead belongs to."""

from itertools import pairwise

import numpy as np

from streameval.model.arrays import FOREVER, Ints
from streameval.model.durations import parse_duration

LATEST = "latest"  # the horizon that holds whichever forecast was in force at each target
LATEST_NUMBER = 0


class Horizons:
    """Horizon 0 is `latest`. The others ascend, and each takes the leads within a band around it."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = (LATEST, *names)
        leads = [parse_duration(name) for name in names]
        self.lead = np.array([0, *leads], dtype=np.int64)
        # Two horizons are relatively as near at their harmonic mean. Whole numbers keep ties exact.
        splits = [0, *(2 * short * long // (short + long) for short, long in pairwise(leads)), FOREVER]
        edges = []
        for lead, (below, above) in zip(leads, pairwise(splits), strict=False):
            edges += [max(2 * lead // 3, below) + 1, min((4 * lead - 1) // 3, above) + 1]
        self._edges = np.array(edges, dtype=np.int64)
        self._between_edges = np.zeros(len(edges) + 1, dtype=np.int64)
        self._between_edges[1::2] = np.arange(1, len(self.names))

    def __len__(self) -> int:
        return len(self.names)

    def of(self, leads: Ints) -> Ints:
        """The number of each lead's horizon: `LATEST_NUMBER` where no other takes it."""
        return self._between_edges[np.searchsorted(self._edges, leads, side="right")]
