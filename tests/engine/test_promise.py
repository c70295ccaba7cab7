"""The live figures equal a batch calculation over the records accepted so far."""

import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streameval.engine.pairing import retention
from streameval.model import arrays
from streameval.model.durations import SECOND
from tests import feeding, reference
from tests.compare import assert_same_scores

# Half a minute before midnight in Berlin, so that `today` starts within the data.
START = 1_799_103_570 * SECOND

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
scoring = st.fixed_dictionaries(
    {
        "windows": st.sampled_from(["3,10s,today", "1", "20,1m", "7s"]),
        "horizons": st.sampled_from(["1s,3s,6s,12s", "4s,5s", "9s"]),
        "max_price_age": st.sampled_from(["0s", "2s", "1m"]),
        "average": st.sampled_from([None, None, "3s"]),
        "benchmark": st.sampled_from([None, "4s"]),
        "turn_span": st.integers(1, 2),
        "turn_reach": st.sampled_from([2, 10]),
        "timezone": st.just("Europe/Berlin"),
        "lateness": st.sampled_from(["0s", "5s"]),
    }
)
times = st.integers(0, 40).map(lambda second: START + second * SECOND)
values = st.integers(-3, 4).map(float)
symbols = st.sampled_from("AAB")
price = st.tuples(symbols, times, values).map(lambda record: [record])
issue = st.builds(
    lambda symbol, model, issued, path: [
        (symbol, model, issued, issued + lead * SECOND, value) for lead, value in path
    ],
    symbols,
    st.sampled_from("mmn"),
    times,
    st.lists(st.tuples(st.integers(1, 14), values), min_size=1, max_size=5),
)


def split(records):
    return [r for r in records if len(r) == 3], [r for r in records if len(r) == 5]


@settings(seeded, max_examples=150)
@given(scoring, st.lists(price | issue, min_size=15, max_size=70), st.randoms(use_true_random=False))
def test_any_order_batching_and_duplication(chosen, messages, chance):
    records = [record for message in messages for record in message]
    records += chance.sample(records, len(records) // 5)
    chance.shuffle(records)
    engine, sent = feeding.engine(**chosen), 0
    while sent < len(records):
        size = chance.choice([1, 3, 10, 60])
        assert not feeding.feed(engine, *split(records[sent : sent + size]))
        sent += size
        engine.results()
    assert_same_scores(feeding.rows(engine), reference.scores(*split(records), engine.rules))


def wandering_feed(chance, seconds):
    """Mostly in order, with holes, jitter, corrections, and records that come late or too late."""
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
    delayed = [(second + chance.choice([0, 0, 0, 0, 2, 5, 9, 30]), record) for second, record in timed]
    return [record for _, record in sorted(delayed, key=lambda entry: entry[0])]


def reach_ends(engine):
    symbols = next(iter(engine.export()))[1]
    return dict(zip(symbols["symbol"], symbols["floor"], strict=True))


@settings(seeded, max_examples=40)
@given(scoring, st.integers(0, 2**32))
def test_pruning_and_restarts_change_nothing(chosen, seed):
    chance = random.Random(seed)
    records, accepted, refused = wandering_feed(chance, 110), [], 0
    engine = feeding.engine(**chosen)
    with pytest.MonkeyPatch.context() as patch:
        # Small enough that rows are pruned, and work is split, many times in a short feed.
        patch.setattr(retention, "PRICES_IN_REACH", 4)
        patch.setattr(arrays, "PIECE", 40)
        while records:
            size = chance.choice([2, 15, 80])
            batch, records = records[:size], records[size:]
            floor = reach_ends(engine)
            in_reach = [r for r in batch if r[1 if len(r) == 3 else 2] >= floor.get(r[0], 0)]
            late = sum(refusal.count for refusal in feeding.feed(engine, *split(batch)))
            assert late == len(batch) - len(in_reach)
            accepted += in_reach
            refused += late
            if chance.random() < 0.7:
                engine.prune(START)
            if chance.random() < 0.1:
                engine = feeding.restarted(engine)
            got = feeding.rows(engine)
            if not records or chance.random() < 0.1:
                assert_same_scores(got, reference.scores(*split(accepted), engine.rules))
    account = engine.results().account
    assert refused > 0
    assert sum(account.accepted.values()) == len(accepted)
    assert (account.pending, account.unmatched) == reference.waiting(*split(accepted), engine.rules)
