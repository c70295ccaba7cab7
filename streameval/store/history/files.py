"""Writing and listing the history's files. A file never changes: another takes its place."""

import contextlib
import fcntl
import io
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import msgspec
import polars as pl

from streameval.store.folder import checksum, create_private, sync
from streameval.store.history.extent import Extent, Mark
from streameval.store.history.records import SCHEMA, TIMES, stamp

_NAME = re.compile(r"[0-9]{15}-[0-9]{15}-([0-9a-f]{8})\.parquet")  # the first seq, the end, and the CRC-32
_ROW_GROUP = 32_768  # small, since reading one symbol reads all of each group that it is in
_INSTANT = pl.Datetime("us", "UTC")

OnDamage = Callable[[Path, str], None]


@dataclass(frozen=True)
class File:
    path: Path
    extent: Extent
    size: int

    def is_sound(self) -> bool:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return False
        return self.path.stem.endswith(_checksum(self.path, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=20_000)
def _checksum(path: Path, _size: int, _modified: int) -> str:
    return f"{checksum(path):08x}"


def scan(files: list[File], condition: pl.Expr | None = None) -> pl.LazyFrame:
    """Times are microseconds. A `condition` on symbols skips most of each file."""
    if not files:
        return SCHEMA.to_frame(eager=False)
    rows = pl.scan_parquet([file.path for file in files], glob=False, hive_partitioning=False)
    return (rows if condition is None else rows.filter(condition)).with_columns(pl.col(TIMES).to_physical())


def extent_of(records: pl.DataFrame, first_seq: int, end_seq: int, mark: Mark) -> Extent:
    measures = records.select(
        rows=pl.len(),
        first_stamp=stamp.min(),
        last_time=pl.col("time").max(),
        longest_lead=(pl.col("time") - stamp).max(),
        first_arrival=pl.col("arrival").min(),
        last_arrival=pl.col("arrival").max(),
    )
    return Extent(first_seq, end_seq, **measures.row(0, named=True), mark=mark)


def write(folder: Path, records: pl.DataFrame, extent: Extent) -> File:
    """Whole or not at all. Each symbol's records must be in the order of their `seq`."""
    # In memory first, since Polars would hide why the disk refused it.
    records.sort("symbol", maintain_order=True).cast(dict.fromkeys(TIMES, _INSTANT)).write_parquet(
        content := io.BytesIO(),
        compression_level=1,
        row_group_size=_ROW_GROUP,
        metadata={"streameval": msgspec.json.encode(extent).decode()},
    )
    draft = folder / "partial"
    try:
        with create_private(draft) as file:
            file.write(content.getbuffer())
        sync(draft)
        path = draft.rename(
            folder / f"{extent.first_seq:015}-{extent.end_seq:015}-{checksum(draft):08x}.parquet"
        )
    finally:
        draft.unlink(missing_ok=True)
    sync(folder)
    return File(path, extent, path.stat().st_size)


def listed(folder: Path, on_damage: OnDamage) -> tuple[list[File], list[File]]:
    """The files in order, and apart from them those that others have replaced."""
    files = []
    for path in folder.glob("*.parquet"):
        try:
            if _NAME.fullmatch(path.name):
                with path.open("rb") as file:
                    extent = msgspec.json.decode(pl.read_parquet_metadata(file)["streameval"], type=Extent)
                files.append(File(path, extent, path.stat().st_size))
        except FileNotFoundError:
            continue
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, msgspec.DecodeError, KeyError):
            on_damage(path, "it is not a file of the history")
    current: list[File] = []
    replaced: list[File] = []
    for each in sorted(
        files, key=lambda file: (file.extent.first_seq, -file.extent.end_seq, file.extent.rows)
    ):
        (replaced if current and current[-1].extent.covers(each.extent) else current).append(each)
    return current, replaced


@contextlib.contextmanager
def locked(folder: Path, *, to_delete: bool = False) -> Iterator[None]:
    """Readers share the lock. To delete needs it alone, and raises BlockingIOError rather than wait."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if to_delete else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)
