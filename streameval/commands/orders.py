"""`import`, `retract` and `retire`. Each leaves an order in the state folder, and waits until it shows in the figures.

If no daemon holds the folder, the command holds it and does the daemon's part itself.
"""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import click
import polars as pl

from streameval.commands.terminal import progress_bar
from streameval.daemon.scorer import Scorer
from streameval.engine.desk import claims_in
from streameval.engine.refusing import refuse_far_ahead
from streameval.inputs.files.reader import read_inputs
from streameval.inputs.period import Period
from streameval.model.errors import UserError
from streameval.model.refusals import KINDS
from streameval.model.shards import partition
from streameval.model.text import counted, printable, size_in_words
from streameval.settings import Settings
from streameval.store import snapshots, stored
from streameval.store.folder import FolderInUseError, StateFolder
from streameval.store.history.records import as_records, stamp
from streameval.store.history.writer import FILE_ROWS
from streameval.store.inbox import Import, Order, Reply, Retire, Retract, Ticket

_POLL_SECONDS = 0.05
_RECORD_BYTES = 12  # in the history, with some to spare; see docs/performance.md


def run_import(given: Settings, files: Mapping[str, Path | None]) -> int:
    with progress_bar("Reading"):
        batch = read_inputs(given, **files)
    folder = _as_owner(given.state)
    with folder.explained():
        is_new = not folder.snapshots.is_dir() or not stored.last_settings(folder)
    settings = given if is_new else stored.settings_with_history(given.state)
    now, refusals, parts = time.time_ns() // 1000, batch.refusals, []
    for kind, frame in zip(KINDS, (batch.prices, batch.forecasts), strict=True):
        frame = frame.with_columns(arrival=pl.lit(now, pl.Int64))
        parts.append(as_records(refuse_far_ahead(kind, frame, settings.max_ahead, refusals)))
    for line in (*batch.notes, *batch.warnings, *refusals):
        click.echo(printable(str(line)), err=True)
    records = _of_this_shard(folder, pl.concat(parts))
    if records.is_empty():
        raise UserError("the input has no record to import; nothing was changed")
    _check_room(folder, settings, records.height)

    order = Import(
        parts=-(-records.height // FILE_ROWS),
        first_stamps=dict(records.group_by("symbol").agg(stamp.min()).sort("symbol").rows()),
        streams=records.select("symbol", "model").unique().drop_nulls().rows(),
        claims=claims_in(records),
    )
    if is_new:
        with StateFolder.hold(folder.path):
            pass
    # In time order, so that each file of the history covers one stretch.
    in_order = records.select(pl.arg_sort_by(stamp, maintain_order=True)).to_series()
    slices = (records[in_order[first : first + FILE_ROWS]] for first in range(0, records.height, FILE_ROWS))
    return _carry_out(folder, settings, order, slices)


def _of_this_shard(folder: StateFolder, records: pl.DataFrame) -> pl.DataFrame:
    if not ((shard := folder.shard) and shard.total):
        return records
    symbols = records["symbol"].unique().to_list()
    own = [symbol for symbol in symbols if partition(symbol, shard.total) == shard.index]
    if others := len(symbols) - len(own):
        click.echo(
            f"Left out {counted(others, 'symbol')} of other shards: import into their folders too.", err=True
        )
    return records.filter(pl.col("symbol").is_in(own))


def _check_room(folder: StateFolder, settings: Settings, records: int) -> None:
    size = records * _RECORD_BYTES
    needs = f"{counted(records, 'record')} take about {size_in_words(size)}"
    if size > settings.max_history:
        raise UserError(f"{needs}, which is over the daemon's --max-history; nothing was imported")
    # They lie in the inbox too for a while, and the history shrinks when the disk runs low.
    if folder.path.is_dir() and folder.free_bytes() < 3 * size + 2 * settings.min_free_disk:
        raise UserError(f"{needs}, and the disk of {folder.path} is too full for that; nothing was imported")


def run_retract(
    given: Settings, symbol: str, model: str | None, time: str | None, start: str | None, end: str | None
) -> int:
    period = Period(start, end)
    if (time is None) == (not period):
        raise UserError("give --time, or a stretch with --from and --to")
    folder, settings = _as_owner(given.state), stored.settings_with_history(given.state)
    zone = given.timezone or settings.by_market()[stored.market_of(folder, settings, symbol)].timezone
    first, last = period.bounds(zone) if time is None else (at := period.moment("--time", time, zone), at + 1)
    return _carry_out(folder, settings, Retract(symbol, model, first, last))


def run_retire(given: Settings, symbol: str | None, model: str | None) -> int:
    if symbol is None and model is None:
        raise UserError("give --model, --symbol or both")
    return _carry_out(_as_owner(given.state), stored.settings_of(given.state), Retire(symbol, model))


def _as_owner(path: Path) -> StateFolder:
    """Files that root made in another user's folder would lock its daemon out."""
    if os.geteuid() == 0 and path.is_dir() and (status := path.stat()).st_uid:
        os.setegid(status.st_gid)
        os.seteuid(status.st_uid)
    return StateFolder(path)


def _carry_out(
    folder: StateFolder, settings: Settings, order: Order, parts: Iterable[pl.DataFrame] = ()
) -> int:
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    with folder.explained(), progress_bar("Working") as progress:
        if not folder.commands.is_dir():  # an older format, which holding it brings up to date
            with StateFolder.hold(folder.path):
                pass
        ticket, most = Ticket.submit(folder, order, parts), 0

        def finished() -> Reply | None:
            nonlocal most
            if reply := ticket.reply():
                most = max(most, reply.left)
                progress(most - reply.left, most)
            return reply if reply and not reply.left else None

        try:
            while not (reply := finished()):
                with contextlib.suppress(FolderInUseError):
                    _stand_in(folder.path, settings, finished)
                time.sleep(_POLL_SECONDS)
        except (KeyboardInterrupt, OSError):
            click.echo("The order stands: the daemon carries it out, or finishes it, when it can.", err=True)
            raise
        ticket.remove()
    if reply.refused:
        raise UserError(reply.text)
    click.echo(printable(reply.text))
    return 0


def _stand_in(path: Path, settings: Settings, finished: Callable[[], object]) -> None:
    """Do as the daemon would, under its settings."""
    with StateFolder.hold(path, wait=False) as folder:
        segment = snapshots.next_segment(folder)
        with contextlib.closing(Scorer(folder, settings, next_segment=segment)) as scorer:
            while not finished():
                drained = scorer.advance().drained
                if drained and scorer.can_rebuild:
                    scorer.rebuild_some()
                    if not scorer.can_rebuild:
                        scorer.save()
                scorer.attend(drained)
