"""No message makes the decoder fail, and none changes what another gives."""

import json
import math
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streameval.inputs.messages import Decoder
from streameval.settings import from_keywords
from tests.inputs.reading import forecasts, message, prices, refused

SETTINGS = [
    {},
    {"timezone": "Europe/Berlin", "date_order": "dmy", "price_shift": "1m", "issued_shift": "-1h"},
    {"price_fields": "time=@arrival", "forecast_fields": "issued=@arrival", "price_where": "model=m|1"},
    {
        "price_fields": "time=points[].time,price=points[].price",
        "forecast_fields": "target=points[].target,value=points[].value,model=points[0].model",
    },
    {
        "timezone": "America/New_York",
        "time_format": "%d.%m.%y %H",
        "price_where": "value>-5,model!=A,target@length!=1h",
        "forecast_fields": "issued=[0].issued,horizon=[0].horizon,value=[].value",
    },
    {
        "markets": {
            "nested": {
                "symbols": "1",
                "price_fields": "symbol=model,time=points[].time,price=points[].price",
            },
            "zoned": {"symbols": "é,B/*", "timezone": "Europe/Berlin", "forecast_fields": "value=price"},
            "own": {"forecast_topic": "forecasts/B/{model}", "timezone": "America/New_York"},
        }
    },
]

ODD_TEXT = ["", " ", "NaN", "-inf", "1e999", "\0", "\ud800", '"', "\\", "null", "٣", "1_0", " 5", "+5", "0x1"]
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(ODD_TEXT),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
written_times = st.tuples(
    st.sampled_from(
        ["2025-10-26", "2025-03-30", "2025/02/30", "0000-01-01", "9999-12-31", "01.02.25", "3 May 2025"]
    ),
    st.sampled_from(["", "T02:15", " 24:00:00", "T23:59:60", " 02:15:00.5", "T12:00:00.1234567", " 1:05 PM"]),
    st.sampled_from(
        ["", "Z", "+02:00", "-0330", "-00:30", "+19:59", "+1", " CET", " - 03:00", " US/Eastern", " No/Where"]
    ),
).map("".join)
epochs = st.builds(
    lambda seconds, unit: seconds * unit,
    st.integers(1_761_000_000, 1_762_000_000),
    st.sampled_from([1, 1.0001, 10**3, 10**6, 10**9, 10**10]),
)
times = written_times | epochs | epochs.map(str)
numbers = st.floats(-1e3, 1e3) | st.integers(-9, 9).map(str)
durations = st.sampled_from(
    ["1m", "1h30m", "PT5M", "0:05:00", "0s", "399d", "1d", "P1M", "99999999999999w", "P", "1e9h"]
)
names = st.sampled_from(["A", "m", " A ", "é", 1])
FIELDS = {"time": times, "price": numbers, "issued": times, "value": numbers, "horizon": durations}
OPTIONAL = {
    "target": times,
    "step": durations,
    "symbol": names,
    "model": names,
    "bid": numbers,
    "ask": numbers,
}
flat = st.builds(
    dict.__or__,
    st.fixed_dictionaries(FIELDS, optional=OPTIONAL | {"values": st.lists(numbers | junk, max_size=3)}),
    st.dictionaries(st.sampled_from([*FIELDS, *OPTIONAL, "values"]), junk, max_size=1),
)
records = flat | st.builds(
    lambda outer, points: outer | {"points": points}, flat, st.lists(flat | junk, max_size=2)
)
documents = st.one_of(records, st.lists(records | junk, max_size=3)).map(
    lambda body: json.dumps(body).encode()
)
spoilt = st.builds(
    lambda text, at, scrap: text[:at] + scrap + text[at + 1 :],
    documents,
    st.integers(0, 150),
    st.binary(max_size=2),
)
payloads = st.one_of(documents, documents.map(bytes), spoilt, junk.map(json.dumps), st.binary(max_size=12))
topics = st.sampled_from(
    ["prices/A", "forecasts/A/m", "prices/B/C", "forecasts/B/n", "forecasts/A", "prices", "prices/"]
)
odd_topics = st.builds(str.__add__, st.sampled_from(["", "prices/", "forecasts/"]), st.text(max_size=6))
batches = st.lists(
    st.builds(message, st.one_of(topics, topics.map(str), odd_topics), payloads, st.booleans()),
    min_size=2,
    max_size=8,
)


GOOD = {"time": 1_761_000_000, "issued": "2025-10-20T00:00Z", "target": "2025-10-21T00:00+02:00"}
GOOD |= {"price": 1, "value": "2", "model": "m"}
SOUND = [message(topic, GOOD | {"points": [GOOD]}) for topic in ("prices/A", "forecasts/A/m")]


def check(options, messages, copies):
    decoder = Decoder(from_keywords("run", **options))
    alone = [decoder.decode([each]) for each in messages] * copies
    together = decoder.decode(messages * copies)
    for records_of in (prices, forecasts):
        assert records_of(together) == [row for batch in alone for row in records_of(batch)]
        assert all(math.isfinite(row[-1]) for row in records_of(together))
    assert prices(together)[-1][::2] == ("A", 1)
    assert all(issued < target for _, _, issued, target, _ in forecasts(together))
    assert refused(together) == sum((Counter(refused(batch)) for batch in alone), Counter())
    assert together.filtered == sum(batch.filtered for batch in alone)
    assert all(str(refusal).isprintable() for refusal in together.refusals)


@pytest.mark.parametrize(
    "options", SETTINGS, ids=["plain", "zoned", "arrival", "nested", "indexes", "markets"]
)
@settings(
    max_examples=20, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(batches, st.sampled_from([1, 100]))  # a large batch takes another way through the code
def test_a_message_gives_the_same_alone_and_in_any_batch(options, messages, copies):
    check(options, [*messages, *SOUND], copies)
