"""`streameval import`: reading the files, and checking what can be checked before the order is made."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import click
import polars as pl

from streameval.commands.orders import as_owner, carry_out
from streameval.commands.terminal import progress_bar
from streameval.engine.desk import claims_in
from streameval.engine.refusing import refuse_far_ahead
from streameval.inputs.files.reader import read_inputs
from streameval.model.durations import format_duration
from streameval.model.errors import UserError
from streameval.model.refusals import KINDS
from streameval.model.shards import partition
from streameval.model.text import counted, printable, size_in_words
from streameval.settings import Settings
from streameval.settings.definition import flag
from streameval.store import stored
from streameval.store.folder import StateFolder
from streameval.store.history.records import as_records, is_price, stamp
from streameval.store.history.writer import FILE_ROWS
from streameval.store.inbox import Import

_SHIFTS = {"price_shift", "issued_shift", "target_shift"}
_RECORD_BYTES = 12  # in the history, for values with many digits


def run_import(given: Settings, files: Mapping[str, Path | None]) -> int:
    folder = StateFolder(given.state)
    with folder.explained():
        is_new = not folder.snapshots.is_dir() or not stored.last_settings(folder)
    settings = given if is_new else stored.settings_with_history(given.state)
    reading = given if is_new else _for_reading(given, settings)
    reading.check_market()
    with progress_bar("Reading"):
        batch = read_inputs(reading, **files)
    as_owner(given.state)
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

    price_spans = records.filter(is_price).group_by("symbol").agg(first=stamp.min(), last=stamp.max())
    order = Import(
        parts=-(-records.height // FILE_ROWS),
        first_stamps=dict(records.group_by("symbol").agg(stamp.min()).sort("symbol").rows()),
        streams=records.select("symbol", "model").unique().drop_nulls().rows(),
        claims=claims_in(settings.markets, records),
        price_spans={symbol: (first, last) for symbol, first, last in price_spans.rows()},
    )
    if is_new:
        with StateFolder.hold(folder.path):
            pass
    # In time order, so that each file of the history covers one stretch.
    in_order = records.select(pl.arg_sort_by(stamp, maintain_order=True)).to_series()
    slices = (records[in_order[first : first + FILE_ROWS]] for first in range(0, records.height, FILE_ROWS))
    return carry_out(folder, settings, order, slices)


def _for_reading(given: Settings, daemon: Settings) -> Settings:
    """A time that the files and the feed write alike must mean the same, or the import would replace wrong prices."""
    if "markets" in given.given:
        return replace(given, timezone=given.timezone or daemon.timezone)
    for name in _SHIFTS - given.given:
        for market, own in daemon.by_market().items():
            if shift := getattr(own, name):
                whose = f"the daemon's market {market}" if daemon.markets else "the daemon"
                raise UserError(
                    f"{whose} has {flag(name)} {format_duration(shift)}; give the same if the files need it too,"
                    f" or else {flag(name)} 0. Nothing was imported"
                )
    kept = {"symbols", "price_topic", "forecast_topic"} | ({"timezone"} - given.given)
    markets = {name: {key: own[key] for key in kept & own.keys()} for name, own in daemon.markets.items()}
    return replace(given, timezone=given.timezone or daemon.timezone, markets=markets)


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
