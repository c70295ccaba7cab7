"""The definitions of docs/figures.md, written slowly and plainly. It shares no logic with the engine.

Prices are (symbol, time, price) and forecasts (symbol, model, issued, target, value), in the order received.
"""

import math
import statistics
from collections import defaultdict, namedtuple
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from itertools import pairwise
from zoneinfo import ZoneInfo

from streameval.model.durations import DAY, MINUTE, parse_duration

Forecast = namedtuple("Forecast", "issued target value")
Pair = namedtuple("Pair", "target lead f a base benchmark")
EPOCH = datetime.fromtimestamp(0, UTC)


def scores(prices, forecasts, rules):
    ticks, streams = defaultdict(dict), defaultdict(dict)
    for symbol, time, price in prices:
        ticks[symbol][time] = price
    for symbol, model, issued, target, value in forecasts:
        streams[symbol, model][issued, target] = Forecast(issued, target, value)
    series = {}
    for (symbol, model), stream in streams.items():
        clock = clock_of(symbol, prices, rules)
        for horizon in ("latest", *rules.horizons):
            held = (
                in_force(stream.values())
                if horizon == "latest"
                else at_horizon(stream.values(), horizon, rules)
            )
            if pairs := [pair for pick in held if (pair := make_pair(pick, ticks[symbol], clock, rules))]:
                series[symbol, model, horizon] = pairs
    rows = []
    for key, pairs in series.items():
        for window in rules.windows:
            if rules.expiring and window.isdigit():
                first = shared_window_start(series, key, int(window))
            else:
                first = window_start(pairs, window, clock_of(key[0], prices, rules), rules)
            names = dict(zip(("symbol", "model", "horizon"), key, strict=True), window=window)
            symbol, _, horizon = key
            rival = series.get((symbol, rules.benchmark.removeprefix("model:"), horizon), [])
            name, measured = with_benchmark(pairs, first, ticks[symbol], rival, rules)
            rows.append(names | figures(measured, first, rules) | {"benchmark": name})
    return rows


def clock_of(symbol, prices, rules):
    return max((time for name, time, _ in prices if name == symbol or rules.expiring), default=-math.inf)


def delay(rules):
    return rules.average if rules.average and rules.stamp == "start" else 0


def waiting(prices, forecasts, rules):
    """How many distinct forecasts are pending, and how many unmatched."""
    pending = unmatched = 0
    for symbol, _, _, target in {forecast[:4] for forecast in forecasts}:
        ticks = {time: price for name, time, price in prices if name == symbol}
        if clock_of(symbol, prices, rules) < target + delay(rules):
            pending += 1
        elif actual(ticks, target, rules) is None:
            unmatched += 1
    return pending, unmatched


def grouped(forecasts, field):
    groups = defaultdict(list)
    for forecast in sorted(forecasts):
        groups[getattr(forecast, field)].append(forecast)
    return [groups[key] for key in sorted(groups)]


def in_force(forecasts):
    remaining = []
    for issue in grouped(forecasts, "issued"):
        remaining = [older for older in remaining if older.target < issue[0].target] + issue
    for issue, following in pairwise(grouped(remaining, "issued")):
        if (
            len(issue) > 1
            and following[0].target - issue[-1].target < (issue[-1].target - issue[-2].target) / 2
        ):
            remaining.remove(issue[-1])
    return remaining


def at_horizon(forecasts, horizon, rules):
    def off(forecast, name):
        return Fraction(abs(forecast.target - forecast.issued - parse_duration(name)), parse_duration(name))

    def nearest(group):
        return min(group, key=lambda forecast: (off(forecast, horizon), forecast.target - forecast.issued))

    own = [
        forecast
        for forecast in forecasts
        if min(rules.horizons, key=lambda name: (off(forecast, name), parse_duration(name))) == horizon
        and off(forecast, horizon) < Fraction(1, 3)
    ]
    return [
        nearest(group) for group in grouped([nearest(issue) for issue in grouped(own, "issued")], "target")
    ]


