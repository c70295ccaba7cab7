"""Publishes recorded prices and forecasts as a live feed would have."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from streameval.inputs.records import Batch
from streameval.model.durations import SECOND
from streameval.model.errors import UserError
from streameval.model.paths import STAMP
from streameval.model.refusals import Kind
from streameval.mqtt import broker
from streameval.settings import Settings

# A stretch of the recording becomes one array for each topic. Few, full messages are fast, and stay far
# below the 1,000 that Mosquitto queues for a subscriber before it drops.
_RECORDS_PER_TOPIC = 500
_STRETCH_RECORDS = (2_000, 500_000)  # the least and the most
_MESSAGE_BYTES = 256 * 1024
_IN_FLIGHT = 10
_SHORTEST_PAUSE_SECONDS = 0.02
_RECONNECT_SECONDS = 30

Messages = list[tuple[str, str, int]]  # topic, payload, how many records


def replay(settings: Settings, batch: Batch, speed: float | None) -> None:
    """Publish at `speed` times the recorded pace, or flat out. Returns once the broker has it all."""
    if batch.forecasts["issued"].has_nulls():
        raise UserError("these forecasts have no issue time to be published at; give one with --lead")
    recording = Recording(settings, batch)
    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Publishing", total=len(recording))
        asyncio.run(_play(settings, recording, speed, lambda records: progress.advance(task, records)))
    console.print(
        f"Published {batch.prices.height:,} prices and {batch.forecasts.height:,} forecasts"
        f" to {broker.describe(settings)}."
    )


@dataclass(frozen=True)
class _Track:
    """The records of one kind, in the order in which they became known."""

    records: pl.DataFrame
    topics: pl.DataFrame  # the names, and their topic
    names: list[str]

    @classmethod
    def of(cls, records: pl.DataFrame, kind: Kind, names: list[str], settings: Settings) -> "_Track":
        distinct, records = records.select(names).unique(), records.drop("market", strict=False)
        topics = pl.Series(list(_topics(distinct, kind, settings)), dtype=pl.String)
        return cls(records.sort(STAMP[kind], maintain_order=True), distinct.with_columns(topic=topics), names)

    def messages(self, start: int, end: int, limit: int) -> Messages:
        """Arrays of at most `limit` bytes. Each holds one symbol, so that a cluster can route it."""
        # An epoch's unit is guessed from its size, which fails near 1970. ISO 8601 is never in doubt.
        times = pl.col(pl.Int64).cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
        rows = self.records[start:end].select(
            *self.names,
            json=pl.struct(
                pl.col(self.names).cast(pl.String), times, pl.col(pl.Float64)
            ).struct.json_encode(),
        )
        if rows.is_empty():
            return []
        size = pl.col("json").str.len_bytes().cast(pl.Int64) + 1
        longest = rows.select(size.max()).item()
        if (room := limit - longest) < 1:
            raise UserError(f"one record takes {longest + 1} bytes, which is over --max-message-size")
        arrays = (
            rows.with_columns(part=size.cum_sum().over(self.names) // room)
            .group_by(*self.names, "part", maintain_order=True)
            .agg(pl.col("json").str.join(","), pl.len())
            .join(self.topics, on=self.names, maintain_order="left")
        )
        return arrays.select("topic", pl.format("[{}]", "json"), "len").rows()


def _topics(names: pl.DataFrame, kind: Kind, settings: Settings) -> Iterator[str]:
    """For each row, a topic of its market that a daemon with these settings would take for that market's."""
    topics, market_of = settings.topic_map(), settings.membership().market_of
    for row in names.iter_rows(named=True):
        market = market_of(row["symbol"], settings.market)
        topic = (topics.templates.get(market, {}).get(kind) or topics.templates[None][kind]).fill(**row)
        if (taken := market_of(row["symbol"], topics.match(topic).market)) != market:
            raise UserError(
                f"on {topic}, a daemon would take {row['symbol'][:100]!r} for the market {taken}, not {market};"
                f" add it to the symbols of a market, or give {market} a {kind}_topic that is its alone"
            )
        yield topic


