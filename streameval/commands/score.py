"""What `streameval score` prints and writes."""

from collections.abc import Sequence
from pathlib import Path

import click
import polars as pl

from streameval.batch.scoring import Scored, evaluate
from streameval.commands.terminal import progress_bar
from streameval.inputs.period import Period
from streameval.judge.breakdowns import MODEL, check_grouping
from streameval.judge.requirements import failures, parse_requirements
from streameval.judge.rollups import ROLLUP_FIGURES
from streameval.model.errors import UserError
from streameval.model.figures import ALL_FIGURES
from streameval.model.text import counted, printable
from streameval.outputs.formats import to_json
from streameval.outputs.spreadsheet import to_csv
from streameval.settings import Settings
from streameval.settings.definition import items

_REQUIREMENT_FAILED = 3
_MOST_FAILURES = 50


def run_score(
    settings: Settings,
    *,
    form: str,
    by: str | None,
    figures: str | None,
    require: Sequence[str],
    html: Path | None,
    alarms: Path | None,
    states: list[Path],
    period: Period,
    **inputs: Path | None,
) -> int:
    if states and any(inputs.values()):
        raise UserError("give --state or files, but not both; streameval import adds files to a history")
    if not inputs["file"] and bool(inputs["prices"]) != bool(inputs["forecasts"]):
        raise UserError("--prices and --forecasts go together; a file that holds both needs no flag")
    _check_outputs({"--html": html, "--alarms": alarms}, [*inputs.values(), settings.config], states)
    by = None if by is None else check_grouping(by.lower())
    requirements = parse_requirements(require, ROLLUP_FIGURES if by == MODEL else list(ALL_FIGURES))
    chosen = None if figures is None else _chosen_figures(figures)
    with progress_bar("Scoring") as progress:
        scored = evaluate(
            settings,
            inputs,
            states=states,
            period=period,
            split_by=None if by == MODEL else by,
            alarms=bool(alarms) or by == MODEL,
            keep_desk=bool(html),
            progress=progress,
        )
    for note in scored.notes:
        click.secho(printable(note.text), err=True, fg="yellow" if note.warning else None)
    if scored.scores.is_empty():
        missing = "no pair has its target within --from and --to" if period else "no forecast has an actual"
        click.echo(f"streameval: {missing}, so there is nothing to score.", err=True)
        return 1

    rows = scored.rollups() if by == MODEL else scored.scores if scored.parts is None else scored.parts
    if form == "table":
        from rich.console import Console

        from streameval.outputs.terminal import Terminal

        Terminal(Console(), scored.markets, chosen).show(scored.scores, by, scored.parts)
    else:
        click.echo(to_json(rows) + b"\n" if form == "json" else to_csv(rows), nl=False)
    _write_files(scored, html, alarms)
    if requirements and (failed := failures(rows, requirements)).height:
        _name_failures(failed, by)
        return _REQUIREMENT_FAILED
    return 0


def _chosen_figures(text: str) -> Sequence[str]:
    keys = list(ALL_FIGURES) if text.lower() == "all" else items(text) or [text]
    for key in keys:
        if key not in ALL_FIGURES:
            raise UserError(f"--figures: {key!r} is not one of {', '.join(ALL_FIGURES)}")
    return keys


def _write_files(scored: Scored, html: Path | None, alarms: Path | None) -> None:
    try:
        if alarms:
            alarms.write_bytes(to_csv(scored.episodes))
        if html and scored.desk:
            from streameval.outputs.page.report import report

            with progress_bar("Writing the report"):
                html.write_bytes(report(scored.desk, scored.notes).encode())
    except OSError as error:
        raise UserError(f"cannot write {error.filename or 'the output'}: {error.strerror}") from None


def _name_failures(failed: pl.DataFrame, by: str | None) -> None:
    names = ["market" if by == MODEL else "symbol", "model", "horizon", "window", by or "model"]
    for row in failed.head(_MOST_FAILURES).iter_rows(named=True):
        which = ", ".join(f"{name} {row[name]}" for name in dict.fromkeys(names))
        click.secho(
            printable(f"--require {row['required']} fails for {which}: {row['found']}"), err=True, fg="red"
        )
    if failed.height > _MOST_FAILURES:
        click.secho(f"And {counted(failed.height - _MOST_FAILURES, 'more failure')}.", err=True, fg="red")


def _check_outputs(outputs: dict[str, Path | None], inputs: list[Path | None], states: list[Path]) -> None:
    taken = {path.resolve(): "an input" for path in inputs if path}
    for flag, path in outputs.items():
        if path and (other := taken.get(path.resolve())):
            raise UserError(f"{flag} {path} would overwrite {other}")
        if path and any(path.resolve().is_relative_to(state.resolve()) for state in states):
            raise UserError(f"{flag} {path} is inside a state folder, which score only reads")
        if path:
            taken[path.resolve()] = f"the file of {flag}"
