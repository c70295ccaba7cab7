"""Whatever befalls the daemon or its folder, the figures end as those of `score`."""

import random
import resource
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.daemon.doomed import STEPS, Doomed
from tests.daemon.feeds import assert_scored, market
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


def test_twenty_kills_under_load_lose_nothing(tmp_path, mosquitto):
    feed, chance, kills = market(10_000), random.Random(2), 20
    share = len(feed) // kills
    # Redelivery must stay inside the reach, and this market runs thousands of times faster than a real one.
    flags = ("--broker", mosquitto.url, "--snapshot-every", "50ms", "--lateness", "1d")
    during_snapshots = 0

    def paced(messages):
        for count, message in enumerate(messages):
            time.sleep(0.02 * (count % 100 == 0))
            yield message

    with Doomed(tmp_path, *flags) as daemon, ThreadPoolExecutor(1) as publisher:
        for kill in range(kills):
            *messages, last = feed[kill * share : (kill + 1) * share]
            load = publisher.submit(mosquitto.publish, paced(messages))
            time.sleep(chance.uniform(0.02, 0.3))
            if kill % 2:
                daemon.die_at(chance.choice(list(STEPS)))
                # However far the load has come, this message calls for one more snapshot.
                ending = publisher.submit(mosquitto.publish, [last])
                assert daemon.process.wait(90) == -signal.SIGKILL
                during_snapshots += (daemon.state / "snapshots" / "partial").exists()
            else:
                # Both at once, as the kernel's killer or a container's end does it.
                for receiver in psutil.Process(daemon.process.pid).children() if kill % 4 else ():
                    receiver.kill()
                daemon.kill()
                ending = publisher.submit(mosquitto.publish, [last])
            daemon.start()
            load.result(), ending.result()
        assert_scored(daemon, feed)
        scrape = daemon.scrape()
    assert scrape.value("records_total") - scrape.value("replaced_total") == len(feed)
    assert (scrape.value("refused_total"), scrape.value("damaged_files")) == (None, 0)
    assert during_snapshots == kills // 2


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


def test_a_change_that_cannot_apply_to_stored_pairs_says_so(daemon):
    daemon.stop()
    daemon.flags += ["--horizons", "1m"]
    daemon.start()
    assert_scored(daemon, FEED[:HALF], horizons="1m")
    assert any(" warning " in line and "--horizons" in line for line in daemon.log().splitlines())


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
        daemon.logged("cannot write a snapshot")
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