class Recording:
    """Prices by their time and forecasts by their issue time, numbered along one time line."""

    def __init__(self, settings: Settings, batch: Batch) -> None:
        self._forecasts = _Track.of(batch.forecasts, "forecast", ["symbol", "model"], settings)
        self._prices = _Track.of(batch.prices, "price", ["symbol"], settings)
        self._limit = min(settings.max_message_size, _MESSAGE_BYTES)
        moments = pl.concat([self._forecasts.records["issued"], self._prices.records["time"]]).to_numpy()
        order = np.argsort(moments, kind="stable")
        self.moments = moments[order]
        self._forecasts_before = np.append(0, np.cumsum(order < batch.forecasts.height))
        topics = self._forecasts.topics.height + self._prices.topics.height
        self.longest_stretch = int(np.clip(_RECORDS_PER_TOPIC * topics, *_STRETCH_RECORDS))

    def __len__(self) -> int:
        return len(self.moments)

    def messages(self, start: int, end: int) -> Messages:
        """A stretch of the time line. Forecasts go first: only prices move the clock, so none comes late."""
        first, last = self._forecasts_before[[start, end]].tolist()
        return [
            *self._forecasts.messages(first, last, self._limit),
            *self._prices.messages(start - first, end - last, self._limit),
        ]


async def _play(
    settings: Settings, recording: Recording, speed: float | None, advance: Callable[[int], None]
) -> None:
    async with contextlib.AsyncExitStack() as connection:
        client = await connection.enter_async_context(broker.connect(settings))
        async for messages in _when_due(recording, speed):
            for at in range(0, len(messages), _IN_FLIGHT):
                group = messages[at : at + _IN_FLIGHT]
                deadline = None
                # Sending a group again, in order, changes no figure.
                while not await _acknowledged(client, group):
                    deadline = deadline or time.monotonic() + _RECONNECT_SECONDS
                    await connection.aclose()
                    client = await _reconnect(settings, connection, deadline)
                advance(sum(records for _, _, records in group))


async def _when_due(recording: Recording, speed: float | None) -> AsyncIterator[Messages]:
    began, start = time.monotonic(), 0
    while start < len(recording):
        end = min(start + recording.longest_stretch, len(recording))
        if speed is not None:
            due = (recording.moments[start:end] - recording.moments[0]) / SECOND / speed
            if (wait := began + due[0] - time.monotonic()) > 0:
                await asyncio.sleep(max(wait, _SHORTEST_PAUSE_SECONDS))
            end = start + int(np.searchsorted(due, time.monotonic() - began, side="right"))
        yield recording.messages(start, end)
        start = end


async def _acknowledged(client: broker.Client, group: Messages) -> bool:
    """False if the connection fails first."""
    sent: asyncio.Future[Any] = asyncio.gather(
        *(client.publish(topic, text, qos=1) for topic, text, _ in group)
    )
    # A publish does not notice a lost connection before its time-out, but the incoming messages end at once.
    lost = asyncio.ensure_future(anext(client.messages))
    try:
        await asyncio.wait([sent, lost], return_when=asyncio.FIRST_COMPLETED)
        return sent.done() and not sent.exception()
    finally:
        sent.cancel()
        lost.cancel()
        await asyncio.gather(sent, lost, return_exceptions=True)


async def _reconnect(
    settings: Settings, connection: contextlib.AsyncExitStack, deadline: float
) -> broker.Client:
    cause = "it hangs up on these messages; check its limit on their size, and the topics that it allows"
    while time.monotonic() < deadline:
        await asyncio.sleep(0.5)
        try:
            return await connection.enter_async_context(broker.connect(settings))
        except broker.BrokerError as error:
            cause = str(error)
    raise UserError(f"the replay stopped part way, since {broker.describe(settings)} was lost: {cause}")
