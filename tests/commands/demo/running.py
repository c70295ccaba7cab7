"""The demo as a real process, on free ports."""

import re
import sys
from pathlib import Path

from tests.servers import Daemon, Process


class Demo(Daemon):
    def __init__(self, folder, *flags):
        Process.__init__(self, Path(folder) / "demo.log")
        self.temporary = Path(folder) / "temporary"
        self.temporary.mkdir()
        self.flags, self.env, self.ready = flags, {"TMPDIR": str(self.temporary)}, True

    def command(self):
        free_ports = ["--listen", "127.0.0.1:0", "--broker-port", "0"]
        return [sys.executable, "-m", "streameval", "demo", *free_ports, *map(str, self.flags)]

    def start(self):
        super().start(start_new_session=True)
        self.logged("Ctrl-C")
        self.broker_port = int(re.search(r"Broker +mqtt://127\.0\.0\.1:(\d+)", self.log())[1])
        return self
