"""What `streameval score` prints and writes."""

from pathlib import Path

import click
import polars as pl

from streameval.batch.scoring import evaluate
from streameval.commands.terminal import progress_bar
from streameval.inputs.period import Period
from streameval.model.errors import UserError
from streameval.model.text import printable
from streameval.outputs.formats import to_json
from streameval.outputs.spreadsheet import to_csv
from streameval.settings import Settings


def run_score(
    settings: Settings,
    *,
    form: str,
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
    with progress_bar("Scoring") as progress:
        scored = evaluate(
            settings,
            inputs,
            states=states,
            period=period,
            alarms=bool(alarms),
            keep_desk=bool(html),
            progress=progress,
        )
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
        if html and scored.desk:
            from streameval.outputs.page.report import write_report

            with progress_bar("Writing the report"):
                write_report(html, scored.desk, scored.notes)
    except OSError as error:
        raise UserError(f"cannot write {error.filename or 'the output'}: {error.strerror}") from None
    return 0


def _check_outputs(outputs: dict[str, Path | None], inputs: list[Path | None], states: list[Path]) -> None:
    taken = {path.resolve(): "an input" for path in inputs if path}
    for flag, path in outputs.items():
        if path and (other := taken.get(path.resolve())):
            raise UserError(f"{flag} {path} would overwrite {other}")
        if path and any(path.resolve().is_relative_to(state.resolve()) for state in states):
            raise UserError(f"{flag} {path} is inside a state folder, which score only reads")
        if path:
            taken[path.resolve()] = f"the file of {flag}"
