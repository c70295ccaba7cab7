"""The settings as command-line options."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from streameval.settings import COMMAND_DEFAULTS, DEFINITIONS, PREFIX, from_command_line, headed
from streameval.settings.definition import flag, switch


class SettingsCommand(click.Command):
    """A command that takes its settings as flags, lists them under headings, and is called with `settings`."""

    def __init__(
        self, name: str, callback: Callable[..., object], params: list[click.Parameter], **options: Any
    ) -> None:
        self._headings = {setting: heading for heading, setting in headed(name)}
        config = click.Option(
            ["--config"],
            type=click.Path(path_type=Path),
            envvar=f"{PREFIX}CONFIG",
            metavar="FILE",
            help="A TOML file of settings.",
        )

        def call(config: Path | None, **given: object) -> object:
            flags = {setting: given.pop(setting) for setting in self._headings}
            return callback(from_command_line(name, flags, config), **given)

        flags = [_option(name, setting) for setting in self._headings]
        options["epilog"] = (
            "Each setting is also a key of the --config file, such as max_price_age, "
            f"and a variable, such as {PREFIX}MAX_PRICE_AGE."
        )
        super().__init__(name, callback=call, params=[*params, config, *flags], **options)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list, Options=[])
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[self._headings.get(parameter.name or "", "Options")].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _option(command: str, name: str) -> click.Option:
    definition = DEFINITIONS[name]
    default = COMMAND_DEFAULTS.get(command, {}).get(name, definition.default)
    if definition.read is switch:
        return click.Option([flag(name)], is_flag=True, default=None, help=definition.help)
    help = f"{definition.help}  [default: {default}]" if default else definition.help
    return click.Option([flag(name)], metavar=definition.metavar, help=help)
