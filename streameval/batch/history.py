"""A daemon's history as a source."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path

import polars as pl

from streameval.batch.sources import Source, sizes_of
from streameval.engine.desk import claims_in
from streameval.engine.rebuild import Frames
from streameval.engine.rules import Rules
from streameval.inputs.period import Period
from streameval.model.arrays import FOREVER, NEVER
from streameval.model.errors import UserError
from streameval.model.frames import CLOCK_SKEW
from streameval.outputs.account import Note
from streameval.settings import Settings
from streameval.settings.definition import flag
from streameval.settings.inputs import FileSettings, InputSettings
from streameval.store import stored
from streameval.store.history.reading import Reading
from streameval.store.history.records import as_frames


def settings_of_state(given: Settings, folders: Sequence[Path]) -> Settings:
    """The daemon's own, under those that were given. Its windows make way for `all`."""
    first, *others = (stored.settings_with_history(folder) for folder in folders)

    of_files = {field.name for group in (InputSettings, FileSettings) for field in fields(group)} - {
        "timezone"
    }
    if useless := sorted(given.flagged & {*of_files, "market"}):
        raise UserError(f"{flag(useless[0])} is about reading files, and a history has been read already")

    def chosen(own: Settings) -> Settings:
        values = {name: getattr(given, name) for name in (*given.given, "windows", "flagged")}
        unlimited = replace(own.overruling_markets({"windows"}), max_symbols=FOREVER, max_series=FOREVER)
        return replace(unlimited, **values)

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
        first = max(start - max(rules.reach(lead) for rules in markets), NEVER)
        # The next issue can unseat a forecast in force for half a lead after it.
        last = min(end + max(lead // 2, *(rules.delay for rules in markets)), FOREVER)
        counts = [
            reading.between(None, first, last).group_by("symbol", "market").len().collect(engine="streaming")
            for reading in readings
        ]

        def take(symbols: list[str]) -> Frames:
            parts = [as_frames(_records(reading, symbols, first, last)) for reading in readings]
            # The daemon holds a price until its time comes, so it is in no figure yet.
            prices = pl.concat(part[0] for part in parts).filter(pl.col("time") <= period.now + CLOCK_SKEW)
            return prices.drop("arrival"), pl.concat(part[1] for part in parts)

        yield Source(sizes_of(counts), take, claims_in(settings.markets, *counts), notes)


def _records(reading: Reading, symbols: list[str], first: int, last: int) -> pl.DataFrame:
    """With the price before, which may be a base, and the one after, which settles the last targets."""
    return pl.concat(
        [
            reading.nearest_prices(dict.fromkeys(symbols, first)),
            reading.between(symbols, first, last).collect(),
            reading.nearest_prices(dict.fromkeys(symbols, last), after=True),
        ]
    )