def last_time(ticks, time):
    return max((each for each in ticks if each <= time), default=None)


def actual(ticks, target, rules):
    if delay(rules):
        nearest = min((time for time in ticks if time >= target), default=None)
        period = [price for time, price in ticks.items() if target <= time < target + rules.average]
    else:
        nearest = last_time(ticks, target)
        period = [price for time, price in ticks.items() if target - (rules.average or 0) < time <= target]
    if nearest is None or abs(target - nearest) > rules.max_price_age:
        return None
    if not rules.average:
        return ticks[nearest]
    return float(f"{statistics.fmean(period):.12g}") if period else None


def earlier(target, duration, rules):
    if not rules.timezone or duration % parse_duration("1d"):
        return target - duration
    local = (EPOCH + timedelta(microseconds=target)).astimezone(ZoneInfo(rules.timezone))
    return ((local - timedelta(microseconds=duration)).replace(fold=0) - EPOCH) // timedelta(microseconds=1)


def make_pair(pick, ticks, clock, rules):
    if clock < pick.target + delay(rules) or (a := actual(ticks, pick.target, rules)) is None:
        return None
    base = ticks.get(last_time(ticks, pick.issued))
    return Pair(pick.target, pick.target - pick.issued, pick.value, a, base, None)


def with_benchmark(pairs, first, ticks, rival, rules):
    """The name of the benchmark of the window that starts at `first`, and the pairs with it."""

    def having(forecast):
        return [pair._replace(benchmark=forecast(pair)) for pair in pairs]

    def ago(pair, name):
        return actual(ticks, earlier(pair.target, parse_duration(name), rules), rules)

    def seasonal(pair, name):
        short_enough = pair.lead < 2 * DAY if name == "1d" else pair.lead <= 7 * DAY
        return (
            ago(pair, name)
            if pair.target % (5 * MINUTE) == 0 and pair.lead >= 40 * MINUTE and short_enough
            else None
        )

    if rules.benchmark.startswith("model:"):
        forecasts = {pair.target: pair.f for pair in rival}
        return rules.benchmark, having(lambda pair: forecasts.get(pair.target))
    if rules.benchmark not in ("auto", "no-change"):
        return rules.benchmark, having(lambda pair: ago(pair, rules.benchmark))
    held, holder, window = "no-change", having(lambda pair: pair.base), pairs[first:]
    if rules.benchmark == "auto" and window and window[-1].target - window[0].target >= DAY / 2:
        for name in ("1d", "7d") if min(pair.lead for pair in window) <= DAY else ("7d",):
            challenger = having(lambda pair, name=name: seasonal(pair, name))
            if takes_its_place(challenger[first:], holder[first:]):
                held, holder = name, challenger
    return held, holder


def takes_its_place(challenger, holder):
    both = [
        (new, old)
        for new, old in zip(challenger, holder, strict=True)
        if None not in (new.benchmark, old.benchmark)
    ]
    its, theirs = (math.fsum(abs(two[side].benchmark - two[side].a) for two in both) for side in (0, 1))
    return (
        2 * sum(pair.benchmark is not None for pair in challenger) >= len(challenger) and its < 0.95 * theirs
    )


def shared_window_start(series, key, count):
    """In an expiring market, a model's last pairs at a horizon are counted over all products."""
    rivals = [
        (pair.target, other[0]) for other, pairs in series.items() if other[1:] == key[1:] for pair in pairs
    ]
    return len(series[key]) - sum(symbol == key[0] for _, symbol in sorted(rivals)[-count:])


def window_start(pairs, window, clock, rules):
    if window == "all":
        return 0
    if window.isdigit():
        return max(len(pairs) - int(window), 0)
    if window == "today":

        def day(time):
            return (EPOCH + timedelta(microseconds=time)).astimezone(ZoneInfo(rules.timezone or "UTC")).date()

        return sum(day(pair.target) < day(clock) for pair in pairs)
    return sum(pair.target <= clock - delay(rules) - parse_duration(window) for pair in pairs)


