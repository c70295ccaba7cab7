"""Scoring from Python."""

import html
import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from streameval.batch import scoring
from streameval.batch.scoring import Scored
from streameval.inputs.period import Period
from streameval.judge import rows
from streameval.judge.breakdowns import MODEL, check_grouping
from streameval.model.errors import UserError
from streameval.model.text import counted
from streameval.settings import from_keywords
from streameval.settings.definition import SCORE

Folder = str | os.PathLike[str]


class Evaluation:
    """What `evaluate` returns. Its tables are Polars frames, and a notebook shows it as the report."""

    def __init__(self, scored: Scored) -> None:
        assert scored.desk
        self._scored, self._desk = scored, scored.desk
        self.scores = scored.scores  # the rows of `score --format json`
        self.alarms = scored.episodes  # those of `score --alarms`

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """Each forecast with its actual, base and benchmark, as in its series' longest window."""
        return rows.all_pairs(self._desk)

    def by(self, grouping: str) -> pl.DataFrame:
        """The rows of `score --by`: rollups for "model", and else each row split by a time or the price."""
        return (
            self._scored.rollups() if check_grouping(grouping) == MODEL else rows.split(self._desk, grouping)
        )

    def html(self, path: Folder) -> None:
        """Write the report of `score --html`."""
        Path(path).write_bytes(self._report().encode())

    def _report(self) -> str:
        from streameval.outputs.page.report import report  # late: it loads Jinja

        return report(self._desk, self._scored.notes)

    def _repr_html_(self) -> str:
        # In a frame, so that the report's styles and the notebook's leave each other alone.
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe title="streameval" style="{style}" srcdoc="{html.escape(self._report())}"></iframe>'

    def __repr__(self) -> str:
        models, symbols = (counted(self.scores[name].n_unique(), name) for name in ("model", "symbol"))
        return f"<Evaluation of {models} on {symbols}>"


def score(prices: Any = None, forecasts: Any = None, **settings: Any) -> pl.DataFrame:
    """Score forecasts against prices: a row for each symbol, model, horizon and window.

    Each input is a path, or a Polars or pandas frame. Given alone, the first holds both actuals and forecasts.
    Or `state=` names a daemon's folder, or a list of them. `start=` and `end=` are --from and --to.
    Settings are named as the flags are: `windows=[20, "1h"]`, `price_fields={"price": "RRP"}`.

    A bad setting or file raises ValueError. Refused records, and signs of misread input, give a UserWarning.
    """
    return _scored(prices, forecasts, False, **settings).scores


def evaluate(prices: Any = None, forecasts: Any = None, **settings: Any) -> Evaluation:
    """Takes what `score` takes, and keeps all pairs in memory, for breakdowns, alarms and the report."""
    return Evaluation(_scored(prices, forecasts, True, **settings))


def _scored(
    prices: Any,
    forecasts: Any,
    keep_desk: bool,
    /,
    state: Folder | Sequence[Folder] = (),
    start: object = None,
    end: object = None,
    **settings: object,
) -> Scored:
    states = [state] if isinstance(state, str | os.PathLike) else state or ()
    if bool(states) == (prices is not None or forecasts is not None):
        raise UserError("give either prices and forecasts, or state=")
    start, end = (None if time is None else str(time) for time in (start, end))
    scored = scoring.evaluate(
        from_keywords(SCORE, **settings),
        {"file": prices} if forecasts is None else {"prices": prices, "forecasts": forecasts},
        states=[Path(folder).expanduser() for folder in states],
        period=Period(start, end),
        keep_desk=keep_desk,
    )
    for note in scored.notes:
        if note.warning or scored.scores.is_empty():
            warnings.warn(note.text, stacklevel=3)
    return scored
