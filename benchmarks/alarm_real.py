"""The alarm on real power prices: `python -m benchmarks.alarm_real FOLDER`.

FOLDER holds epf-germany.csv, aemo-prices.csv and aemo-forecasts.csv. Nobody has marked the true faults in them,
so it counts all alarms on the data as it is, and then doubles each series' errors from several points on.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table
from tests.engine.alarm_real import CASES, degraded_pairs, delays, scored_engine, watched_series


def row(folder, case):
    engine = scored_engine(folder, case)
    watched = list(watched_series(engine))
    degraded = np.concatenate([degraded_pairs(pairs) for pairs in watched])
    found = np.array([delay for pairs in watched for delay in delays(pairs)])
    return (
        case,
        f"{len(watched)} of {len(engine.results().scores)}",
        f"{len(degraded):,}",
        str(len(engine.episodes())),
        f"{degraded.mean():.1%}",
        f"{np.isfinite(found).sum()} of {len(found)}",
        f"{np.median(found):.0f}" if np.isfinite(np.median(found)) else "–",
    )


if __name__ == "__main__":
    print_table(
        ["data", "series watched", "their pairs", "alarms", "alarm on", "doublings found", "median delay"],
        (row(Path(sys.argv[1]), case) for case in CASES),
    )
