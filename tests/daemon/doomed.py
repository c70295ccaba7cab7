"""A daemon that kills itself at a chosen step, which a signal from outside could only hit by luck."""

import os
import signal
import sys
from pathlib import Path

from tests.servers import Daemon

ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[2])}
# Each step, as one of Python's audit events and the end of the path that it is about.
STEPS = {
    "snapshot-half-written": ("open", "/snapshots/partial/manifest.json"),
    "snapshot-unnamed": ("os.rename", "/snapshots/partial"),
    "history-unnamed": ("os.rename", "/history/partial"),
    "history-ahead-of-snapshot": ("os.mkdir", "/snapshots/partial"),
    "merged-files-undeleted": ("os.remove", ".parquet"),
    "import-uncommitted": ("os.rename", ".draft"),
    "import-half-in": ("open", "/1.arrow"),
    "import-unanswered": ("open", "/reply.partial"),
}


def doomed_command(orders):
    """In place of `streameval`. It dies at a step whose name is a file in `orders`, and deletes that file."""
    return [sys.executable, "-m", "tests.daemon.doomed", orders]


class Doomed(Daemon):
    def __init__(self, folder, *flags):
        super().__init__(folder, *flags, env=ENVIRONMENT)
        self.orders = Path(folder) / "orders"
        self.orders.mkdir()

    def command(self):
        return [*doomed_command(self.orders), *super().command()[1:]]

    def die_at(self, step):
        (self.orders / step).touch()


def _obey(orders):
    def audit(event, arguments):
        for step, (its_event, ending) in STEPS.items():
            # A command also opens an import's parts, in the draft, to write them.
            reached = (
                event == its_event
                and str(arguments[0]).endswith(ending)
                and ".draft/" not in str(arguments[0])
            )
            if reached and (orders / step).exists():
                (orders / step).unlink()
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit)


if __name__ == "__main__":
    from streameval.commands.cli import main
    from streameval.store.history import writer

    writer.FILE_ROWS = 5000  # so that a small import has several parts
    _obey(Path(sys.argv.pop(1)))
    main()
