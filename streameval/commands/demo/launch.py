"""`streameval demo`: the broker, the daemon and the market's publisher, on one event loop."""

import asyncio
import dataclasses
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from streameval.commands.demo.broker import HOST, embedded_broker
from streameval.commands.demo.market import Market
from streameval.commands.run import serve, stop_on_signals
from streameval.daemon import logs
from streameval.model.durations import SECOND
from streameval.model.topics import Template
from streameval.mqtt import broker
from streameval.settings import Settings

HISTORY_SECONDS = 1200  # enough of a past to arm the alarm
HEALTHY_SECONDS = 60
_SECONDS_A_MESSAGE = 600


def run(settings: Settings) -> int:
    logs.configure(settings)
    with tempfile.TemporaryDirectory(prefix="streameval-demo-") as folder:
        asyncio.run(_demo(dataclasses.replace(settings, state=Path(folder))))
    return 0


async def _demo(settings: Settings) -> None:
    stop = stop_on_signals()
    # A closed terminal should leave no state folder behind either.
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, stop.set)
    async with embedded_broker(settings.broker_port) as port:
        # This broker never answers MQTT 5, so trying it first would cost a time-out.
        settings = dataclasses.replace(settings, broker=f"mqtt://{HOST}:{port}", protocol="3.1.1")
        page: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        market = asyncio.create_task(_open_market(settings, port, page, stop))
        market.add_done_callback(lambda _: stop.set())
        try:
            await serve(settings, stop, started=page.set_result)
        finally:
            # Both, since Python 3.11 loses a cancellation that meets the reply to a publish.
            stop.set()
            market.cancel()
            await asyncio.wait([market])
        if not market.cancelled():
            market.result()


async def _open_market(settings: Settings, port: int, page: asyncio.Future[str], stop: asyncio.Event) -> None:
    url = await page
    start = (int(time.time()) - HISTORY_SECONDS) * SECOND
    market = Market(start, breaks_after=HISTORY_SECONDS + HEALTHY_SECONDS)
    async with broker.connect(settings) as client:
        await _catch_up(client, settings, market)
        print(_welcome(settings, url, port), flush=True)
        while not stop.is_set():
            await asyncio.sleep(min(market.next_time / SECOND - time.time(), 1))
            await _catch_up(client, settings, market)


async def _catch_up(client: broker.Client, settings: Settings, market: Market) -> None:
    while (due := int(time.time()) - market.next_time // SECOND + 1) > 0:
        prices, forecasts = market.advance(min(due, _SECONDS_A_MESSAGE))
        # Forecasts go first: one that came after its actual would count as backdated.
        await _publish(client, Template(settings.forecast_topic), forecasts, ["symbol", "model"])
        await _publish(client, Template(settings.price_topic), prices, ["symbol"])


async def _publish(
    client: broker.Client, template: Template, records: pl.DataFrame, names: list[str]
) -> None:
    for part in records.partition_by(names):
        await client.publish(template.fill(**part[names].row(0, named=True)), part.write_json(), qos=1)


def _welcome(settings: Settings, url: str, port: int) -> str:
    topic = Template(settings.forecast_topic).fill(symbol="SIM-STOCK", model="mine")
    forecast = "dict(symbol='SIM-STOCK', model='mine', issued=time.time(), step='1s', values=[100] * 30)"
    # aiomqtt brings paho with it, so this needs nothing else installed.
    code = (
        "import json, time, paho.mqtt.publish as mqtt;"
        f" mqtt.single({topic!r}, json.dumps({forecast}), 1, hostname={HOST!r}, port={port})"
    )
    return f"""
A simulated market is running, with four models: sharp, rough, late and fragile.
Fragile goes bad in a minute, and its alarm follows.

  Look at   {url.rstrip("/")}/
  Metrics   {url.rstrip("/")}/metrics
  Broker    {settings.broker}

To score a forecast of your own, that SIM-STOCK stays at 100 for 30 seconds, run this in another terminal:

  {shlex.quote(sys.executable)} -c "{code}"

Ctrl-C stops the demo and removes its data.
"""
