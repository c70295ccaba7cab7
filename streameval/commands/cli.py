"""The command line. Each command imports its work late, so that `--help` is instant."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from streameval.model.errors import UserError
from streameval.settings import Settings
from streameval.settings.definition import items, positive_number
from streameval.settings.flags import SettingsCommand

PATH = click.Path(path_type=Path)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="streameval")
def commands() -> None:
    """Tell, live, how good price forecasts are, and alert when a model goes bad.

    New here? Try `streameval demo`.
    """


@commands.command(cls=SettingsCommand)
def run(settings: Settings) -> int:
    """Score a live MQTT feed, and serve the figures.

    \b
    Publish JSON like this, then open the --listen address or scrape /metrics there:
      prices/AAPL           {"time": "2027-01-04T14:30:00Z", "price": 101.25}
      forecasts/AAPL/arima  {"issued": "2027-01-04T14:30:00Z", "horizon": "5m", "value": 101.4}
    """
    from streameval.commands.run import run_daemon

    return run_daemon(settings)


@commands.command(cls=SettingsCommand)
def demo(settings: Settings) -> int:
    """Run with a built-in broker and a simulated market."""
    from streameval.commands.demo import launch

    return launch.run(settings)


def takes_files(command: Callable[..., Any]) -> Callable[..., Any]:
    command = click.option("--forecasts", type=PATH, metavar="FILE", help="A file of forecasts.")(command)
    command = click.option("--prices", type=PATH, metavar="FILE", help="A file of prices.")(command)
    return click.argument("file", type=PATH, required=False)(command)


def takes_period(command: Callable[..., Any]) -> Callable[..., Any]:
    forms = "a time, a date, or a duration before now such as -7d"
    command = click.option("--to", "end", metavar="TIME", help="Only targets before this.")(command)
    return click.option("--from", "start", metavar="TIME", help=f"Only targets from this on: {forms}.")(
        command
    )


@commands.command(cls=SettingsCommand)
@takes_files
@click.option(
    "--state",
    "states",
    multiple=True,
    metavar="FOLDER",
    help="Score a daemon's history in place of files. For shards, give each folder.",
)
@takes_period
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    help="The table has the leading figures; the others have all.  [default: table]",
)
@click.option(
    "--by",
    metavar="NAME",
    help="model: one row for all its symbols. Or split each row by hour, weekday, day, week, month or price.",
)
@click.option("--figures", metavar="LIST", help="The table's figures, such as ds,rmse,rank, or all.")
@click.option(
    "--require",
    multiple=True,
    metavar="CONDITION",
    help="Exit with 3 unless every row meets it: better, or a comparison such as 'relative_mae<0.9'.",
)
@click.option("--html", type=PATH, metavar="FILE", help="Also write a report with plots.")
@click.option(
    "--alarms", type=PATH, metavar="FILE", help="Also write when the alarm would have been on, as CSV."
)
def score(
    settings: Settings, states: tuple[str, ...], start: str | None, end: str | None, **options: Any
) -> int:
    """Score recorded data: CSV, xlsx, JSON Lines, Parquet, or a daemon's history.

    \b
    Give one FILE that has both actuals and forecasts, or --prices and --forecasts:
      streameval score backtest.csv
      streameval score --prices ticks.csv --forecasts model.csv --windows all,1d
      streameval score --state streameval-data --from -7d
      streameval score backtest.csv --benchmark model:incumbent --require better
    """
    from streameval.commands.score import run_score
    from streameval.inputs.period import Period

    folders = dict.fromkeys(Path(folder).expanduser() for each in states for folder in items(each))
    return run_score(settings, states=list(folders), period=Period(start, end), **options)


@commands.command("import", cls=SettingsCommand)
@takes_files
def import_files(settings: Settings, **files: Path | None) -> int:
    """Add recorded data to a daemon's history, whether or not it runs. It reads what score reads.

    Times with no zone are in that of the daemon, or of its market. The settings of scoring matter only
    if --state is a new folder.
    """
    from streameval.commands.importing import run_import

    return run_import(settings, files)


@commands.command(cls=SettingsCommand)
@click.option("--symbol", required=True, metavar="NAME")
@click.option("--model", metavar="NAME", help="Take back this model's forecasts, and not prices.")
@click.option("--time", metavar="TIME", help="The time of the price, or the forecasts' target.")
@takes_period
def retract(settings: Settings, **options: Any) -> int:
    """Take back prices or forecasts, as if they had never come."""
    from streameval.commands.orders import run_retract

    return run_retract(settings, **options)


@commands.command(cls=SettingsCommand)
@click.option("--symbol", metavar="NAME")
@click.option("--model", metavar="NAME")
def retire(settings: Settings, symbol: str | None, model: str | None) -> int:
    """Take a model, a symbol or one model of a symbol out of the live view, until it sends again."""
    from streameval.commands.orders import run_retire

    return run_retire(settings, symbol, model)


@commands.command(cls=SettingsCommand)
@takes_files
@click.option(
    "--speed", default="1", metavar="N|max", help="How many times faster than it happened.  [default: 1]"
)
def replay(settings: Settings, speed: str, **files: Path | None) -> None:
    """Publish recorded data to a broker, in time order. It reads what score reads."""
    from streameval.commands.replay import replay
    from streameval.inputs.files.reader import read_inputs

    try:
        factor = None if speed.lower() == "max" else positive_number(speed)
    except ValueError as error:
        raise UserError(f"--speed: {error}, or max") from None
    batch = read_inputs(settings, **files)
    for line in (*batch.notes, *batch.warnings, *batch.refusals):
        click.echo(line, err=True)
    replay(settings, batch, factor)


@commands.command()
@click.option(
    "--from", "old", required=True, metavar="LIST", help="The old workers' state folders. They are only read."
)
@click.option(
    "--to",
    "new",
    required=True,
    metavar="LIST",
    help="The new workers' state folders: start each once, then stop it.",
)
def reshard(old: str, new: str) -> None:
    """Move the symbols of stopped workers to a new set of shards."""
    from streameval.commands.reshard import reshard

    for line in reshard([*map(Path, items(old))], [*map(Path, items(new))]):
        click.echo(line)


def main() -> None:
    try:
        sys.exit(commands(prog_name="streameval", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except (UserError, click.ClickException) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        click.echo("streameval: " + " ".join(message.splitlines()), err=True)
    except click.Abort:
        sys.exit(130)
    sys.exit(2)
