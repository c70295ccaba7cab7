"""The engine's thread on a real journal, with no broker."""

import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from streameval.daemon import worker as worker_module
from streameval.daemon.worker import Worker
from streameval.engine.core import Engine
from streameval.judge import rows
from streameval.model.durations import MINUTE, SECOND
from streameval.model.mqtt_message import Message
from streameval.settings import from_keywords
from streameval.store import journal, recorded, snapshots
from streameval.store.folder import StateFolder
from tests.compare import assert_same_scores
from tests.daemon.feeds import expected_scores, market, price
from tests.needs import eventually

FEED = market(100)


def wall_clock():
    return time.time_ns() // 1000


class Rig:
    """Plays the receiver's part for a worker."""

    def __init__(self, folder, **given):
        settings, segment = from_keywords("run", **given), snapshots.next_segment(folder)
        self.writer = journal.Writer(folder.journal, segment, recorded.record(settings))
        self.received = 0
        self.worker = Worker(settings, folder, segment, lambda: self.received, resident=lambda: 0)

    def receive(self, messages, arrival=None):
        for topic, body in messages:
            self.writer.append(Message(topic, json.dumps(body).encode(), arrival or wall_clock(), False))
            self.received += 1
        self.worker.poke()

    @contextlib.contextmanager
    def running(self):
        loaded = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            self.work = thread.submit(self.worker.run, loaded.set)
            try:
                self.until(loaded.is_set)
                yield self
            finally:
                self.worker.stop()
        self.work.result()

    def until(self, check):
        eventually(lambda: (self.work.done() and self.work.result()) or check(), "the worker")

    def scores(self):
        self.until(lambda: self.worker.view.backlog(self.received) + self.worker.view.stale == 0)
        return self.worker.submit(rows.scores).result().to_dicts()


@pytest.fixture
def folder(tmp_path):
    with StateFolder.hold(tmp_path) as held:
        yield held


def test_a_message_that_the_engine_fails_on_is_left_out_for_good(folder, monkeypatch):
    ingest = Engine.ingest

    def flawed(engine, prices, forecasts, now=None):
        refusals = ingest(engine, prices, forecasts, now)  # so the failure leaves the engine changed
        assert 666 not in prices["price"].to_list()
        return refusals

    monkeypatch.setattr(Engine, "ingest", flawed)
    with Rig(folder).running() as rig:
        rig.receive([*FEED[:300], price("AAA", 50, 666), *FEED[300:]])
        assert_same_scores(rig.scores(), expected_scores(FEED))
    [kept] = folder.damaged.iterdir()
    topic, payload = kept.read_text().split("\n")
    assert (topic, json.loads(payload)) == price("AAA", 50, 666)
    kept.unlink()
    with Rig(folder).running() as rig:
        assert_same_scores(rig.scores(), expected_scores(FEED))
    assert folder.damaged_count() == 0


def test_a_message_that_kills_the_process_is_found_over_a_few_starts(folder, monkeypatch):
    ingest = Engine.ingest

    def deadly(engine, prices, forecasts, now=None):
        if 666 in prices["price"].to_list():
            raise SystemExit  # it leaves the folder as a crash in a library would
        return ingest(engine, prices, forecasts, now)

    def survives():
        with contextlib.suppress(SystemExit), Rig(folder).running() as rig:
            assert_same_scores(rig.scores(), expected_scores(FEED))
            return True
        return False

    monkeypatch.setattr(Engine, "ingest", deadly)
    Rig(folder).receive([*FEED[:30], price("AAA", 50, 666), *FEED[30:]])
    assert [survives() for _ in range(5)] == [False, False, False, True, True]
    assert folder.damaged_count() == 1


def test_an_engine_that_fails_on_everything_stops_the_daemon_and_blames_no_message(folder, monkeypatch):
    Rig(folder).receive(FEED)
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "ingest", lambda *_: 1 / 0)
        for _ in range(6):
            with pytest.raises(ZeroDivisionError), Rig(folder).running():
                pass
    with Rig(folder).running() as rig:
        assert_same_scores(rig.scores(), expected_scores(FEED))
    assert folder.damaged_count() == 0


def test_a_question_that_fails_fails_alone(folder):
    with Rig(folder).running() as rig:
        with pytest.raises(ZeroDivisionError):
            rig.worker.submit(lambda _: 1 / 0).result()
        rig.receive(FEED)
        assert_same_scores(rig.scores(), expected_scores(FEED))


def test_a_held_price_is_released_at_its_time_with_no_message_to_prompt_it(folder):
    due = wall_clock() + 2 * SECOND
    with Rig(folder).running() as rig:
        rig.receive([("prices/A", {"time": due, "price": 1})], arrival=due - 5 * MINUTE)
        rig.until(lambda: rig.worker.view.results.symbols["clock"].to_list() == [due])
        assert wall_clock() >= due
        assert rig.worker.view.results.account.held == 0


def test_a_clock_that_is_set_back_harms_nothing(folder):
    rig = Rig(folder)
    rig.receive(FEED[:200])
    rig.receive(FEED[200:], arrival=wall_clock() - 60 * MINUTE)
    with rig.running():
        assert_same_scores(rig.scores(), expected_scores(FEED))


def test_a_fast_feed_calls_for_snapshots_that_keep_the_journal_short(folder, monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 20_000)
    monkeypatch.setattr(worker_module, "SNAPSHOT_AFTER_BYTES", 50_000)
    feed = market(4000)
    with Rig(folder, windows="20").running() as rig:
        for at in range(0, len(feed), 500):
            rig.receive(feed[at : at + 500])
            rig.until(lambda: rig.worker.view.backlog(rig.received) == 0)
        assert_same_scores(rig.scores(), expected_scores(feed, windows="20"))
        assert journal.size(folder.journal) < len(json.dumps(feed)) / 3


def test_an_idle_daemon_writes_no_snapshots(folder):
    def names():
        return {path.name for path in folder.snapshots.glob("0*")}

    with Rig(folder, snapshot_every="1ms").running() as rig:
        rig.receive(FEED)
        rig.until(lambda: rig.scores() and names())
        before = rig.scores() and names()
        for _ in range(20):
            rig.worker.poke()
            rig.scores()
        assert names() == before


def test_damage_to_unread_messages_does_not_leave_a_backlog_for_ever(folder):
    rig = Rig(folder)
    rig.receive(FEED)
    segment = journal.segment_path(folder.journal, 1)
    segment.write_bytes(segment.read_bytes().replace(b"prices/AAA", b"prices/XXX", 1))
    with rig.running():
        assert_same_scores(rig.scores(), expected_scores(FEED[1:]))
        assert folder.damaged_count() == 1
