"""Settings and feeds for the property tests of the promise."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from streameval.model.durations import DAY, HOUR, MINUTE, SECOND

# Half a minute before midnight in Berlin, so that `today` starts within the data.
START = 1_767_567_570 * SECOND

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
scoring = st.fixed_dictionaries(
    {
        "windows": st.sampled_from(["3,10s,today", "1", "20,1m", "7s"]),
        "horizons": st.sampled_from(["1s,3s,6s,12s", "4s,5s", "9s"]),
        "max_price_age": st.sampled_from(["0s", "2s", "1m"]),
        "average": st.sampled_from([None, None, "3s"]),
        "stamp": st.sampled_from(["end", "start"]),
        "expiring": st.sampled_from([False, False, False, True]),
        "benchmark": st.sampled_from(["auto", "4s", "model:m", "model:n"]),
        "turn_span": st.integers(1, 2),
        "turn_reach": st.sampled_from([2, 10]),
        "timezone": st.just("Europe/Berlin"),
        "lateness": st.sampled_from(["0s", "5s"]),
    }
)
seasonal_scoring = st.fixed_dictionaries(
    {
        "windows": st.sampled_from(["8,1d", "30,today", "3d", "5"]),
        "horizons": st.sampled_from(["30m,3h,1d,2d", "6h"]),
        "max_price_age": st.sampled_from(["0s", "4h"]),
        "average": st.sampled_from([None, None, "4h"]),
        "stamp": st.sampled_from(["end", "start"]),
        "benchmark": st.sampled_from(["auto"] * 5 + ["no-change"]),
        "timezone": st.sampled_from([None, "Europe/Berlin"]),
        "lateness": st.sampled_from(["0s", "10h"]),
    }
)


def split(records):
    return [r for r in records if len(r) == 3], [r for r in records if len(r) == 5]


def wandering_feed(chance, seconds):
    """Mostly in order, with holes, jitter, corrections, and records that come up to half a minute late."""
    timed = []
    for second in range(seconds):
        now = START + second * SECOND
        for symbol in "AB":
            if chance.random() < 0.85 and second % 50 < 44:
                timed += [
                    (second, (symbol, now, float(chance.randint(-3, 6))))
                    for _ in range(chance.choice([1, 1, 2]))
                ]
            for model in "mn":
                if chance.random() < (0.6 if model == "m" else 0.1):
                    issued, step = now + chance.choice([0, 0, 300_000]), chance.choice([1, 2, 5]) * SECOND
                    targets = [issued + step * (ahead + 1) for ahead in range(chance.randint(1, 5))]
                    timed += [
                        (second, (symbol, model, issued, t, float(chance.randint(-3, 6)))) for t in targets
                    ]
    return _delayed(chance, timed)


def seasonal_feed(chance, steps):
    """The same at a step of three hours, over a clock change. A's prices repeat by the day, and B's by the week.

    B's leads are too short for a seasonal benchmark until most of its prices have left memory.
    """
    timed, shape = [], [chance.uniform(0, 20) for _ in range(56)]
    for step in range(steps):
        now = (START // DAY + 72) * DAY + step * 3 * HOUR
        for symbol, period in (("A", 8), ("B", 56)):
            if chance.random() < 0.9:
                timed.append((step, (symbol, now, shape[step % period] + chance.uniform(0, 6))))
            for model in "mn":
                if chance.random() < (0.7 if model == "m" else 0.15):
                    notice = chance.choice([30, 30, 180, 180, 180, 1440, 2820, 2880]) * MINUTE
                    count, jitter = chance.randint(1, 4), chance.choice([0] * 9 + [SECOND])
                    if symbol == "B" and step < 0.8 * steps:
                        notice, count = 30 * MINUTE, 1
                    targets = [now + ahead * 3 * HOUR + jitter for ahead in range(count)]
                    sent = step - notice // (3 * HOUR)
                    timed += [
                        (sent, (symbol, model, now - notice, t, chance.uniform(0, 20))) for t in targets
                    ]
    return _delayed(chance, timed)


def _delayed(chance, timed):
    delayed = [(step + chance.choice([0, 0, 0, 0, 2, 5, 9, 30]), record) for step, record in timed]
    return [record for _, record in sorted(delayed, key=lambda entry: entry[0])]
