import json

import polars as pl
import pytest

from streameval.model.errors import UserError
from streameval.model.refusals import Refusal
from streameval.model.shards import Shard
from streameval.settings import from_keywords
from streameval.store import folder as folder_module
from streameval.store import journal, recorded, snapshots
from streameval.store.folder import StateFolder
from streameval.store.journal import Position
from streameval.store.snapshots import Manifest, Totals


@pytest.fixture
def folder(tmp_path):
    with StateFolder.hold(tmp_path / "state") as held:
        yield held


def save(folder, number):
    journal.Writer(folder.journal, number, {})
    totals = Totals(number, 0, (Refusal("price", "too_late", "prices/A", "it is old", count=2),))
    manifest = Manifest({"a": 1}, Position(number, 7), totals)
    snapshots.write(folder, manifest, [("rows", pl.DataFrame({"n": [number] * 1000}))])
    return manifest


def test_a_newer_format_is_refused_with_nothing_touched(tmp_path):
    (tmp_path / "streameval.json").write_text(
        json.dumps({"format": folder_module.FORMAT + 1, "laid out": "anew"})
    )
    with pytest.raises(UserError, match="newer streameval"), StateFolder.hold(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["streameval.json"]


def test_a_folder_is_held_by_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_module, "_LOCK_WAIT_SECONDS", 0.1)
    with StateFolder.hold(tmp_path), pytest.raises(UserError, match="in use"), StateFolder.hold(tmp_path):
        pass
    with StateFolder.hold(tmp_path):
        pass


def test_a_file_is_not_a_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"--state .*Not a directory"), StateFolder.hold(tmp_path / "file"):
        pass


@pytest.mark.parametrize("other", [None, Shard(0, 4), Shard(1, 2)])
def test_a_folder_keeps_its_client_id_and_refuses_another_shard(folder, other):
    assert folder.claim(Shard(1, 4)) == folder.claim(Shard(1, 4))
    with pytest.raises(UserError, match="made for shard 1 of 4"):
        folder.claim(other)


def test_a_damaged_identity_is_set_aside(folder):
    (folder.path / "streameval.json").write_bytes(b'{"format": "\xff')
    assert folder.claim(None).client_id
    assert [path.read_bytes() for path in folder.damaged.iterdir()] == [b'{"format": "\xff']


def test_two_snapshots_are_kept_with_the_journal_from_the_older(folder):
    *_, last = [save(folder, number) for number in (1, 2, 3, 4)]
    assert len(list(folder.snapshots.iterdir())) == 2
    assert journal.segments(folder.journal) == [3, 4]
    found = snapshots.newest(folder)
    assert found.manifest == last
    assert {name: table["n"].to_list() for name, table in found.items()} == {"rows": [4] * 1000}


@pytest.mark.parametrize("name", ["rows.arrow", "manifest.json", "checksums.json"])
@pytest.mark.parametrize("harm", ["flip", "empty", "delete"])
def test_any_harm_to_the_newest_snapshot_leads_to_the_one_before(folder, name, harm):
    save(folder, 1), save(folder, 2)
    path = max(folder.snapshots.iterdir()) / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink() if harm == "delete" else path.write_bytes(content if harm == "flip" else b"")
    assert snapshots.newest(folder, folder.set_aside).manifest.position.segment == 1
    assert folder.damaged_count() == 1


def test_a_segment_number_is_never_used_twice_even_if_the_journal_is_lost(folder):
    save(folder, 5)
    journal.drop_before(folder.journal, 99)
    assert snapshots.next_segment(folder) == 6


def test_recorded_settings_come_back_the_same_and_hold_no_secret():
    given = {
        "windows": "5,today",
        "timezone": "Europe/Berlin",
        "price_fields": "price=data.p",
        "benchmark": "1d",
    }
    record = recorded.record(from_keywords("run", broker="mqtt://me:secret@host", password="secret", **given))
    assert "secret" not in json.dumps(record)
    assert recorded.restore(json.loads(json.dumps(record))) == from_keywords("run", **given)
