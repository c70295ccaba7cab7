"""A small seeded market as MQTT messages, and the figures that `score` gives for it."""

import random

import polars as pl

import streameval
from tests.compare import assert_same_scores

START = 1_700_000_000
WINDOWS = "20,1h,1d"


def price(symbol, second, value=100.0):
    return f"prices/{symbol}", {"time": START + second, "price": value}


def forecast(symbol, second, value=100.0, model="m", lead=5):
    body = {"issued": START + second, "target": START + second + lead, "value": value}
    return f"forecasts/{symbol}/{model}", body


def market(seconds, symbols=("AAA", "BBB")):
    """A price and a forecast for each symbol each second: one record a message, no two with the same key."""
    chance = random.Random(1)
    levels = dict.fromkeys(symbols, 100.0)
    messages = []
    for second in range(seconds):
        for symbol in symbols:
            levels[symbol] = round(levels[symbol] + chance.gauss(0, 0.1), 2)
            messages.append(price(symbol, second, levels[symbol]))
            messages.append(forecast(symbol, second, round(levels[symbol] + chance.gauss(0, 0.1), 2)))
    return messages


def expected_scores(messages, windows=WINDOWS, **settings):
    records = {"prices": [], "forecasts": []}
    for topic, body in messages:
        kind, *names = topic.split("/")
        records[kind].append(dict(zip(("symbol", "model"), names, strict=False)) | body)
    frames = (pl.DataFrame(rows) for rows in records.values())
    return streameval.score(*frames, windows=windows, **settings).to_dicts()


def assert_scored(daemon, messages, **settings):
    """Wait until the daemon has every message, and then compare its figures with those of `score`."""
    expected = expected_scores(messages, **settings)
    assert expected

    def same():
        daemon.settled(records=len(messages))
        try:
            assert_same_scores(daemon.scores(), expected)
        except AssertionError as difference:
            # Messages that came twice count as records too, so the count can be reached early.
            last[:] = [difference]
            return False
        return True

    last = []
    try:
        daemon.until(same, "the figures of score")
    except AssertionError as error:
        raise AssertionError(f"{last}\n{error}") from None
