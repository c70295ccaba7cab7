"""From a model going bad to a webhook, through a real Mosquitto, daemon, Prometheus and Alertmanager."""

import time
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from tests.prometheus import Alertmanager, Prometheus, fetch
from tests.servers import Daemon, Mosquitto

pytestmark = pytest.mark.slow

SYMBOL = 'S&P "500"'
SECONDS = 2400


class Feed:
    """A price a second up to now, and two models that each see part of the next move."""

    def __init__(self, broker):
        self.broker = broker
        self.signal, noise, self.jitter = np.random.default_rng(4).normal(size=(3, SECONDS))
        self.prices = 5000 + np.cumsum(self.signal + noise)
        self.start = int(time.time()) - SECONDS
        self.second = 0

    def run(self, seconds, bias=0):
        messages = []
        for now in range(self.second, self.second + seconds):
            sound = self.prices[now] + self.signal[now + 1]
            messages.append(
                ("prices/x", {"symbol": SYMBOL, "time": self.start + now, "price": self.prices[now]})
            )
            for model, value in {"sound": sound, "brittle": sound + 0.1 * self.jitter[now] + bias}.items():
                forecast = {"symbol": SYMBOL, "issued": self.start + now, "horizon": "1s", "value": value}
                messages.append((f"forecasts/x/{model}", forecast))
        self.second += seconds
        self.broker.publish(messages)


def test_a_broken_model_reaches_the_webhook_once_and_the_sound_one_never(tmp_path):
    with (
        Mosquitto(tmp_path, Mosquitto.ROOMY) as broker,
        Daemon(tmp_path, "--broker", broker.url) as daemon,
        Alertmanager(tmp_path) as alertmanager,
        Prometheus(tmp_path, [daemon.url], alertmanager) as prometheus,
    ):
        feed = Feed(broker)
        feed.run(1000)
        prometheus.answer(
            "count(streameval_degraded == 0) == 4 and on () streameval_unprocessed_messages == 0"
        )
        assert not alertmanager.notifications

        feed.run(200, bias=3)
        [alert] = alertmanager.until(alertmanager.notified, "the alert")
        assert alert["labels"] == {
            "alertname": "StreamevalDegraded",
            "severity": "critical",
            "job": "streameval",
            "instance": daemon.url.removeprefix("http://"),
            "symbol": SYMBOL,
            "model": "brittle",
        }
        assert alert["annotations"]["summary"].startswith(f"brittle has gone bad on {SYMBOL}:")
        link = alert["annotations"]["page_url"]
        view = parse_qs(urlsplit(link).query)
        assert view.pop("horizon") in (["latest"], ["1s"])
        assert view == {"symbol": [SYMBOL], "model": ["brittle"]}
        assert b"<html" in fetch(link)
        assert b"### StreamevalDegraded" in fetch(alert["annotations"]["runbook_url"])

        feed.run(1190)
        alertmanager.until(lambda: alertmanager.notified("resolved"), "the recovery")

        broker.stop()
        alertmanager.until(lambda: len(alertmanager.notified()) > 1, "the lost broker")
        assert [
            (each["groupLabels"]["alertname"], each["status"]) for each in alertmanager.notifications
        ] == [
            ("StreamevalDegraded", "firing"),
            ("StreamevalDegraded", "resolved"),
            ("StreamevalBrokerLost", "firing"),
        ]
        assert not prometheus.query('last_over_time(ALERTS{model="sound"}[1h])')
        assert not [
            rule
            for group in prometheus.api("rules")["groups"]
            for rule in group["rules"]
            if rule["health"] != "ok"
        ]
