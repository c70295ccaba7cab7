"""Files and histories as one thing: records that can be had a few symbols at a time."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streameval.engine.desk import claims_in
from streameval.engine.rebuild import Frames
from streameval.engine.rules import Rules
from streameval.inputs.files.reader import read_inputs
from streameval.inputs.period import Period
from streameval.model.arrays import FOREVER, NEVER, offsets, spans
from streameval.model.errors import UserError
from streameval.model.refusals import Refusal
from streameval.outputs.account import Note
from streameval.settings import Settings
from streameval.store import stored
from streameval.store.history.reading import Reading
from streameval.store.history.records import as_frames


@dataclass(frozen=True)
class Source:
    sizes: dict[str, int]  # each symbol's number of records, in alphabetical order
    take: Callable[[list[str]], Frames]
    claims: dict[str, str]
    notes: list[Note]
    refusals: list[Refusal] = field(default_factory=list)


def _sizes(counts: list[pl.DataFrame]) -> dict[str, int]:
    alike = (
        each.select(pl.first().cast(pl.String).alias("symbol"), pl.col("len").cast(pl.Int64))
        for each in counts
    )
    return dict(pl.concat(alike).group_by("symbol").sum().sort("symbol").rows())


def of_files(settings: Settings, inputs: Mapping[str, Any]) -> Source:
    """`inputs` are the arguments of `read_inputs`."""
    batch = read_inputs(settings, **inputs)
    frames = batch.prices, batch.forecasts
    stretches = [frame["symbol"].rle().struct.unnest() for frame in frames]
    sizes = _sizes([each.group_by("value").sum() for each in stretches])
    known = pl.Enum(list(sizes))
    codes = [each["value"].cast(known).to_physical().to_numpy() for each in stretches]
    lengths = [each["len"].to_numpy().astype(np.int64) for each in stretches]
    starts = [offsets(each) for each in lengths]

    def take(symbols: list[str]) -> Frames:
        if len(symbols) == len(sizes):
            return frames
        wanted = np.zeros(len(sizes), np.bool_)
        wanted[pl.Series(symbols, dtype=known).to_physical().to_numpy()] = True
        chosen = [np.flatnonzero(wanted.take(each)) for each in codes]
        prices, forecasts = (
            frame[spans(start[at], length[at])]
            for frame, start, length, at in zip(frames, starts, lengths, chosen, strict=True)
        )
        return prices, forecasts

    notes = [*(Note(text) for text in batch.notes), *(Note(text, warning=True) for text in batch.warnings)]
    if batch.filtered:
        notes.append(Note(f"{batch.filtered:,} left out by --price-where or --forecast-where."))
    return Source(sizes, take, claims_in(*frames), notes, batch.refusals)


def settings_of_state(given: Settings, folders: Sequence[Path]) -> Settings:
    """The daemon's own, under those that were given. Its windows make way for `all`."""
    first, *others = (stored.settings_with_history(folder) for folder in folders)

    def chosen(own: Settings) -> Settings:
        markets = {
            name: {k: v for k, v in market.items() if k != "windows"} for name, market in own.markets.items()
        }
        values = {name: getattr(given, name) for name in (*given.given, "windows")}
        return replace(replace(own, markets=markets, max_symbols=FOREVER, max_series=FOREVER), **values)

    def scoring(own: Settings) -> list[Rules]:
        return [
            replace(Rules.of(each), lateness=0, retire_after=0) for each in chosen(own).by_market().values()
        ]

    for other in others:
        if scoring(other) != scoring(first):
            raise UserError(
                f"{first.state} and {other.state} are scored differently; give the settings to use for both"
            )
    return chosen(first)


@contextlib.contextmanager
def of_history(settings: Settings, folders: Sequence[Path], period: Period) -> Iterator[Source]:
    """Only as much is read as the pairs of the period can rest on."""
    markets = [Rules.of(own) for own in settings.by_market().values()]
    bounds = [period.bounds(rules.timezone) for rules in markets]
    start, end = min(start for start, _ in bounds), max(end for _, end in bounds)
    notes: list[Note] = []

    def on_damage(path: Path) -> None:
        if (note := Note(f"{path} is damaged, and its records are left out.", warning=True)) not in notes:
            notes.append(note)

    with contextlib.ExitStack() as stack:
        readings = [stack.enter_context(stored.whole_history(folder, on_damage)) for folder in folders]
        lead = max(reading.longest_lead(start, end) for reading in readings)
        first = max(start - max(lead, *(rules.lookback for rules in markets)), NEVER)
        # The next issue can unseat a forecast in force for half a lead after it.
        last = min(end + max(lead // 2, *(rules.delay for rules in markets)), FOREVER)
        counts = [
            reading.between(None, first, last).group_by("symbol", "market").len().collect(engine="streaming")
            for reading in readings
        ]

        def take(symbols: list[str]) -> Frames:
            parts = [as_frames(_records(reading, symbols, first, last)) for reading in readings]
            return pl.concat(part[0] for part in parts).drop("arrival"), pl.concat(part[1] for part in parts)

        yield Source(_sizes(counts), take, claims_in(*counts), notes)


def _records(reading: Reading, symbols: list[str], first: int, last: int) -> pl.DataFrame:
    """With the price before, which may be a base, and the one after, which settles the last targets."""
    return pl.concat(
        [
            reading.nearest_prices(dict.fromkeys(symbols, first)),
            reading.between(symbols, first, last).collect(),
            reading.nearest_prices(dict.fromkeys(symbols, last), after=True),
        ]
    )
