"""Late records, changed settings, retention and damage, on a real state folder."""

import random
import shutil
import time

import polars as pl
import pytest

import streameval
from streameval.batch.scoring import evaluate
from streameval.daemon.scorer import Scorer
from streameval.model.durations import DAY, HOUR, MINUTE, SECOND
from streameval.settings import from_keywords
from streameval.store import folder as folder_module
from streameval.store.history import files
from streameval.store.inbox import Retract
from tests import feeding
from tests.compare import assert_same_scores
from tests.daemon.stepper import Stepper
from tests.promise import split

START = 1_700_000_040 * SECOND


def bars(first, end, symbol="X", models="m", step=MINUTE):
    chance, records = random.Random(f"{symbol}{models}{first}"), []
    for time_ in range(START + first * step, START + end * step, step):
        records.append((symbol, time_, round(100 + chance.gauss(0, 1), 2)))
        for model in models:
            records += [(symbol, model, time_, time_ + lead * step, chance.gauss(100, 1)) for lead in (1, 5)]
    return records


def assert_exact(daemon, records):
    chosen = {
        name: value for name, value in daemon.given.items() if name in ("windows", "horizons", "benchmark")
    }
    expected = streameval.score(*feeding.frames(*split(records)), **{"windows": "20,1h,1d"} | chosen)
    assert_same_scores(daemon.rows(), expected.to_dicts())


def stored(daemon):
    return pl.read_parquet(daemon.folder.history / "*.parquet")


@pytest.fixture
def start(tmp_path):
    daemons = []
    yield lambda **settings: daemons.append(Stepper(tmp_path / "state", **settings)) or daemons[-1]
    for daemon in daemons:
        daemon.close()


def played(daemon, records, **options):
    daemon.send(records, **options)
    daemon.save()
    return records


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_nothing_is_too_late(start):
    daemon, month = start(), bars(-720, 0, models="n", step=HOUR)
    feed = bars(0, 3000)
    hole = [record for record in feed if len(record) == 3][2900:2930]
    sent = played(daemon, [record for record in feed if record not in hole])
    assert daemon.scorer.desk.account().unmatched > 0
    now = START + 2999 * MINUTE
    for late in (
        hole,
        [("X", now - 2 * HOUR, 250.0)],
        [("X", "m", now - 15 * MINUTE, now + ahead * MINUTE, 7.0) for ahead in (1, 2, 3)],
        [*month, *(record for record in bars(0, 3000, models="n") if len(record) == 5)],
        bars(3000, 3010),
    ):
        sent += played(daemon, late)
        assert_exact(daemon, sent)
    assert not daemon.refused
    assert daemon.scorer.desk.account().unmatched == 0


def test_a_feed_that_is_always_late_needs_one_rebuild(start):
    daemon, rebuilds = start(), 0
    sent = played(daemon, bars(0, 600))
    for minute in range(600, 660, 10):
        slow = [record for record in bars(minute - 300, minute - 290, models="s") if len(record) == 5]
        daemon.send(more := bars(minute, minute + 10) + slow)
        daemon.read()
        rebuilds += daemon.scorer.can_rebuild
        daemon.settle(), daemon.save()
        sent += more
    assert rebuilds == 1
    assert_exact(daemon, sent)


@pytest.mark.parametrize(
    "change", [{"windows": "2000,2d"}, {"horizons": "1m,4m"}, {"benchmark": "1d"}], ids=str
)
def test_changed_settings_apply_to_the_past(start, change):
    daemon = start(windows="20,1h")
    sent = played(daemon, bars(0, 3200))
    daemon.restart(**change)
    assert_exact(daemon, sent)


def test_unmatched_forecasts_do_not_pile_up(start):
    daemon, footprints = start(), []
    for day in range(12):
        noon = START + day * DAY
        played(
            daemon, [("X", noon, 1.0), *(("X", "m", noon, noon + n * MINUTE, 2.0) for n in range(1, 1441))]
        )
        footprints.append(daemon.scorer.desk.footprint())
    assert footprints[-1] < 1.05 * footprints[3]


def test_a_retained_message_of_any_age_counts_once_and_revives_nothing(start):
    daemon = start()
    sent = played(daemon, bars(0, 100))
    old = [("X", START + 5 * MINUTE, 1.0), ("X", "r", START, START + MINUTE, 1.0)]
    for _ in range(2):
        played(daemon, old, retained=True)
    assert_exact(daemon, [*sent, old[1]])
    daemon.order(Retract("X", "r", START, START + HOUR))
    played(daemon, old, retained=True)
    assert_exact(daemon, sent)


