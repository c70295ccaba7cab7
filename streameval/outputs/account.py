"""Where the input went, in sentences, each with its likely cause and the setting that would mend it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from streameval.engine.results import Account, Results
from streameval.model.durations import format_duration
from streameval.model.refusals import KINDS, Refusal
from streameval.model.text import counted

_BARS_AT_OPEN = "If the prices are bars stamped at their open, set --price-shift to a bar's length"


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


def explain(
    account: Account, refusals: Iterable[Refusal], known: Sequence[Note] = (), day_ahead: int = 0
) -> list[Note]:
    """After the notes that are `known` already. One of those may give a surer cause for unmatched forecasts.

    `day_ahead` of the held prices are no cause for a warning.
    """
    unmatched_explained = any("--max-price-age" in note.text for note in known)
    return [*known, *_notes(account, refusals, unmatched_explained, day_ahead)]


def held_day_ahead(results: Results) -> int:
    """The held prices of markets that stamp a period at its start, as auctions do that publish the day before."""
    auctions = [name for name, rules in results.markets.items() if rules.stamp == "start"]
    return int(results.symbols.filter(pl.col("market").is_in(auctions))["held"].sum())


def _notes(
    account: Account, refusals: Iterable[Refusal], unmatched_explained: bool, day_ahead: int
) -> Iterator[Note]:
    accepted = " and ".join(counted(account.accepted[kind], kind) for kind in KINDS)
    yield Note(f"{accepted} accepted.")
    for kind, count in account.replaced.items():
        if count:
            key = "symbol and time" if kind == "price" else "symbol, model, issue time and target"
            yield Note(f"{counted(count, kind)} replaced by a later one with the same {key}.")
    for refusal in refusals:
        yield Note(str(refusal), warning=True)

    forecasts = account.accepted["forecast"]
    if account.pending:
        yield Note(
            f"{counted(account.pending, 'forecast')} pending: no price at or after the target yet. "
            "If there should be one, check that prices and forecasts spell the symbol alike, and --timezone. "
            "For products that stop trading, set --expiring.",
            warning=account.pending + account.replaced["forecast"] >= forecasts,
        )
    if account.unmatched and unmatched_explained:
        yield Note(f"{counted(account.unmatched, 'forecast')} unmatched.")
    elif account.unmatched:
        yield Note(
            f"{counted(account.unmatched, 'forecast')} unmatched: no price within --max-price-age before the target. "
            "The market was closed, the feed has a hole, or prices are too sparse for that setting.",
            warning=2 * account.unmatched > forecasts,
        )
    if day_ahead:
        yield Note(f"{counted(day_ahead, 'day-ahead price')} held, to be scored when the time comes.")
    if early := account.held - day_ahead:
        yield Note(
            f"{counted(early, 'price')} held: stamped in the future, and scored when that time comes. "
            "Unless these are day-ahead prices, check the feed's clock and --timezone.",
            warning=True,
        )
    if account.stray_leads:
        commonest = sorted(account.stray_leads.items(), key=lambda item: (-item[1], item[0]))[:3]
        leads = ", ".join(f"{format_duration(lead)} ({count:,})" for lead, count in commonest)
        yield Note(
            f"The commonest leads that no horizon takes: {leads}. To score them apart, add them to --horizons."
        )
    if 2 * account.copied > account.pairs_made:
        yield Note(
            f"{account.copied / account.pairs_made:.0%} of the forecasts equal their actual, "
            f"so the model may have seen it. {_BARS_AT_OPEN}.",
            warning=True,
        )
    if 2 * account.unmoved > account.pairs_made:
        yield Note(
            f"{account.unmoved / account.pairs_made:.0%} of the actuals are the very price that was "
            f"known at issue. {_BARS_AT_OPEN}.",
            warning=True,
        )
