"""Snapshots: the engine's tables at one position in the journal.

The two newest are kept, with the journal from the older one on, so that either can be lost at no cost.
"""

import contextlib
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from streameval.model.lazy import LazyTables
from streameval.model.refusals import Refusal
from streameval.store import journal
from streameval.store.folder import FORMAT, StateFolder, as_json, checksum, create_private, sync
from streameval.store.history.extent import FILE_NAME, Extent
from streameval.store.journal import Position
from streameval.store.migrations import Readers, migrate
from streameval.store.recorded import Recorded

if TYPE_CHECKING:
    import polars as pl

NamedTables = Iterable[tuple[str, "pl.DataFrame"]]

_NAME = re.compile(r"([0-9]+)-([0-9]+)")  # a serial number, and the journal's segment
_MANIFEST, _CHECKSUMS = "manifest.json", "checksums.json"


@dataclass(frozen=True)
class Totals:
    """The daemon's own counts, since the first start on the folder."""

    messages: int = 0
    filtered: int = 0
    refused: tuple[Refusal, ...] = ()  # an example of each reason, with the count of them all


@dataclass(frozen=True)
class Manifest:
    settings: Recorded
    position: Position = field(default_factory=Position)
    totals: Totals = Totals()
    history: tuple[Extent, ...] | None = None  # its files at that time; None if no history was kept
    format: int = FORMAT


class Snapshot(LazyTables):
    def __init__(self, path: Path) -> None:
        self.manifest = _manifest(path)
        stored: Readers = {file.stem: partial(_read_table, file) for file in sorted(path.glob("*.arrow"))}
        super().__init__(migrate(stored, self.manifest.format))


def _manifest(path: Path) -> Manifest:
    written = msgspec.json.decode((path / _MANIFEST).read_bytes())
    return msgspec.convert({"format": 1} | written, Manifest)  # format 1 did not name itself


def last_manifest(folder: StateFolder) -> Manifest | None:
    """Quickly, with no check of the tables, and safely while a daemon replaces the snapshots."""
    for _, _, path in reversed(_listed(folder)):
        with contextlib.suppress(OSError, msgspec.DecodeError, TypeError):
            return _manifest(path)
    return None


def _read_table(path: Path) -> "pl.DataFrame":
    import polars as pl  # late: the receiver is started, with `next_segment`, before Polars has loaded

    with path.open("rb") as file:
        return pl.read_ipc(file)


def newest(folder: StateFolder, on_damage: Callable[[Path, str], None] | None = None) -> Snapshot | None:
    """The newest snapshot that is sound. `on_damage` gets each newer one, and what is wrong with it."""
    for _, _, path in reversed(_listed(folder)):
        if not (fault := _fault(path)):
            return Snapshot(path)
        if on_damage:
            on_damage(path, fault)
    return None


def write(folder: StateFolder, manifest: Manifest, tables: NamedTables) -> int:
    """Store it whole or not at all, drop what it makes needless, and give its size."""
    earlier = _listed(folder)
    serial = earlier[-1][0] + 1 if earlier else 1
    draft = folder.snapshots / "partial"
    shutil.rmtree(draft, ignore_errors=True)
    try:
        _fill(draft, manifest, tables)
        path = draft.rename(folder.snapshots / f"{serial:08}-{manifest.position.segment:010}")
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    sync(folder.snapshots)
    for _, _, needless in earlier[:-1]:
        # Renamed first, so that a crash here leaves nothing that looks like a damaged snapshot.
        shutil.rmtree(needless.rename(draft))
    if earlier:
        journal.drop_before(folder.journal, earlier[-1][1])
    return sum(file.stat().st_size for file in path.iterdir())


def next_segment(folder: StateFolder) -> int:
    """A number for a new segment of the journal, which no snapshot or history can take for one that it has read."""
    in_history = (FILE_NAME.fullmatch(path.name) for path in folder.history.glob("*.parquet"))
    read = [*(segment for _, segment, _ in _listed(folder)), *(int(name[1]) for name in in_history if name)]
    return 1 + max([0, *journal.segments(folder.journal), *read])


def _listed(folder: StateFolder) -> list[tuple[int, int, Path]]:
    named = ((_NAME.fullmatch(path.name), path) for path in folder.snapshots.iterdir())
    return sorted((int(match[1]), int(match[2]), path) for match, path in named if match)


def _fill(draft: Path, manifest: Manifest, tables: NamedTables) -> None:
    draft.mkdir(mode=0o700)
    for name, table in tables:
        with create_private(draft / f"{name}.arrow") as file:
            table.write_ipc(file, compression="lz4")
    with create_private(draft / _MANIFEST) as file:
        file.write(as_json(manifest))
    checksums = _checksums(draft)
    with create_private(draft / _CHECKSUMS) as file:
        file.write(as_json(checksums))
    for path in (*draft.iterdir(), draft):
        sync(path)


def _fault(path: Path) -> str | None:
    try:
        expected = msgspec.json.decode((path / _CHECKSUMS).read_bytes(), type=dict[str, int])
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeError):
        return f"{_CHECKSUMS} is missing or unreadable"
    found = _checksums(path)
    for name in sorted({_MANIFEST, *expected, *found}):
        if name not in found:
            return f"{name} is missing"
        if found[name] != expected.get(name):
            return f"{name} does not match its checksum"
    return None


def _checksums(snapshot: Path) -> dict[str, int]:
    return {path.name: checksum(path) for path in (*snapshot.glob("*.arrow"), *snapshot.glob(_MANIFEST))}
