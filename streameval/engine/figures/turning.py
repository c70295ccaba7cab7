"""Peaks and troughs of two curves, and how far each lies from the nearest of its kind on the other curve."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from streameval.model.arrays import Floats, Ints, Mask, offsets, spans


@dataclass(frozen=True)
class _Points:
    index: Ints
    window: Ints
    place: Floats  # the index, with windows set so far apart that none is within reach of another
    value: Floats


@dataclass(frozen=True)
class _Match:
    curve: str
    kind: str
    points: _Points
    distance: Floats
    lag: Floats  # to the partner; means nothing where the distance is the reach


def turning_figures(
    actual: Floats, forecast: Floats, lengths: Ints, span: int, reach: int
) -> dict[str, Floats]:
    """For windows laid end to end. Both figures are NaN for a window whose actual never turns."""
    distance, points, lag, partnered, actual_points = np.zeros((5, len(lengths)))
    for match in _matches(actual, forecast, lengths, span, reach):
        window = match.points.window
        count = np.bincount(window, minlength=len(lengths))
        points += count
        distance += np.bincount(window, match.distance, minlength=len(lengths))
        if match.curve == "actual":
            near = match.distance < reach
            actual_points += count
            partnered += np.bincount(window, near, minlength=len(lengths))
            lag += np.bincount(window, match.lag * near, minlength=len(lengths))
    with np.errstate(invalid="ignore"):
        mean_distance = np.where(actual_points > 0, distance / points, np.nan)
        return {"turning_distance": mean_distance, "turning_lag": lag / partnered}


def turning_points(actual: Floats, forecast: Floats, span: int, reach: int) -> pl.DataFrame:
    """Each turning point of one window, with its partner's index if that is nearer than the reach."""
    return pl.concat(
        pl.DataFrame({"index": match.points.index, "lag": match.lag, "distance": match.distance}).select(
            curve=pl.lit(match.curve),
            kind=pl.lit(match.kind),
            index="index",
            partner=pl.when(pl.col("distance") < reach).then(pl.col("index") + pl.col("lag").cast(pl.Int64)),
            distance="distance",
        )
        for match in _matches(actual, forecast, np.array([len(actual)]), span, reach)
    )


def _matches(actual: Floats, forecast: Floats, lengths: Ints, span: int, reach: int) -> Iterator[_Match]:
    starts = offsets(lengths)
    window = np.repeat(np.arange(len(lengths)), lengths)
    inner = np.ones(len(actual), dtype=np.bool_)
    edge = np.minimum(lengths, span)
    inner[spans(starts, edge)] = inner[spans(starts + lengths - edge, edge)] = False

    change = np.append(np.abs(np.diff(actual)), 0)
    change[starts[1:] - 1] = 0
    scale = np.add.reduceat(change, starts) / np.maximum(lengths - 1, 1)

    def points(curve: Floats, above: np.ufunc) -> _Points:
        index = np.flatnonzero(_turns(curve, span, above, inner))
        owner = window[index]
        return _Points(index, owner, (index + owner * reach).astype(np.float64), curve[index])

    for kind, above in (("peak", np.greater), ("trough", np.less)):
        of_actual, of_forecast = points(actual, above), points(forecast, above)
        yield _Match("actual", kind, of_actual, *_nearest(of_actual, of_forecast, scale, reach))
        yield _Match("forecast", kind, of_forecast, *_nearest(of_forecast, of_actual, scale, reach))


def _turns(curve: Floats, span: int, above: np.ufunc, inner: Mask) -> Mask:
    turns = inner.copy()
    for step in range(1, span + 1):
        rose = above(curve[step:], curve[:-step])
        turns[step:] &= rose
        turns[:-step] &= ~rose
    return turns


def _nearest(points: _Points, others: _Points, scale: Floats, reach: int) -> tuple[Floats, Floats]:
    """The distance to the nearest of the others, at most `reach`, and how much later that one is."""
    place = np.concatenate([[-np.inf], others.place, [np.inf]])
    value = np.pad(others.value, 1)
    unit = scale[points.window]
    best, lag = np.full(len(unit), float(reach * reach)), np.zeros(len(unit))
    after = np.searchsorted(place, points.place)
    # Walk outwards, for as long as a candidate is near enough in time alone. Earlier ones win ties.
    for direction, nearer in ((1, np.less), (-1, np.less_equal)):
        active, candidate = np.arange(len(unit)), after - (direction < 0)
        while len(active):
            apart = place[candidate] - points.place[active]
            hopeful = np.flatnonzero(apart * apart <= best[active])
            active, candidate, apart = active[hopeful], candidate[hopeful], apart[hopeful]
            with np.errstate(all="ignore"):
                squared = apart * apart + ((value[candidate] - points.value[active]) / unit[active]) ** 2
            wins = np.flatnonzero(nearer(squared, best[active]))
            best[active[wins]], lag[active[wins]] = squared[wins], apart[wins]
            candidate += direction
    return np.sqrt(best), lag
