"""The time from a tick to its figure in a scrape, at half the top rate; and what an idle daemon costs."""

import json
import threading
import time

import numpy as np

from benchmarks import harness, markets
from benchmarks.publisher import encode, publisher

SLICE_SECONDS = 0.005
PROBE_EVERY = 4  # slices
IDLE_SECONDS = 10


def probe(symbol, number):
    """One more pair for a symbol of its own."""
    time = markets.START // 1000 + number
    return [
        (f"forecasts/{symbol}/m", json.dumps({"issued": time - 1, "target": time, "value": 1}).encode()),
        (f"prices/{symbol}", json.dumps({"time": time, "price": 2}).encode()),
    ]


def probes_shown(symbol, scrape):
    line = f'streameval_pairs{{symbol="{symbol}",model="m",horizon="latest",window="1d"}} '.encode()
    start = scrape.find(line)
    return 0 if start < 0 else int(scrape[start + len(line) : scrape.index(b"\n", start)])


def delays(broker, daemon, messages, rate, scrape_pause, symbol="probe"):
    size = round(rate * SLICE_SECONDS)
    slices = [
        encode(messages[start : start + size] + (probe(symbol, start) if number % PROBE_EVERY == 0 else []))
        for number, start in enumerate(range(0, len(messages), size))
    ]
    sent, seen = [], []

    def publish(send):
        began = time.perf_counter()
        for number, packets in enumerate(slices):
            time.sleep(max(began + number * SLICE_SECONDS - time.perf_counter(), 0))
            if number % PROBE_EVERY == 0:
                sent.append(time.perf_counter())
            send(packets)

    with publisher(broker.port) as send:
        thread = threading.Thread(target=publish, args=[send])
        thread.start()
        deadline = time.monotonic() + 300
        while thread.is_alive() or len(seen) < len(sent):
            assert time.monotonic() < deadline, "the probes did not all show"
            time.sleep(scrape_pause)
            shown = probes_shown(symbol, harness.fetch(daemon.url + "/metrics"))
            seen += [time.perf_counter()] * (shown - len(seen))
    return np.subtract(seen, sent)


def row(name, market, history, scrape_pause, beside=None):
    """The first ticks, sent flat out, fill the windows and give the top rate."""
    messages = market.messages()
    split, records = len(messages) * history // market.ticks, market.records * history // market.ticks
    with harness.broker() as broker, harness.daemon(broker) as daemon:
        if beside:
            harness.flood(broker, daemon, beside.messages(), beside.records)
            records += beside.records
        rate = split / harness.flood(broker, daemon, messages[:split], records).seconds / 2
        taken = delays(broker, daemon, messages[split:], rate, scrape_pause)
        harness.wait_until_idle(daemon)
        used = harness.cpu_seconds(daemon)
        time.sleep(IDLE_SECONDS)
        idle = (harness.cpu_seconds(daemon) - used) / IDLE_SECONDS
    return name, f"{rate:,.0f}", *median_and_p99(taken), f"{idle:.1%}"


def median_and_p99(seconds):
    return [f"{each * 1e3:,.0f} ms" for each in np.percentile(seconds, [50, 99])]


def rows():
    ticks = markets.ticks(count=30_000, name="T")
    yield row("ticks of 10 symbols", ticks, history=15_000, scrape_pause=0.005)
    yield row("the same, beside 3 million pairs", ticks, 15_000, 0.1, beside=markets.desk(500, 410))
    yield row("a desk of 3 million pairs, all changing", markets.desk(500, 470), 410, 0.1)


def main():
    harness.print_table(("feed", "messages/s", "median", "p99", "of a core when idle"), rows())


if __name__ == "__main__":
    main()
