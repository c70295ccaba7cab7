"""What `streameval score` prints and writes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import polars as pl

from streameval.batch import evaluate
from streameval.model.errors import UserError
from streameval.model.text import printable
from streameval.outputs.formats import to_json
from streameval.outputs.spreadsheet import to_csv
from streameval.settings import Settings


def run_score(
    settings: Settings, *, form: str, html: Path | None, alarms: Path | None, **inputs: Path | None
) -> int:
    if not inputs["file"] and bool(inputs["prices"]) != bool(inputs["forecasts"]):
        raise UserError("--prices and --forecasts go together; a file that holds both needs no flag")
    for flag, path in (("--html", html), ("--alarms", alarms)):
        if path and path.resolve() in [source.resolve() for source in inputs.values() if source]:
            raise UserError(f"{flag} {path} would overwrite an input")
    with _progress("Scoring") as progress:
        scored = evaluate(settings, inputs, alarms=bool(alarms), keep_engine=bool(html), progress=progress)
    for note in scored.notes:
        click.secho(printable(note.text), err=True, fg="yellow" if note.warning else None)
    if scored.scores.is_empty():
        click.echo("streameval: no forecast has an actual, so there is nothing to score.", err=True)
        return 1

    if form == "table":
        from rich.console import Console

        from streameval.outputs.table import print_table

        print_table(scored.scores, Console())
    else:
        click.echo(to_json(scored.scores) + b"\n" if form == "json" else to_csv(scored.scores), nl=False)
    try:
        if alarms:
            time = pl.Datetime("us", "UTC")
            alarms.write_bytes(to_csv(scored.episodes.cast({"start": time, "end": time})))
        if html and scored.engine:
            from streameval.outputs.page.report import write_report

            with _progress("Writing the report"):
                write_report(html, scored.engine, scored.notes)
    except OSError as error:
        raise UserError(f"cannot write {error.filename or 'the output'}: {error.strerror}") from None
    return 0


@contextmanager
def _progress(work: str) -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    with Progress(
        "{task.description}", BarColumn(), TimeElapsedColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task(work, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
