"""A source is records that can be had a few symbols at a time. Files are one, and `history` makes the other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from streameval.engine.desk import claims_in
from streameval.engine.rebuild import Frames
from streameval.inputs.files.reader import read_inputs
from streameval.model.arrays import offsets, spans
from streameval.model.refusals import Refusal
from streameval.outputs.account import Note
from streameval.settings import Settings


@dataclass(frozen=True)
class Source:
    sizes: dict[str, int]  # each symbol's number of records, in alphabetical order
    take: Callable[[list[str]], Frames]
    claims: dict[str, str]
    notes: list[Note]
    refusals: list[Refusal] = field(default_factory=list)


def sizes_of(counts: list[pl.DataFrame]) -> dict[str, int]:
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
    sizes = sizes_of([each.group_by("value").sum() for each in stretches])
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
    return Source(sizes, take, claims_in(settings.markets, *frames), notes, batch.refusals)
