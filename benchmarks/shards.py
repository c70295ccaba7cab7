"""Each worker's CPU time for one load, split over 1, 2 and 4 shards of a three-node NATS cluster.

The load comes twice. As a backlog, taken by one worker at a time, it shows what a busy worker with cores of its
own spends. Live, at the pace of one publisher, it also shows the cost of keeping figures fresh, which does not
depend on the number of messages.
"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean

import psutil

from streameval.model.shards import partition
from tests.daemon.feeds import forecast, price
from tests.nats import Cluster

SYMBOLS = [f"S{number:03}" for number in range(200)]


def ticks(seconds):
    """One price a message, and a forecast after every tenth."""
    chance = random.Random(seconds.start)
    for second in seconds:
        for symbol in SYMBOLS:
            yield price(symbol, second, round(chance.gauss(100, 1), 2))
            if second % 10 == 0:
                yield forecast(symbol, second, round(chance.gauss(100, 1), 2))


def cpu_seconds(server):
    """Of its process and that one's children: a worker has two."""
    parent = psutil.Process(server.process.pid)
    return sum(sum(process.cpu_times()[:2]) for process in (parent, *parent.children()))


def measure(folder, shards, live, backlog):
    """Each worker's seconds for the live load and for the backlog, and the nodes' for the live load."""
    with Cluster(folder, shards) as cluster:
        workers = cluster.workers(shards)
        login = "publisher", cluster.passwords["publisher"]
        due = Counter()

        def publish(messages):
            cluster.nodes[0].publish(messages, login=login)
            due.update(partition(topic.split("/")[1], shards) for topic, _ in messages)

        before = {server: cpu_seconds(server) for server in (*workers, *cluster.nodes)}
        publish(live)
        for shard, worker in enumerate(workers):
            worker.settled(due[shard])
        spent = {server: cpu_seconds(server) - seconds for server, seconds in before.items()}

        starting = []
        for worker in workers:
            worker.stop()
            worker.start().settled()
            starting.append(cpu_seconds(worker))
            worker.stop()
        publish(backlog)
        catching_up = []
        for shard, worker in enumerate(workers):
            worker.start().settled(due[shard])
            catching_up.append(cpu_seconds(worker) - starting[shard])
            worker.stop()
        return [spent[worker] for worker in workers], catching_up, sum(map(spent.get, cluster.nodes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=300, help="of market time in each load")
    seconds = parser.parse_args().seconds
    live, backlog = list(ticks(range(seconds))), list(ticks(range(seconds, 2 * seconds)))

    print(f"{len(live):,} messages of one record, {len(SYMBOLS)} symbols, QoS 1. Times are CPU times.\n")
    print(
        "| shards | backlog: each worker, s | share of one worker's | µs a message | live: each worker, s"
        " | live: three NATS nodes, µs a message |\n| --- | --- | --- | --- | --- | --- |"
    )
    alone = None
    for shards in (1, 2, 4):
        with tempfile.TemporaryDirectory() as folder:
            when_live, catching_up, nodes = measure(Path(folder), shards, live, backlog)
        alone = alone or catching_up[0]
        cells = [
            str(shards),
            ", ".join(f"{each:.2f}" for each in catching_up),
            f"{mean(catching_up) / alone:.0%}",
            f"{sum(catching_up) / len(backlog) * 1e6:.0f}",
            ", ".join(f"{each:.2f}" for each in when_live),
            f"{nodes / len(live) * 1e6:.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
