"""What a test needs from the machine. Without it the test skips, and in CI it fails."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(ROOT / ".tools" / "bin")])
    return shutil.which(name, path=path) or missing(f"{name} is not installed")


def shared_data(name=""):
    path = ROOT.parent / "shared" / "data" / name
    return path if path.exists() else missing(f"the market data ../shared/data/{name} is not here")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, what, seconds=90):
    """The first true value of `check()`. The wait is generous, since it guards against a hang and times nothing."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value
