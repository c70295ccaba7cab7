"""One tick a message at each QoS and MQTT version, and how near the receiver is to the client library's floor."""

import sys

from benchmarks import harness, markets
from benchmarks.publisher import encode, publisher
from tests.servers import Process


def floor_seconds(broker, protocol, messages, qos):
    client = Process(broker.folder / "floor.log")
    client.launch(
        [sys.executable, "-m", "benchmarks.client_floor", str(broker.port), protocol, str(len(messages))]
    )
    try:
        client.logged("subscribed")
        with publisher(broker.port) as send:
            send(encode(messages, qos))
            client.process.wait(300)
    finally:
        client.kill()
    return float(client.log().split("took")[1])


def row(market, messages, protocol, qos):
    with harness.broker() as broker:
        floor = floor_seconds(broker, protocol, messages, qos)
        with harness.daemon(broker, "--protocol", protocol) as daemon:
            receiver = harness.processes(daemon)[1]
            at_start = sum(receiver.cpu_times()[:2])
            run = harness.flood(broker, daemon, messages, market.records, qos)
            receiving = sum(receiver.cpu_times()[:2]) - at_start
    costs = [
        f"{seconds / len(messages) * 1e6:.1f} µs"
        for seconds in (floor, receiving, run.cpu_seconds - receiving)
    ]
    return protocol, qos, f"{len(messages) / run.seconds:,.0f}", *costs


def main():
    market = markets.ticks(count=20_000)
    messages = market.messages()
    harness.print_table(
        ("MQTT", "QoS", "messages/s", "aiomqtt alone", "our receiver, with the journal", "the rest"),
        (row(market, messages, protocol, qos) for protocol in ("5", "3.1.1") for qos in (0, 1)),
    )


if __name__ == "__main__":
    main()
