"""Whatever befalls the daemon or its folder, the figures end as those of `score`."""

import contextlib
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl
import psutil
import pytest

from tests.compare import assert_same_scores
from tests.daemon.doomed import ENVIRONMENT, STEPS, Doomed, doomed_command
from tests.daemon.feeds import assert_scored, expected_scores, market, price
from tests.needs import eventually
from tests.servers import Daemon

pytestmark = pytest.mark.slow

FEED = market(400)
HALF = len(FEED) // 2


@pytest.fixture
def daemon(tmp_path, mosquitto):
    """One that has taken the first half of the feed."""
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        mosquitto.publish(FEED[:HALF])
        daemon.settled(HALF)
        yield daemon


def recording(folder, symbol):
    """Messages of a symbol that the feed lacks, and the arguments that import them."""
    messages = market(6000, [symbol])
    for kind in ("prices", "forecasts"):
        rows = [{"symbol": symbol, "model": "m"} | body for topic, body in messages if topic.startswith(kind)]
        pl.DataFrame(rows).write_parquet(folder / f"{kind}.parquet")
    return messages, ["--prices", folder / "prices.parquet", "--forecasts", folder / "forecasts.parquet"]


def test_twenty_kills_under_load_lose_nothing(tmp_path, mosquitto):
    feed, chance, imported = market(8000), random.Random(2), []
    of_daemon = [step for step in STEPS if not step.startswith("import")]
    # An import is cut short in the daemon, or in the command when no daemon runs.
    of_import = [("import-half-in", "daemon"), ("import-unanswered", "daemon")]
    of_import += [(step, "command") for step in STEPS if step.startswith("import")]
    kills = [*of_daemon, *of_daemon, *of_import, *["anywhere", "both processes"] * 2, "anywhere"]
    chance.shuffle(kills)
    share = len(feed) // len(kills)
    assert (len(kills), share * len(kills)) == (20, len(feed))

    def paced(messages):
        for count, message in enumerate(messages):
            time.sleep(0.02 * (count % 100 == 0))
            yield message

    def import_killed(step, victim):
        messages, files = recording(tmp_path, f"PAST{len(imported)}")
        command = [*doomed_command(daemon.orders), "import", "--state", daemon.state, *files]
        if victim == "command":
            daemon.kill()
        daemon.die_at(step)
        with subprocess.Popen(command, env=os.environ | ENVIRONMENT, stderr=subprocess.DEVNULL) as importing:
            assert (importing if victim == "command" else daemon.process).wait(90) == -signal.SIGKILL
        assert importing.returncode == (-signal.SIGKILL if victim == "command" else 0)
        imported.extend(messages * (step != "import-uncommitted"))

    def dead_once_prodded(message):
        """However far the load has come, one more message calls for one more file and snapshot."""
        mosquitto.publish([message])
        return daemon.process.poll() == -signal.SIGKILL

    with (
        Doomed(tmp_path, "--broker", mosquitto.url, "--snapshot-every", "50ms") as daemon,
        ThreadPoolExecutor(1) as publisher,
    ):
        for number, kill in enumerate(kills):
            messages = feed[number * share : (number + 1) * share]
            load = publisher.submit(mosquitto.publish, paced(messages))
            time.sleep(chance.uniform(0.02, 0.3))
            if kill in of_import:
                import_killed(*kill)
            elif kill in of_daemon:
                daemon.die_at(kill)
                eventually(partial(dead_once_prodded, price("PROD", 0)), f"a death at {kill}")
            else:
                # Both at once, as the kernel's killer or a container's end does it.
                for receiver in psutil.Process(daemon.process.pid).children() if kill != "anywhere" else ():
                    receiver.kill()
                daemon.kill()
            daemon.start()
            load.result()
        expected = expected_scores(feed + imported)
        daemon.until(
            lambda: daemon.settled(len(feed)) and same_scores(daemon.scores(), expected), "the figures"
        )
        scrape = daemon.scrape()
        daemon.stop()
    assert (scrape.value("refused_total"), scrape.value("damaged_files")) == (None, 0)

    history = pl.read_parquet(daemon.state / "history/*.parquet").unique("seq")
    # Each acceptance is one row, so nothing is doubled but what the broker itself sent twice.
    assert history.height == scrape.value("records_total") + len(imported)
    stored = history.filter(pl.col("symbol") != "PROD").select(
        "symbol", pl.col("time").dt.epoch("s"), "value"
    )
    sent = [
        (topic.split("/")[1], body.get("time") or body["target"], body.get("price", body.get("value")))
        for topic, body in feed + imported
    ]
    assert set(stored.rows()) == set(sent)


def same_scores(got, expected):
    with contextlib.suppress(AssertionError):
        assert_same_scores(got, expected)
        return True


@pytest.mark.parametrize("what", ["journal/*", "journal"])
def test_deleting_the_journal_of_a_running_daemon_loses_nothing(daemon, mosquitto, what):
    daemon.kill(), daemon.start()  # so that one segment is finished, and in no snapshot
    for path in daemon.state.glob(what):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    mosquitto.publish(FEED[HALF:])
    assert_scored(daemon, FEED)
    daemon.logged("it has been put back")
    daemon.logged("has been deleted; writing a snapshot now")
    daemon.until(lambda: list(daemon.state.glob("snapshots/0*")), "the snapshot")
    daemon.kill(), daemon.start()
    assert_scored(daemon, FEED)


