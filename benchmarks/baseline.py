"""The service that one would write without streameval: paho-mqtt, River and prometheus-client.

It has 10 figures and the windows 20, 1h and 1d, and joins forecasts to prices in a dictionary. It needs its
input in order, with a price at each target, and keeps nothing over a restart.

    python -m benchmarks.baseline BROKER_PORT HTTP_PORT
"""

import json
import math
import sys
import threading
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache

import paho.mqtt.client as mqtt
from prometheus_client import REGISTRY, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from river import stats, utils

from streameval.model.durations import parse_duration
from streameval.settings import Settings

HORIZONS = {parse_duration(name) // 1000: name for name in Settings().horizons}
TERMS = ("absolute", "squared", "error", "percentage", "symmetric", "size", "benchmark", "agreed", "moved")
EPOCH = datetime(1970, 1, 1)


@cache
def milliseconds(duration):
    return parse_duration(duration) // 1000


class Series:
    def __init__(self):
        self.previous = None
        self.counted = [utils.Rolling(stats.Mean, window_size=20) for _ in TERMS]
        self.timed = {
            name: [utils.TimeRolling(stats.Mean, period=timedelta(hours=hours)) for _ in TERMS]
            for name, hours in (("1h", 1), ("1d", 24))
        }

    def update(self, when, actual, forecast, base):
        error = forecast - actual
        size = abs(error)
        actual_before, forecast_before = self.previous or (actual, forecast)
        self.previous = actual, forecast
        terms = (
            size,
            error * error,
            error,
            size / abs(actual),
            2 * size / (abs(actual) + abs(forecast)),
            abs(actual),
            abs(base - actual),
            (actual - actual_before) * (forecast - forecast_before) > 0,
            actual != actual_before,
        )
        for mean, term in zip(self.counted, terms, strict=True):
            mean.update(term)
        for means in self.timed.values():
            for mean, term in zip(means, terms, strict=True):
                mean.update(term, t=when)

    def figures(self):
        for window, means in {"20": self.counted, **self.timed}.items():
            absolute, squared, error, percentage, symmetric, size, benchmark, agreed, moved = (
                m.get() for m in means
            )
            yield (
                window,
                {
                    "pairs": means[0].n,
                    "mae": absolute,
                    "mse": squared,
                    "rmse": math.sqrt(max(squared, 0)),
                    "bias": error,
                    "mape_ratio": percentage,
                    "smape_ratio": symmetric,
                    "wape_ratio": absolute / size,
                    "relative_mae": absolute / benchmark if benchmark else math.nan,
                    "ds_ratio": agreed / moved if moved else math.nan,
                },
            )


class Scorer:
    def __init__(self):
        self.lock = threading.Lock()
        self.records = 0
        self.prices = defaultdict(dict)
        self.pending = defaultdict(dict)
        self.series = defaultdict(Series)

    def on_message(self, client, userdata, message):
        kind, *names = message.topic.split("/")
        body = json.loads(message.payload)
        take = self.take_price if kind == "prices" else self.take_forecast
        with self.lock:
            for record in body if isinstance(body, list) else [body]:
                take(record, *names)

    def take_forecast(self, record, symbol, model):
        issued, step = record["issued"], milliseconds(record.get("step") or record["horizon"])
        values = record.get("values") or [record["value"]]
        self.records += len(values)
        for ahead, value in enumerate(values, 1):
            waiting = self.pending[symbol, issued + ahead * step]
            waiting[model, "latest"] = issued, value
            if horizon := HORIZONS.get(ahead * step):
                waiting[model, horizon] = issued, value

    def take_price(self, record, symbol):
        time, price, known = record["time"], record["price"], self.prices[symbol]
        self.records += 1
        known[time] = price
        if len(known) > 1000:
            del known[next(iter(known))]
        if waiting := self.pending.pop((symbol, time), None):
            when = EPOCH + timedelta(milliseconds=time)
            for (model, horizon), (issued, value) in waiting.items():
                self.series[symbol, model, horizon].update(when, price, value, known[issued])

    def collect(self):
        families = {}
        with self.lock:
            records = self.records
            for key, series in self.series.items():
                for window, figures in series.figures():
                    for name, value in figures.items():
                        if name not in families:
                            labels = ["symbol", "model", "horizon", "window"]
                            families[name] = GaugeMetricFamily(f"streameval_{name}", name, labels=labels)
                        families[name].add_metric([*key, window], value)
        yield from families.values()
        yield CounterMetricFamily("streameval_records", "records", records)
        yield GaugeMetricFamily("streameval_unprocessed_messages", "always 0, as nothing is queued", 0)


def main(broker_port, http_port):
    scorer = Scorer()
    REGISTRY.register(scorer)
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message = scorer.on_message
    client.on_connect = lambda *_: client.subscribe([("prices/#", 1), ("forecasts/#", 1)])
    client.on_subscribe = lambda *_: (
        start_http_server(http_port, "127.0.0.1"),
        print("subscribed", flush=True),
    )
    client.connect("127.0.0.1", broker_port, keepalive=3600)  # a ping's answer waits behind the backlog
    client.loop_forever()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
