"""A daemon under a memory limit that the kernel enforces, as in a container."""

import contextlib
import re
import secrets
from pathlib import Path

from tests.needs import eventually
from tests.servers import Daemon


@contextlib.contextmanager
def control_group(limit):
    """A new one inside this process's own, or None where that may not be made."""
    group = None
    with contextlib.suppress(OSError):
        own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        controller, name = ("memory", "memory.limit_in_bytes") if "memory" in own else ("", "memory.max")
        group = Path(
            "/sys/fs/cgroup", controller, own[controller].lstrip("/"), f"streameval-{secrets.token_hex(4)}"
        )
        group.mkdir()
        (group / name).write_text(str(limit))
    try:
        yield group if group and (group / name).exists() else None
    finally:
        if group and group.exists():
            eventually(lambda: not (group / "cgroup.procs").read_text(), "its processes to end")
            group.rmdir()


class Confined(Daemon):
    def __init__(self, group, *arguments):
        super().__init__(*arguments)
        self._group = group

    def command(self):
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', self._group / "cgroup.procs", *super().command()]

    def gauges(self, *names):
        """Without parsing the whole of a large scrape."""
        text = self.get("/metrics")[-100_000:].decode(errors="ignore")
        return [float(re.search(rf"^\w+_{name} (\S+)$", text, re.M)[1]) for name in names]
