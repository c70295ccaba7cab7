"""The live figures equal a batch calculation over the records accepted so far."""

from hypothesis import given, settings
from hypothesis import strategies as st

from streameval.model.durations import SECOND
from tests import feeding, reference
from tests.compare import assert_same_scores
from tests.promise import START, scoring, seeded, split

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


@settings(seeded, max_examples=100)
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