def test_a_snapshot_that_cannot_be_written_is_a_problem_until_it_can(daemon, mosquitto):
    daemon.stop()
    daemon.flags += ["--snapshot-every", "100ms"]
    daemon.start()
    obstacle = (
        daemon.state / "snapshots" / "partial"
    )  # a file in its place stops root too, unlike permissions
    obstacle.touch()
    mosquitto.publish(FEED[HALF:])
    daemon.until(lambda: daemon.scrape().value("problem", kind="unwritable"), "the problem")
    assert "cannot write a snapshot" in daemon.log()
    assert b"annot write a snapshot" in daemon.get("/api/page/summary")
    assert_scored(daemon, FEED)
    obstacle.unlink()
    daemon.until(lambda: daemon.scrape().value("problem") is None, "its end")


def test_a_torn_tail_loses_nothing(daemon, mosquitto):
    daemon.kill()
    segment = max(daemon.state.glob("journal/*"))
    content = segment.read_bytes()
    segment.write_bytes(content + content[content.rindex(b"\xffJ") : -9])
    mosquitto.publish(FEED[HALF:])
    daemon.start()
    assert_scored(daemon, FEED)
    assert "half-written message" in daemon.log()
    assert daemon.scrape().value("damaged_files") == 0


def test_a_damaged_journal_is_kept_and_costs_only_the_message_that_was_hit(daemon):
    daemon.kill()
    segment = max(daemon.state.glob("journal/*"))
    damaged = segment.read_bytes().replace(b"prices/AAA", b"prices/XXX", 1)
    segment.write_bytes(damaged)
    daemon.start()
    assert_scored(daemon, FEED[1:HALF])
    assert "is damaged" in daemon.log()
    assert [path.read_bytes() for path in daemon.state.glob("damaged/*")] == [damaged]


def test_a_damaged_snapshot_is_set_aside_and_loses_nothing(daemon, mosquitto):
    daemon.stop(), daemon.start()
    mosquitto.publish(FEED[HALF:])
    daemon.settled(len(FEED))
    daemon.stop()
    table = max(max(daemon.state.glob("snapshots/*")).glob("*.arrow"), key=lambda path: path.stat().st_size)
    table.write_bytes(table.read_bytes()[:-100])
    daemon.start()
    assert_scored(daemon, FEED)
    assert "does not match its checksum" in daemon.log()
    assert daemon.scrape().value("damaged_files") == 1


def test_after_a_crash_the_journal_is_read_under_the_settings_that_it_came_under(daemon, mosquitto):
    daemon.kill()
    daemon.flags += ["--price-topic", "ticks/{symbol}", "--price-fields", "price=p", "--windows", "7,1m"]
    for _ in range(2):  # the second time, no snapshot holds either set of settings
        daemon.kill(), daemon.start()
        mosquitto.publish(
            (topic.replace("prices", "ticks"), {"p": body.get("price")} | body) for topic, body in FEED[HALF:]
        )
        assert_scored(daemon, FEED, windows="7,1m")
    assert "the settings have changed: --price-topic, --price-fields, --windows" in daemon.log()
    assert "--price-topic, --price-fields: for new messages only" in daemon.log()
    # Had the old subscription stayed in the session, this message would be refused.
    mosquitto.publish([FEED[0], FEED[-1]])
    assert daemon.settled(messages=HALF + len(FEED) + 1).value("refused_total") is None


def test_a_new_horizon_applies_to_the_past(daemon):
    daemon.stop()
    daemon.flags += ["--horizons", "6s,1m"]
    daemon.start()
    assert_scored(daemon, FEED[:HALF], horizons="6s,1m")
    assert " warning " not in daemon.log()


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 1 MiB, or None where this user may not mount one."""
    disk = tmp_path / "state"
    disk.mkdir()
    mount = [shutil.which("mount") or "false", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    yield disk if mounted else None
    if mounted:
        subprocess.run(["umount", "--lazy", disk], check=True)


def assert_stopped_taking(daemon, cause):
    daemon.logged(cause)
    assert daemon.scrape().value("disk_full") == 1
    assert (daemon.status("/healthz"), daemon.status("/readyz")) == (200, 503)
    assert cause in daemon.get("/readyz").decode()


def test_a_full_disk_stops_the_intake_until_there_is_room_and_loses_nothing(tmp_path, mosquitto, small_disk):
    if not small_disk:
        pytest.skip("mounting a file system needs root; the next test makes writes fail without it")
    flags = ("--broker", mosquitto.url, "--min-free-disk", "0", "--snapshot-every", "200ms")
    with Daemon(tmp_path, *flags) as daemon:
        ballast = small_disk / "ballast"
        ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - 40_000))
        mosquitto.publish(FEED)
        assert_stopped_taking(daemon, "No space left on device")
        daemon.logged("(No space left on device); the journal is kept")
        assert 0 < daemon.settled().value("messages_total") < len(FEED)
        daemon.kill()
        daemon.ready = False
        daemon.start()
        assert_stopped_taking(daemon, "No space left on device")
        ballast.unlink()
        assert_scored(daemon, FEED)
        assert daemon.scrape().value("disk_full") == 0


def test_a_write_that_falls_short_is_not_acknowledged(daemon, mosquitto):
    [receiver] = psutil.Process(daemon.process.pid).children()
    limit = max(daemon.state.glob("journal/*")).stat().st_size + 1000
    receiver.rlimit(resource.RLIMIT_FSIZE, (limit, limit))
    mosquitto.publish(FEED[HALF:])
    daemon.logged("File too large")
    assert_scored(daemon, FEED)


def test_below_the_least_free_space_messages_wait_at_the_broker(daemon, mosquitto):
    daemon.stop()
    usual = daemon.flags
    daemon.flags, daemon.ready = [*usual, "--min-free-disk", "1000TB"], False
    daemon.start()
    mosquitto.publish(FEED[HALF:])
    assert_stopped_taking(daemon, "--min-free-disk")
    assert_scored(daemon, FEED[:HALF])
    assert daemon.stop(signal.SIGTERM) == 0
    daemon.flags = usual
    daemon.start()
    assert_scored(daemon, FEED)