def test_old_records_go_but_never_those_that_a_window_or_a_pending_forecast_needs(start):
    daemon, long_ago = start(keep="10d", windows="20,1h"), time.time_ns() // 1000 - 11 * DAY
    far = ("Y", "m", START + 3 * MINUTE, START + 900 * MINUTE, 5.0)
    sent = played(daemon, [*bars(0, 600), *bars(0, 600, "Y", models=""), far], arrival=long_ago)
    daemon.settle()
    kept = stored(daemon).group_by("symbol").agg(pl.col("time").min().dt.epoch("us"))
    assert dict(kept.rows()) == {
        "X": pytest.approx(START + 530 * MINUTE, abs=10 * MINUTE),
        "Y": START + 2 * MINUTE,
    }

    sent += played(
        daemon,
        [("X", START + 545 * MINUTE, 3.0), *bars(600, 901, "Y", models=""), ("Y", START + 3 * MINUTE, 9.0)],
    )
    assert_exact(daemon, sent)
    played(daemon, [("X", START + 100 * MINUTE, 3.0), ("X", START - DAY, 3.0)])
    assert daemon.refused == {"too_late": 1}  # nothing was ever held around the other


def test_past_its_room_the_oldest_goes_and_the_windows_stay(start):
    daemon, sent = start(max_history="60kB"), []
    for first in range(0, 3000, 200):
        sent += played(daemon, bars(first, first + 200))
    history = daemon.scorer.archive.history
    assert (
        30_000
        < sum(path.stat().st_size for path in daemon.folder.history.iterdir())
        == history.size
        <= 60_000
    )
    assert "--max-history" in history.cut_short
    daemon.restart()
    sent += played(daemon, [("X", START + 2900 * MINUTE, 3.0)])
    assert_exact(daemon, sent)
    played(daemon, [("X", START + 100 * MINUTE, 3.0)])
    assert daemon.refused == {"too_late": 1}


def test_it_shrinks_before_the_disk_is_too_full_for_the_journal(start, monkeypatch):
    daemon, sent = start(min_free_disk="1MB"), []
    monkeypatch.setattr(
        folder_module.StateFolder,
        "free_bytes",
        lambda folder: 2_050_000 - sum(path.stat().st_size for path in folder.history.iterdir()),
    )
    for first in range(0, 3000, 500):
        sent += played(daemon, bars(first, first + 500))
    assert daemon.folder.free_bytes() >= 2_000_000
    assert "--min-free-disk" in daemon.scorer.archive.history.cut_short
    assert_exact(daemon, sent)


def test_small_files_are_merged(start):
    daemon, sent = start(), []
    for first in range(0, 100, 5):
        sent += played(daemon, bars(first, first + 5))
    assert len(list(daemon.folder.history.iterdir())) < 8
    assert stored(daemon)["seq"].sort().to_list() == list(range(len(sent)))


def test_with_keep_0_nothing_is_stored_and_a_history_can_begin_later(start):
    daemon = start(keep="0")
    sent = played(daemon, bars(0, 100))
    played(daemon, [("X", START, 1.0)])
    assert (list(daemon.folder.history.iterdir()), daemon.refused) == ([], {"too_late": 1})
    daemon.restart(keep="1d")
    sent += played(daemon, bars(100, 200))
    sent += played(daemon, [("X", START + 95 * MINUTE, 1.0)])
    assert_exact(daemon, sent)


@pytest.mark.parametrize("harm", ["flip", "truncate", "delete"])
@pytest.mark.parametrize("running", [True, False])
def test_a_damaged_file_is_set_aside_and_the_rest_is_served(start, harm, running, caplog):
    daemon, sent = start(), []
    for first in range(0, 600, 200):
        sent += played(daemon, bars(first, first + 200))
    path = min(daemon.folder.history.iterdir())
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 1
    path.unlink() if harm == "delete" else path.write_bytes(content if harm == "flip" else content[:-50])

    scored = evaluate(from_keywords("score"), {}, states=[daemon.folder.path])
    assert scored.scores["pairs"].max() == 399
    assert any(path.name in note.text and note.warning for note in scored.notes) == (harm != "delete")
    if not running:
        daemon.restart()
    sent += played(daemon, [("X", START + 205 * MINUTE, 3.0), ("X", START + 300 * MINUTE, 3.0)])
    assert_exact(daemon, sent)
    assert daemon.folder.damaged_count() == (harm != "delete")
    assert path.name in caplog.text or (harm, running) == ("delete", False)


@pytest.mark.parametrize("lost", [["snapshots"], ["snapshots", "journal"]], ids=str)
def test_with_no_snapshot_left_the_history_gives_the_figures(start, lost):
    daemon, sent = start(), []
    for first in range(0, 600, 200):
        daemon.restart()
        sent += played(daemon, bars(first, first + 200))
    for name in lost:
        shutil.rmtree(daemon.folder.path / name)
        (daemon.folder.path / name).mkdir()
    daemon.restart()
    sent += played(daemon, bars(600, 610))
    assert_exact(daemon, sent)
    assert stored(daemon).height == len(sent)


def test_the_older_snapshot_accepts_what_the_newer_did(start):
    daemon = start()
    sent = played(daemon, bars(0, 300))
    sent += played(daemon, bars(300, 600))
    daemon.send(late := [("X", START + 400 * MINUTE, 3.0)])
    before = daemon.rows()
    shutil.rmtree(max(daemon.folder.snapshots.iterdir()))
    daemon.restart()
    assert_same_scores(daemon.rows(), before)
    daemon.save()
    assert stored(daemon).height == len(sent + late)