def sign(number):
    return (number > 0) - (number < 0)


def ratio(top, bottom):
    return top / bottom if bottom else None


def mean(numbers):
    return ratio(math.fsum(numbers), len(numbers))


def root(number):
    return None if number is None else math.sqrt(number)


def figures(series, first, rules):
    pairs = series[first:]
    steps = list(pairwise(series[max(first - 1, 0) :]))
    moves = [(old, new) for old, new in steps if new.a != old.a]
    a_ways, f_ways = [sign(new.a - old.a) for old, new in moves], [sign(new.f - old.f) for old, new in moves]
    calls = [p for p in pairs if p.base is not None and p.f != p.base and p.a != p.base]
    compared = [p for p in pairs if p.benchmark is not None]
    a, f, errors = [p.a for p in pairs], [p.f for p in pairs], [p.f - p.a for p in pairs]
    correlated = len(pairs) >= 3 and len(set(a)) > 1 and len(set(f)) > 1
    independent = sum(min(1, (new.target - old.target) / new.lead) for old, new in steps) + (first == 0)
    return {
        "pairs": len(pairs),
        "moves": len(moves),
        "lead_seconds": mean([p.lead / 1e6 for p in pairs]),
        "overlap": ratio(len(pairs), independent),
        "ds": mean([one == other for one, other in zip(a_ways, f_ways, strict=True)]),
        "order_free_ds": ratio(sum(min(f_ways.count(way), a_ways.count(way)) for way in (1, -1)), len(moves)),
        "benchmark_ds": mean(
            [
                sign(new.benchmark - old.benchmark) == sign(new.a - old.a)
                for old, new in moves
                if None not in (old.benchmark, new.benchmark)
            ]
        ),
        "calls": len(calls),
        "hit_rate": mean([(p.f > p.base) == (p.a > p.base) for p in calls]),
        "mae": mean([abs(e) for e in errors]),
        "mse": mean([e * e for e in errors]),
        "rmse": root(mean([e * e for e in errors])),
        "median_ae": statistics.median(map(abs, errors)) if pairs else None,
        "bias": mean(errors),
        "mape": mean([abs(p.f - p.a) / abs(p.a) for p in pairs if p.a]),
        "zero_prices": a.count(0),
        "smape": mean([ratio(2 * abs(p.f - p.a), abs(p.a) + abs(p.f)) or 0 for p in pairs]),
        "wape": ratio(sum(map(abs, errors)), sum(map(abs, a))),
        "correlation": statistics.correlation(a, f) if correlated else None,
        "relative_mae": ratio(
            sum(abs(p.f - p.a) for p in compared), sum(abs(p.benchmark - p.a) for p in compared)
        ),
        "theil_u": root(
            ratio(sum((p.f - p.a) ** 2 for p in compared), sum((p.benchmark - p.a) ** 2 for p in compared))
        ),
    } | turning(a, f, rules.turn_span, rules.turn_reach)


def turning(a, f, span, reach):
    def turns(curve, way):
        return [
            i
            for i in range(span, len(curve) - span)
            if all(
                way * curve[i] > way * curve[i - k] and way * curve[i] >= way * curve[i + k]
                for k in range(1, span + 1)
            )
        ]

    if not turns(a, 1) + turns(a, -1):
        return {"turning_distance": None, "turning_lag": None}
    scale = mean([abs(new - old) for old, new in pairwise(a)])
    distances, lags = [], []
    for way in (1, -1):
        for curve, other in ((a, f), (f, a)):
            for i in turns(curve, way):
                apart = [
                    (math.sqrt((i - j) ** 2 + ((curve[i] - other[j]) / scale) ** 2), j)
                    for j in turns(other, way)
                ]
                distance, j = min(apart, default=(reach, None))
                distances.append(min(distance, reach))
                if curve is a and distance < reach:
                    lags.append(j - i)
    return {"turning_distance": mean(distances), "turning_lag": mean(lags)}
