"""A real Prometheus and Alertmanager on loopback, run from the shipped files with only their delays cut."""

import json
import signal
import threading
import urllib.error
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

from tests.needs import ROOT, free_port, program
from tests.servers import Process

DEPLOY = ROOT / "deploy"
RULE_FILES = sorted((DEPLOY / "prometheus" / "rules").glob("*.yml"))
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def read_yaml(path):
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def fetch(url, body=None):
    """A GET or, with a body to send as JSON, a POST."""
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with _DIRECT.open(request, timeout=90) as response:
        return response.read()


def _hurried(duration):
    """A minute becomes 4 seconds and an hour 30: alerts keep their order, and one slow scrape fires none."""
    seconds = int(duration[:-1]) * {"s": 1, "m": 60, "h": 3600}[duration[-1]]
    return f"{round(seconds**0.5 * 500)}ms"


class _Server(Process):
    def __init__(self, folder, name):
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.folder = Path(folder) / name
        super().__init__(self.folder / "log")

    def serve(self, executable, config, *flags):
        (self.folder / "config.yml").write_text(yaml.safe_dump(config))
        self.launch(
            [executable, "--config.file=config.yml", f"--web.listen-address={self.address}", *flags],
            cwd=self.folder,
        )
        self.until(self._ready, "it to be ready")
        return self

    def _ready(self):
        try:
            return fetch(f"{self.url}/-/ready")
        except OSError:
            return False


class Prometheus(_Server):
    """Scrapes the daemons at these URLs each second, as the job `streameval`, and evaluates the rules."""

    def __init__(self, folder, urls, alertmanager=None):
        super().__init__(folder, "prometheus")
        self.targets = [url.removeprefix("http://").rstrip("/") for url in urls]
        self.alertmanagers = [alertmanager.address] if alertmanager else []

    def start(self):
        config = read_yaml(DEPLOY / "prometheus" / "prometheus.yml")
        config["global"] |= {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["global"]["external_labels"]["runbook"] = f"{self.url}/user/runbook.md"
        config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": self.alertmanagers}]
        config["scrape_configs"] = [
            config["scrape_configs"][0] | {"static_configs": [{"targets": self.targets}]}
        ]
        flags = [
            "--storage.tsdb.path=data",
            "--rules.alert.resend-delay=1s",
            f"--web.user-assets={ROOT / 'docs'}",
        ]
        self.serve(program("prometheus"), config, *flags)
        # Finding its targets takes Prometheus longer than a hurried StreamevalDown would wait.
        self.answer(f"sum(up) == {len(self.targets)}")
        self._load_rules()
        return self

    def _load_rules(self):
        (self.folder / "rules").mkdir(exist_ok=True)
        for path in RULE_FILES:
            rules = read_yaml(path)
            for group in rules["groups"]:
                group.pop("interval", None)
                for rule in group["rules"]:
                    rule |= {key: _hurried(rule[key]) for key in ("for", "keep_firing_for") if key in rule}
            (self.folder / "rules" / path.name).write_text(yaml.safe_dump(rules))
        self.process.send_signal(signal.SIGHUP)

    def api(self, path, parameters=()):
        try:
            return json.loads(fetch(f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None

    def query(self, expr):
        """The (labels, value) of each series."""
        return [
            (each["metric"], float(each["value"][1])) for each in self.api("query", {"query": expr})["result"]
        ]

    def answer(self, expr):
        """As `query`, but it waits for a series."""
        return self.until(lambda: self.query(expr), expr)


class Alertmanager(_Server):
    """The shipped routing, with the desk's receiver pointed at a webhook that keeps `notifications`."""

    def __init__(self, folder):
        super().__init__(folder, "alertmanager")
        self.config = read_yaml(DEPLOY / "alertmanager" / "alertmanager.yml")
        self.notifications = notifications = []

        class Webhook(BaseHTTPRequestHandler):
            def do_POST(self):
                notifications.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

        self._webhook = HTTPServer(("127.0.0.1", 0), Webhook)
        threading.Thread(target=self._webhook.serve_forever, daemon=True).start()

    def start(self):
        self.config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        [desk] = [receiver for receiver in self.config["receivers"] if receiver["name"] == "desk"]
        desk["webhook_configs"] = [{"url": f"http://127.0.0.1:{self._webhook.server_port}"}]
        executable = program("prometheus-alertmanager")
        return self.serve(executable, self.config, "--storage.path=data", "--cluster.listen-address=")

    def __exit__(self, *_):
        super().__exit__()
        self._webhook.shutdown()
        self._webhook.server_close()

    def notified(self, status="firing"):
        """The alerts of that status that have reached the webhook."""
        return [alert for each in self.notifications for alert in each["alerts"] if alert["status"] == status]