def test_no_file_is_deleted_under_a_reader(start):
    daemon = start()
    played(daemon, bars(0, 5))
    [first] = daemon.folder.history.iterdir()
    with files.locked(daemon.folder.history):
        for minute in range(5, 15):
            played(daemon, bars(minute, minute + 1))
        assert first.exists()
    daemon.save()
    assert not first.exists()


def test_a_wall_clock_that_jumps_by_a_month_and_back_loses_nothing(start, monkeypatch):
    true_time, now = time.time_ns, time.time_ns() // 1000
    daemon = start(keep="10d")
    played(daemon, [("X", now - 99 * MINUTE, 1.0), ("X", now - 50 * MINUTE, 1.0), ("X", now + DAY, 1.0)])
    for number, jump in enumerate((30, 0, -30, 0)):
        monkeypatch.setattr(time, "time_ns", lambda jump=jump: true_time() + jump * DAY * 1000)
        played(daemon, [("X", now + number, 1.0)], arrival=daemon.scorer.clock.latest())
    assert (daemon.refused, daemon.scorer.desk.account().held, stored(daemon).height) == ({}, 1, 7)


def test_dropping_a_file_with_one_symbols_long_forecast_costs_the_others_nothing(start):
    daemon = start(max_history="60kB")
    sent = played(daemon, [*bars(0, 100), ("Y", "m", START, START + 30 * DAY, 1.0)])
    for first in range(100, 3100, 200):
        sent += played(daemon, bars(first, first + 200))
    assert daemon.scorer.archive.history.cut_short
    sent += played(daemon, [("X", START + 2900 * MINUTE, 3.0)])
    assert not daemon.refused
    assert_exact(daemon, sent)


def test_damaged_metadata_costs_only_its_own_file(start):
    daemon = start()
    for first in range(0, 900, 300):
        played(daemon, bars(first, first + 300))
    first, *others = sorted(daemon.folder.history.iterdir())
    first.write_bytes(first.read_bytes().replace(b'"end_seq":900', b'"end_seq":999'))
    daemon.restart(), daemon.save()
    assert all(path.exists() for path in others) and daemon.folder.damaged_count() == 1


def test_a_history_that_is_restored_alone_loses_nothing_in_a_crash(start):
    daemon = start()
    sent = played(daemon, bars(0, 500))
    for path in (*daemon.folder.snapshots.iterdir(), *daemon.folder.journal.iterdir()):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    daemon.restart()
    daemon.send(more := bars(500, 600))
    daemon.restart(), daemon.save()
    assert stored(daemon).height == len(sent + more)
    assert_exact(daemon, sent + more)


def test_a_lost_file_that_no_snapshot_knew_of_is_made_good_from_the_journal(start):
    daemon = start()
    sent = played(daemon, bars(0, 300))
    for first in (300, 400):
        daemon.send(more := bars(first, first + 100))
        daemon.read(), daemon.scorer.archive.history.flush()
        sent += more
    sorted(daemon.folder.history.iterdir())[1].write_bytes(b"")
    daemon.restart(), daemon.save()
    sent += played(daemon, [("X", START + 100 * MINUTE, 3.0)])
    assert_exact(daemon, sent)


def test_a_correction_that_only_memory_still_has_stands(start):
    daemon = start(lateness="2h")
    sent = played(daemon, bars(0, 300))
    sent += played(daemon, [("X", START + 290 * MINUTE, 500.0)])
    sent += played(daemon, bars(300, 301))
    sorted(daemon.folder.history.iterdir())[1].unlink()
    daemon.restart()
    sent += played(daemon, [("X", START + 100 * MINUTE, 3.0)])
    assert_exact(daemon, sent)


def test_a_journal_that_ends_before_the_history_holds_up_no_order(start):
    daemon = start()
    sent = played(daemon, bars(0, 100))
    daemon.send(more := bars(100, 200))
    daemon.read(), daemon.scorer.archive.history.flush(), daemon.scorer.close()
    [segment] = daemon.folder.journal.iterdir()
    segment.write_bytes(segment.read_bytes()[:-2000])  # as after a power cut
    (daemon.folder.commands / "2027-notes").touch()
    daemon.scorer = Scorer(daemon.folder, daemon.settings)  # as a command does it, with no new segment
    daemon.order(Retract("X", None, START, START + 1))
    assert_exact(daemon, sent[1:] + more)


def test_a_disk_that_is_slow_to_show_what_was_freed_costs_one_file(start, monkeypatch):
    daemon = start(min_free_disk="1MB")
    for first in range(0, 500, 100):
        played(daemon, bars(first, first + 100))
    monkeypatch.setattr(folder_module.StateFolder, "free_bytes", lambda _: 1_999_999)
    daemon.scorer.tidy(), daemon.scorer.close()
    assert len(list(daemon.folder.history.iterdir())) == 4
