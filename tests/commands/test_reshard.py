"""Resharding on state folders alone. tests/deploy/test_nats.py does it on a live cluster."""

import json
import random
import time
from contextlib import contextmanager

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from streameval.batch.scoring import evaluate
from streameval.commands.reshard import reshard
from streameval.daemon.scorer import Scorer
from streameval.model.errors import UserError
from streameval.model.mqtt_message import Message
from streameval.model.shards import Shard, partition
from streameval.settings import from_keywords
from streameval.store import journal, recorded, snapshots
from streameval.store.folder import StateFolder
from tests.daemon.feeds import forecast, price

# The name in the topics, for each symbol. The first two would go elsewhere by their own names.
NAMES = {"BRK.B": "BRK_B", "DE LU": "germany", "EUR/USD": "EUR/USD", "A": "A", "B": "B", "C": "C"}


def wall_clock():
    return time.time_ns() // 1000


@contextmanager
def worker(path, shard, messages=(), *, save=True, retained=False, **keywords):
    """One run of a worker that is sent these messages."""
    settings = from_keywords("run", **keywords)
    with StateFolder.hold(path) as folder:
        folder.claim(shard)
        segment = snapshots.next_segment(folder)
        writer = journal.Writer(folder.journal, segment, recorded.record(settings))
        for topic, body in messages:
            writer.append(Message(topic, json.dumps(body).encode(), wall_clock(), retained))
        scorer = Scorer(folder, settings, resident=lambda: 0)
        while not scorer.advance().drained:
            pass
        if save:
            scorer.save()
        scorer.close()
        yield scorer.desk


def run(*arguments, **keywords):
    with worker(*arguments, **keywords) as engine:
        return engine


def run_set(folder, total, messages=()):
    """The folders and engines of a set of workers, each sent what the cluster would send it."""
    paths = [folder / f"{index}-of-{total}" for index in range(total)]
    shares = [[m for m in messages if partition(NAMES[m[1]["symbol"]], total) == i] for i in range(total)]
    return paths, [run(paths[index], Shard(index, total), shares[index]) for index in range(total)]


def feed(seconds, bad_from):
    chance, levels = random.Random(3), dict.fromkeys(NAMES, 100.0)
    for second in range(seconds):
        for symbol, name in NAMES.items():
            now, levels[symbol] = levels[symbol], levels[symbol] + chance.gauss(0, 1)
            guess = levels[symbol] + chance.gauss(0, 0.5) + 5 * (second >= bad_from and symbol == "BRK.B")
            for topic, body in (price(name, second, now), forecast(name, second, guess, lead=1)):
                yield topic, body | {"symbol": symbol}


def history_scores(paths):
    return evaluate(from_keywords("score"), {}, states=paths).scores


def contents(paths):
    return {file: file.read_bytes() for path in paths for file in path.rglob("*") if file.is_file()}


@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 1), (1, 16)])
@pytest.mark.slow
def test_the_new_workers_carry_on_exactly_where_the_old_ones_stopped(tmp_path, before, after):
    messages = list(feed(1000, bad_from=800))
    messages.insert(0, ("prices/A", {"symbol": "A", "time": wall_clock() + 86_400 * 10**6, "price": 1}))
    first, second = messages[:-600], messages[-600:]
    run(tmp_path / "alone", None, first)
    alone = run(tmp_path / "alone", None, second)
    old, _ = run_set(tmp_path, before, first)
    new, _ = run_set(tmp_path, after)
    untouched = contents(old)

    reshard(old, new[::-1])
    _, engines = run_set(tmp_path, after, second)

    assert contents(old) == untouched
    assert_frame_equal(history_scores(new), history_scores([tmp_path / "alone"]), rel_tol=1e-9)
    assert alone.results().alarms["degraded"].any() and alone.results().account.held == 1
    for table in (
        lambda engine: engine.results().scores,
        lambda engine: engine.episodes(),
        lambda engine: engine.results().alarms,
        lambda engine: engine.results().symbols.select("symbol", "clock", "pending", "unmatched", "held"),
    ):
        assert_frame_equal(pl.concat(map(table, engines)), table(alone), check_row_order=False, rel_tol=1e-9)


def test_the_names_in_these_tests_differ_in_their_shards():
    assert all(partition(symbol, 16) != partition(NAMES[symbol], 16) for symbol in ("BRK.B", "DE LU"))


def test_one_unsharded_daemon_becomes_shards_and_may_be_moved_again_after_a_failure(tmp_path):
    run(tmp_path / "one", None, [price("A", 0), price("B", 0)])
    new, _ = run_set(tmp_path, 2)
    for _ in range(2):
        assert reshard([tmp_path / "one"], new) == [f"{path} now has 1 symbol." for path in new]


def test_it_says_which_symbols_cannot_be_kept_whole(tmp_path):
    old = [tmp_path / "left", tmp_path / "right"]
    run(
        old[0], None, [price("A", 0), ("forecasts/B/m", forecast("B", 0)[1] | {"symbol": "C"}), price("C", 0)]
    )
    run(old[1], None, [price("A", 9)])
    new, _ = run_set(tmp_path, 2)

    twice, parted, *_ = reshard(old, new)

    assert twice.startswith("'A' was on several workers") and str(old[0]) in twice
    assert parted.startswith("'C' has one name in its price topic and another")
    clocks = dict(run_set(tmp_path, 2)[1][0].results().symbols["symbol", "clock"].rows())
    assert clocks["A"] == price("A", 9)[1]["time"] * 10**6


@pytest.fixture
def sets(tmp_path):
    return run_set(tmp_path, 2, list(feed(3, bad_from=3)))[0], run_set(tmp_path, 3)[0]


def refused(old, new, cause):
    untouched = contents([*old, *new])
    with pytest.raises(UserError, match=cause):
        reshard(old, new)
    assert contents([*old, *new]) == untouched


def test_wrong_lists_of_folders_are_refused(sets, tmp_path):
    old, new = sets
    refused(old[:1], new, "--from needs one folder for each of 2 shards")
    refused(old, new[:2], "--to needs one folder for each of 3 shards")
    refused(old, old, "named twice")
    refused(new, old, "already taken messages")
    refused(old, [tmp_path / "absent"], "not a state folder")
    assert not (tmp_path / "absent").exists()
    for index in range(2):
        run(tmp_path / f"vague-{index}", Shard(index, None))
    refused(old, [tmp_path / "vague-0", tmp_path / "vague-1"], "--shard and --shards")


def test_a_killed_worker_s_folder_is_refused(sets):
    old, new = sets
    run(old[0], Shard(0, 2), [price("A", 9)], save=False)
    refused(old, new, "start its worker and stop it")


def test_a_running_worker_s_folder_is_refused(sets, monkeypatch):
    monkeypatch.setattr("streameval.store.folder._LOCK_WAIT_SECONDS", 0)
    with worker(sets[0][0], Shard(0, 2)):
        refused(*sets, "in use")


def test_workers_that_score_differently_are_refused(sets):
    run(sets[0][1], Shard(1, 2), average="30m")
    refused(*sets, "differ in --average")


def test_a_retained_message_does_not_spoil_a_new_folder(sets):
    old, new = sets
    run(new[0], Shard(0, 3), [price("A", 0)], retained=True)
    assert len(reshard(old, new)) == 3
