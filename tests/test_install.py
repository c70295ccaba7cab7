"""streameval as a user installs it: outside the checkout, and without the demo's extra."""

import json
import os
import subprocess
import sys

import pytest

from tests.needs import ROOT, missing, program
from tests.servers import Daemon, Mosquitto

pytestmark = pytest.mark.slow

UV = ROOT / ".uv" / "bin" / "uv"


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    if not UV.exists():
        missing("uv is not set up; make test does that")
    if request.param == "wheel":
        run(UV, "build", "--wheel", "--out-dir", tmp_path, ROOT, check=True)
        (source,) = tmp_path.glob("*.whl")
    else:
        if run(program("git"), "rev-parse", "HEAD", cwd=ROOT).returncode:
            missing("this is not a git checkout")
        source = f"git+{ROOT.as_uri()}"
    folder = tmp_path / "venv"
    run(UV, "venv", "--python", sys.executable, folder, check=True)
    done = run(UV, "pip", "install", source, env=os.environ | {"VIRTUAL_ENV": str(folder)}, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    return folder / "bin" / "streameval"


def test_the_commands_work(installed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wide.csv").write_text("time,actual,naive\n2026-01-05 10:00,1,2\n2026-01-05 11:00,2,5\n")
    scored = run(installed, "score", "wide.csv", "--format", "json", "--html", "report.html")
    assert json.loads(scored.stdout)[0]["mae"] == 2, scored.stderr
    assert "Plotly" in (tmp_path / "report.html").read_text()

    demo = run(installed, "demo", "--listen", "127.0.0.1:0", timeout=90)
    assert demo.returncode == 2
    assert "pip install" in demo.stderr

    class Installed(Daemon):
        def command(self):
            return [installed, *super().command()[1:]]

    with Mosquitto(tmp_path) as broker, Installed(tmp_path, "--broker", broker.url) as daemon:
        broker.publish([("prices/X", {"time": 1_767_607_200, "price": 1})])
        assert daemon.settled(records=1).value("last_price_timestamp_seconds") == 1_767_607_200
        assert daemon.status("/") == 200
