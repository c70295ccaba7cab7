"""What a test needs from the machine. Without it the test skips, and in CI it fails."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
_port_holders = []


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(ROOT / ".tools" / "bin")])
    return shutil.which(name, path=path) or missing(f"{name} is not installed")


def shared_data(name=""):
    path = ROOT.parent / "shared" / "data" / name
    return path if path.exists() else missing(f"the market data ../shared/data/{name} is not here")


def free_port():
    """A port that nothing listens on, and that the system will give to nobody else while the tests run.

    A connection that was once accepted there keeps it taken, but for a server that asks for it by number.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        _port_holders.append(listener.accept()[0])
        return listener.getsockname()[1]


def eventually(check, what, seconds=90):
    """The first true value of `check()`. The wait is generous, since it guards against a hang and times nothing."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value
