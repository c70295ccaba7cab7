"""The daemon's own metrics, to go beside the figures of one view."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streameval.daemon.supervisor import Supervisor
from streameval.daemon.worker import Condition, View
from streameval.model.markets import DEFAULT_MARKET
from streameval.settings import Settings
from streameval.store import journal
from streameval.store.folder import StateFolder

_NOT_ADDED = ("process_start_time_seconds", "process_max_fds")


@dataclass(frozen=True)
class Health:
    settings: Settings
    folder: StateFolder
    supervisor: Supervisor

    def render(self, view: View, condition: Condition) -> bytes:
        return generate_latest(
            _Fixed(
                [*self._intake(view), *self._disk(), *self._condition(view, condition), *self._processes()]
            )
        )

    def _intake(self, view: View) -> Iterator[Metric]:
        status, backlog = self.supervisor.status, view.backlog(self.supervisor.received())
        refused = CounterMetricFamily(
            "streameval_refused", "Records that were turned away.", labels=["kind", "reason"]
        )
        for labels, count in sorted(view.refusals.counts.items()):
            refused.add_metric(labels, count)
        yield refused
        yield _counter("filtered", "Records left out by --price-where or --forecast-where.", view.filtered)
        yield _counter("messages", "MQTT messages received.", view.messages + backlog)
        yield _gauge(
            "unprocessed_messages",
            "Messages received that this scrape does not reflect, and symbols that wait for a rebuild.",
            backlog + view.stale,
        )
        yield _gauge("broker_connected", "1 while connected to the broker and subscribed.", status.subscribed)
        yield _counter(
            "broker_reconnects", "Times subscribed again after a loss.", self.supervisor.reconnects
        )
        if status.dropped is not None:
            yield _counter(
                "broker_dropped_messages", "Messages that the broker dropped, for any client.", status.dropped
            )
        yield view.latency.family("streameval_latency_seconds", "From a message's arrival to its figures.")
        yield view.refresh.family("streameval_refresh_seconds", "Time taken to compute and render figures.")
        if self.settings.shard is not None:
            shard = GaugeMetricFamily(
                "streameval_shard_info", "This worker's shard.", labels=["shard", "shards"]
            )
            shard.add_metric([str(self.settings.shard), str(self.settings.shards or "")], 1)
            yield shard

    def _disk(self) -> Iterator[Metric]:
        full = self.supervisor.status.room_needed is not None
        yield _gauge("journal_bytes", "The size of the journal.", journal.size(self.folder.journal))
        yield _gauge("disk_full", "1 while no messages are taken because none can be stored.", full)
        yield _gauge("damaged_files", "Files set aside in the state folder.", self.folder.damaged_count())

    def _condition(self, view: View, condition: Condition) -> Iterator[Metric]:
        problem = GaugeMetricFamily(
            "streameval_problem", "1 for each thing that is wrong with the daemon.", labels=["kind"]
        )
        for kind in condition.problems:
            problem.add_metric([kind], 1)
        yield problem
        yield _gauge("history_bytes", "The size of the history.", condition.history_bytes)
        yield _gauge("memory_limit_bytes", "The limit that --max-memory sets.", condition.memory_limit)
        yield _gauge(
            "unscored_symbols", "Symbols that do not fit in memory, and go to the history only.", view.shelved
        )
        if self.settings.markets:
            markets = GaugeMetricFamily(
                "streameval_market_symbols", "The symbols of each market.", labels=["market"]
            )
            counts = dict(view.results.symbols["market"].value_counts().rows())
            for market in (*self.settings.markets, DEFAULT_MARKET):
                markets.add_metric([market], counts.get(market, 0))
            yield markets

    def _processes(self) -> Iterator[Metric]:
        """The usual process metrics, with the receiver's use added to this process's."""
        receiver = {family.name: family.samples[0].value for family in _process(self.supervisor.pid)}
        for family in _process(os.getpid()):
            if family.name not in _NOT_ADDED:
                [sample] = family.samples
                family.samples = [sample._replace(value=sample.value + receiver.get(family.name, 0))]
            yield family


@dataclass(frozen=True)
class _Fixed:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _process(pid: int) -> list[Metric]:
    return list(ProcessCollector(pid=lambda: pid, registry=None).collect())


def _counter(name: str, help: str, value: float) -> Metric:
    return CounterMetricFamily(f"streameval_{name}", help, value)


def _gauge(name: str, help: str, value: float) -> Metric:
    return GaugeMetricFamily(f"streameval_{name}", help, value)
