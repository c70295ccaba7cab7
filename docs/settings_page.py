"""Rewrites the tables of settings.md from the settings' definitions: python -m docs.settings_page"""

from collections import defaultdict
from pathlib import Path

from streameval.settings import COMMAND_DEFAULTS, DEFINITIONS, headed
from streameval.settings.definition import DEMO, IMPORT, REPLAY, RETIRE, RETRACT, RUN, SCORE, flag

PAGE = Path(__file__).with_name("settings.md")
MARK = "<!-- The rest is written by settings_page.py. -->\n"


def page():
    sections = defaultdict(lambda: defaultdict(list))
    for command in (RUN, DEMO, SCORE, REPLAY, IMPORT, RETRACT, RETIRE):
        for heading, name in headed(command):
            sections[heading][name].append(command)
    lines = []
    for heading, settings in sections.items():
        lines += [
            "",
            f"## {heading}",
            "",
            "| flag | default | commands | meaning |",
            "| --- | --- | --- | --- |",
        ]
        for name, commands in settings.items():
            definition = DEFINITIONS[name]
            defaults = [f"`{definition.default}`"] if definition.default else []
            defaults += [
                f"{command}: `{own[name]}`" for command, own in COMMAND_DEFAULTS.items() if name in own
            ]
            meaning = definition.help.replace("|", r"\|")
            lines.append(f"| `{flag(name)}` | {'; '.join(defaults)} | {', '.join(commands)} | {meaning} |")
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
