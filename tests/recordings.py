"""A seeded recording to replay, and the check that workers fed with it agree with `score`."""

import asyncio
import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from unittest import mock

import numpy as np
import polars as pl

import streameval
from streameval.commands.replay import replay
from streameval.inputs.records import Batch
from streameval.model.durations import SECOND
from streameval.mqtt.broker import Client
from streameval.settings import from_keywords
from tests.compare import assert_same_scores
from tests.daemon.feeds import START, WINDOWS
from tests.needs import eventually


def recording(symbols, seconds):
    """A price a second for each symbol, and two models that forecast it five seconds ahead."""
    chance = np.random.default_rng(8)
    times = pl.DataFrame({"time": (START + np.arange(seconds)) * SECOND})
    prices = pl.DataFrame({"symbol": symbols}).join(times, how="cross", maintain_order="left_right")
    prices = prices.with_columns(price=100 + chance.normal(0, 0.1, prices.height).cumsum())
    forecasts = pl.concat(
        prices.select(
            "symbol",
            model=pl.lit(model),
            issued="time",
            target=pl.col("time") + 5 * SECOND,
            value=pl.col("price") + chance.normal(0, noise, prices.height),
        )
        for model, noise in (("calm", 0.05), ("wild", 0.5))
    )
    return Batch(prices, forecasts)


def between(batch, first_second, end_second):
    first, end = ((START + second) * SECOND for second in (first_second, end_second))
    return Batch(
        batch.prices.filter(pl.col("time").is_between(first, end, closed="left")),
        batch.forecasts.filter(pl.col("issued").is_between(first, end, closed="left")),
    )


def publish(batch, speed=None, **settings):
    replay(from_keywords("replay", **settings), batch, speed)


@contextlib.contextmanager
def playing(batch, **settings):
    """Publish in the background. The last prices wait for the end of the block, however slow that is."""
    end, may_finish, send = batch.prices["time"].max() / SECOND, threading.Event(), Client.publish

    async def held(client, topic, payload, **options):
        time = json.loads(payload)[-1].get("time")
        while time and datetime.fromisoformat(time).timestamp() == end and not may_finish.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        await send(client, topic, payload, **options)

    with mock.patch.object(Client, "publish", held), ThreadPoolExecutor() as background:
        played = background.submit(publish, batch, **settings)
        try:
            yield
            assert not played.done(), played.exception()
        finally:
            may_finish.set()
        played.result()


def assert_scored_together(workers, batch):
    """Wait until the workers' rows, side by side, are those of `score`."""
    expected = streameval.score(batch.prices, batch.forecasts, windows=WINDOWS).to_dicts()
    assert expected
    differences = []

    def same():
        try:
            assert_same_scores([row for worker in workers for row in worker.scores()], expected)
        except AssertionError as difference:
            differences[:] = [difference]
            return False
        return True

    try:
        eventually(same, "the figures of score")
    except AssertionError:
        raise differences[0] from None
