"""A daemon that kills itself at a chosen step of a snapshot, which a signal from outside could only hit by luck."""

import os
import signal
import sys
from pathlib import Path

from tests.servers import Daemon

# Python's audit events: before the manifest is written, and before the finished draft gets its name.
STEPS = {"open": "/snapshots/partial/manifest.json", "os.rename": "/snapshots/partial"}


class Doomed(Daemon):
    def __init__(self, folder, *flags):
        super().__init__(folder, *flags, env={"PYTHONPATH": str(Path(__file__).parents[2])})
        self.orders = Path(folder) / "orders"
        self.orders.mkdir()

    def command(self):
        return [sys.executable, "-m", __name__, self.orders, *super().command()[1:]]

    def die_at(self, step):
        (self.orders / step).touch()


def _obey(orders):
    def audit(event, arguments):
        if event in STEPS and str(arguments[0]).endswith(STEPS[event]) and (orders / event).exists():
            (orders / event).unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit)


if __name__ == "__main__":
    from streameval.commands.cli import main

    _obey(Path(sys.argv.pop(1)))
    main()
