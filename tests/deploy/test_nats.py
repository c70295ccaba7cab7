"""Workers on three real NATS nodes, and the alternative for other brokers."""

import asyncio
import subprocess
import sys
from pathlib import Path

import aiomqtt
import pytest

from streameval.model.shards import Shard, partition
from streameval.mqtt import broker
from streameval.settings import from_keywords
from streameval.settings.definition import flag
from tests.nats import Cluster
from tests.recordings import assert_scored_together, between, playing, publish, recording
from tests.servers import Daemon

pytestmark = pytest.mark.slow

SYMBOLS = ["AAPL", "MSFT", "IBM", "NVDA", "SAP", "EUR/USD", "BRK.B", "DE LU"]


@pytest.fixture(scope="module")
def wide_cluster(tmp_path_factory):
    """So many shards that a wrong hash cannot agree by chance."""
    with Cluster(tmp_path_factory.mktemp("nats"), shards=1009) as cluster:
        yield cluster


def connect(cluster, user, **changes):
    return broker.connect(from_keywords("run", protocol="3.1.1", **cluster.login(user) | changes))


async def test_both_topics_of_a_symbol_reach_the_shard_that_reshard_expects(wide_cluster):
    names = ["AAPL", "BRK_B", "EUR/USD", "EUR/GBP", "a/b/c", "a/b/c/d", "é€", "x//y", "/x", "x/", "$x", "*"]
    shards = {f"prices/{name}": partition(name, 1009) for name in names}
    shards |= {f"forecasts/{name}/arima": partition(name, 1009) for name in names}
    shards |= {"forecasts/AAPL": partition("AAPL", 1009), "prices": 0, "forecasts": 0}
    async with connect(wide_cluster, "worker") as worker, connect(wide_cluster, "publisher") as publisher:
        await worker.subscribe("shards/1009/#", 1)
        for topic, shard in shards.items():
            await publisher.publish(topic, b"{}", qos=1)
            received = (await asyncio.wait_for(anext(worker.messages), 60)).topic.value
            assert (received, Shard.plain(received)) == (f"shards/1009/{shard}/{topic}", topic)


async def test_what_no_shard_can_get_does_not_vanish_in_silence(wide_cluster):
    async with connect(wide_cluster, "publisher") as publisher:
        await publisher.publish("price/AAPL", b"{}", qos=1)
        wide_cluster.nodes[0].logged('Publish Violation - User "publisher", Subject "price.AAPL"')
        with pytest.raises(aiomqtt.MqttError):
            await publisher.publish("prices/BRK.B", b"{}", qos=1, timeout=1)
        wide_cluster.nodes[0].logged("not supported for MQTT topics")


async def test_logins_are_needed_and_each_does_only_its_own_job(wide_cluster):
    for changes in ({"password": "wrong"}, {"username": None, "password": None}):
        with pytest.raises(broker.BrokerError, match="refused the login"):
            async with connect(wide_cluster, "worker", **changes):
                pass
    async with connect(wide_cluster, "publisher") as publisher:
        assert (await publisher.subscribe("shards/#", 1))[0].is_failure
    async with connect(wide_cluster, "worker") as worker:
        await worker.publish("prices/AAPL", b"{}", qos=1)
        wide_cluster.nodes[0].logged('Publish Violation - User "worker"')


def accepted(worker):
    return worker.scrape().value("records_total") or 0


def test_a_node_and_a_worker_are_killed_under_load_and_nothing_is_lost(tmp_path):
    batch = recording(SYMBOLS, 600)
    with Cluster(tmp_path) as cluster:
        # The worst node to lose: it leads the queue, and every client is connected to it.
        workers = cluster.workers(2)
        doomed = next(n for n in cluster.nodes if n.name == cluster.nodes[0].queue()["cluster"]["leader"])
        for worker in workers:
            worker.stop()
        workers = cluster.workers(2, first=doomed)

        with playing(batch, speed=100, **cluster.login("publisher", first=doomed)):
            workers[0].until(lambda: accepted(workers[0]) > 500, "load")
            doomed.kill()
            workers[1].kill()
            workers[1].start()

        assert_scored_together(workers, batch)
        assert workers[0].scrape().value("broker_reconnects_total") >= 1
        assert all(worker.scores() and not worker.scrape().value("refused_total") for worker in workers)


def test_two_shards_become_three_while_the_feed_runs(tmp_path):
    batch = recording(SYMBOLS, 600)
    with Cluster(tmp_path) as cluster:
        login = cluster.login("publisher")
        old = cluster.workers(2)
        publish(between(batch, 0, 200), **login)

        new = cluster.workers(3)
        assert [worker.stop() for worker in new] == [0] * 3
        with playing(between(batch, 200, 500), speed=50, **login):
            old[0].until(lambda: sum(map(accepted, old)) > 3 * len(SYMBOLS) * 220, "load")
            cluster.remap(3)
            cluster.wait_until_delivered(2)
            assert [worker.stop() for worker in old] == [0] * 2
            folders = (",".join(str(worker.state) for worker in workers) for workers in (old, new))
            streameval = Path(sys.executable).with_name("streameval")
            subprocess.run(
                [streameval, "reshard", "--from", next(folders), "--to", next(folders)], check=True
            )
        for worker in new:
            worker.start()
        publish(between(batch, 500, 600), **login)

        assert_scored_together(new, batch)


def test_workers_on_any_broker_can_split_by_their_topics(tmp_path, mosquitto):
    desks = {"us": recording(["AAPL", "MSFT"], 60), "fx": recording(["EUR/USD"], 60)}

    def topics(desk):
        return {
            "price_topic": f"{desk}/prices/{{symbol}}",
            "forecast_topic": f"{desk}/forecasts/{{symbol}}/{{model}}",
        }

    def worker(desk):
        flags = [f"{flag(name)}={topic}" for name, topic in topics(desk).items()]
        return Daemon(tmp_path / desk, "--broker", mosquitto.url, *flags)

    with worker("us") as us, worker("fx") as fx:
        for desk, batch in desks.items():
            publish(batch, broker=mosquitto.url, **topics(desk))
        assert_scored_together([us], desks["us"])
        assert_scored_together([fx], desks["fx"])
