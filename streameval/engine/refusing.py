"""Turning away records of a frame."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from streameval.model.arrays import Mask
from streameval.model.durations import format_duration
from streameval.model.frames import CLOCK_SKEW
from streameval.model.paths import STAMP
from streameval.model.refusals import Kind, Refusal


def iso(time: int) -> str:
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(time))).isoformat()


def refusal(kind: Kind, frame: pl.DataFrame, refused: Mask, reason: str, cause: str, remedy: str) -> Refusal:
    record = frame.row(int(refused.argmax()), named=True)
    count = int(np.count_nonzero(refused))
    return Refusal(kind, reason, record.get("topic", ""), f"{record['symbol']!r}: {cause}", remedy, count)


def refuse(
    kind: Kind, frame: pl.DataFrame, refused: Mask, why: tuple[str, str, str], refusals: list[Refusal]
) -> pl.DataFrame:
    """The rest of the frame. `why` is the reason, the cause and the remedy."""
    if not refused.any():
        return frame
    refusals.append(refusal(kind, frame, refused, *why))
    return frame.filter(~refused)


def refuse_far_ahead(
    kind: Kind, frame: pl.DataFrame, max_ahead: int, refusals: list[Refusal]
) -> pl.DataFrame:
    times = frame[STAMP[kind]]
    ahead = (times > frame["arrival"] + max(max_ahead, CLOCK_SKEW)).fill_null(False).to_numpy()
    if not ahead.any():
        return frame
    time, limit = iso(times[int(ahead.argmax())]), format_duration(max_ahead)
    cause = f"{STAMP[kind]} {time} is over {limit} ahead of the wall clock"
    remedy = "check the feed's clock and --timezone, or raise --max-ahead"
    return refuse(kind, frame, ahead, ("too_far_ahead", cause, remedy), refusals)
