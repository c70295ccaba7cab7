"""Writing and listing the history's files. A file never changes: another takes its place."""

import contextlib
import errno
import fcntl
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import msgspec
import polars as pl
from isal.isal_zlib import crc32

from streameval.store.folder import checksum, create_private, sync
from streameval.store.history.extent import FILE_NAME, Extent, Mark
from streameval.store.history.records import SCHEMA, TIMES, stamp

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
            return self.path.stem.endswith(_checksum(self.path, status.st_size, status.st_mtime_ns))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EIO):
                raise
            return False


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


def _metadata(extent: Extent) -> dict[str, str]:
    """It has a checksum of its own, as it is trusted long before the whole file is checked."""
    text = msgspec.json.encode(extent)
    return {"streameval": text.decode(), "streameval_crc": str(crc32(text))}


def write(folder: Path, records: pl.DataFrame, extent: Extent) -> File:
    """Whole or not at all. Each symbol's records must be in the order of their `seq`."""
    # In memory first, since Polars would hide why the disk refused it.
    records.sort("symbol", maintain_order=True).cast(dict.fromkeys(TIMES, _INSTANT)).write_parquet(
        content := io.BytesIO(),
        compression_level=1,
        row_group_size=_ROW_GROUP,
        metadata=_metadata(extent),
    )
    draft = folder / "partial"
    try:
        with create_private(draft) as file:
            file.write(content.getbuffer())
        sync(draft)
        covered = f"{extent.first_seq:015}-{extent.end_seq:015}-{extent.mark.position.segment}"
        path = draft.rename(folder / f"{covered}-{crc32(content.getbuffer()):08x}.parquet")
    finally:
        draft.unlink(missing_ok=True)
    sync(folder)
    return File(path, extent, path.stat().st_size)


def listed(folder: Path, on_damage: OnDamage) -> tuple[list[File], list[File]]:
    """The files in order, and apart from them those that others have replaced."""
    files = [file for path in folder.glob("*.parquet") if (file := _open(path, on_damage))]
    current: list[File] = []
    replaced: list[File] = []
    for each in sorted(
        files, key=lambda file: (file.extent.first_seq, -file.extent.end_seq, file.extent.rows)
    ):
        if current and current[-1].extent.covers(each.extent) and not current[-1].is_sound():
            on_damage(current.pop().path, "it does not match its checksum")
        (replaced if current and current[-1].extent.covers(each.extent) else current).append(each)
    return current, replaced


def _open(path: Path, on_damage: OnDamage) -> File | None:
    if not FILE_NAME.fullmatch(path.name):
        return None
    try:
        with path.open("rb") as file:
            metadata, size = pl.read_parquet_metadata(file), os.fstat(file.fileno()).st_size
        extent = msgspec.json.decode(metadata["streameval"], type=Extent)
        if _metadata(extent).items() <= metadata.items():
            return File(path, extent, size)
    except FileNotFoundError:
        return None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, msgspec.DecodeError, KeyError):
        pass
    on_damage(path, "its metadata cannot be read")
    return None


@contextlib.contextmanager
def locked(folder: Path, *, to_delete: bool = False) -> Iterator[None]:
    """Readers share the lock. To delete needs it alone, and raises BlockingIOError rather than wait."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if to_delete else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)
