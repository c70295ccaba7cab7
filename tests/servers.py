"""A real Mosquitto and a real daemon, as processes on loopback. Both start on entering a `with`."""

import contextlib
import getpass
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from pathlib import Path

import paho.mqtt.client as mqtt
from prometheus_client.parser import text_string_to_metric_families

from tests.needs import eventually, free_port, program


class Process:
    """A program that can be stopped and started again, with one log for all its runs."""

    def __init__(self, log_path):
        log_path.parent.mkdir(parents=True, exist_ok=True)
        self.log_path = log_path
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def launch(self, command, **options):
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)

    def log(self):
        """What the latest run has written."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def until(self, check, what):
        """As `eventually`, but it fails at once, with the log, if the process has ended."""

        def checked():
            assert self.process.poll() is None, f"exit status {self.process.returncode}"
            with contextlib.suppress(OSError):  # it is on its way down, and the log will say why
                return check()

        try:
            return eventually(checked, what)
        except AssertionError as error:
            raise AssertionError(f"{error}; the log ends:\n{self.log()[-3000:]}") from None

    def logged(self, text):
        self.until(lambda: text in self.log(), f"{text!r} in the log")

    def stop(self, how=signal.SIGTERM):
        """The exit status."""
        self.process.send_signal(how)
        return self.process.wait(timeout=90)

    def kill(self):
        if self.process:
            self.stop(signal.SIGKILL)


class Mosquitto(Process):
    """Mosquitto's own defaults, but for the lines of `config`, which follow the listener's."""

    ROOMY = "max_queued_messages 10000000"

    def __init__(self, folder, config="", anonymous=True):
        self.port = free_port()
        self.folder = Path(folder) / f"mosquitto-{self.port}"
        super().__init__(self.folder / "log")
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config_path = self.folder / "mosquitto.conf"
        self.config_path.write_text(
            f"user {getpass.getuser()}\npersistence_location {self.folder}/\n"
            f"allow_anonymous {str(anonymous).lower()}\nlistener {self.port} 127.0.0.1\n{config}\n"
        )

    def start(self):
        self.launch([program("mosquitto"), "-c", self.config_path])
        self.until(self._listening, "Mosquitto to listen")
        return self

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def publish(self, messages, qos=1, retain=False, login=None):
        """Send (topic, payload) pairs, and wait until the broker has them. What is not bytes goes as JSON."""
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.max_inflight_messages_set(0)
        if login:
            client.username_pw_set(*login)
        connected = threading.Event()
        client.on_connect = lambda *_: connected.set()
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        try:
            assert connected.wait(90), "the broker did not answer"
            sent = None
            for count, (topic, payload) in enumerate(messages, 1):
                body = payload if isinstance(payload, bytes) else json.dumps(payload)
                sent = client.publish(topic, body, qos, retain)
                if count % 10_000 == 0:  # there are only 65,535 packet ids
                    sent.wait_for_publish(90)
            if sent:
                sent.wait_for_publish(90)
                assert sent.is_published()
        finally:
            client.disconnect()
            client.loop_stop()


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def value(self, name, **labels):
        """The sum of the samples with these labels, or None if none. `streameval_` may be left off."""
        values = [
            sample.value
            for sample in self.samples
            if sample.name in (name, f"streameval_{name}") and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None


class Daemon(Process):
    """`streameval run` with these flags. It keeps its port and its state folder over restarts."""

    def __init__(self, folder, *flags, env=None, ready=True):
        super().__init__(Path(folder) / "daemon.log")
        self.flags = [str(flag) for flag in flags]
        assert "--broker" in self.flags, "the default broker could be anyone's"
        self.state = Path(folder) / "state"
        self.env = env or {}
        self.ready = ready
        self.port = free_port()

    def command(self):
        streameval = Path(sys.executable).with_name("streameval")
        return [streameval, "run", "--state", self.state, "--listen", f"127.0.0.1:{self.port}", *self.flags]

    def start(self, **options):
        """Returns once it is subscribed or, with `ready=False`, once it has an address."""
        self.launch(self.command(), env=os.environ | self.env, **options)
        address = self.until(lambda: re.search(r"http://127\.0\.0\.1:(\d+)", self.log()), "its address")
        self.url, self.port = address[0], int(address[1])
        if self.ready:
            self.wait_until_ready()
        return self

    def wait_until_ready(self):
        self.until(lambda: self.status("/readyz") == 200, "the daemon to subscribe")

    def open(self, path, headers=None):
        request = urllib.request.Request(self.url + path, headers=headers or {})
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=90)
        except urllib.error.HTTPError as response:
            return response

    def status(self, path):
        with self.open(path) as response:
            return response.status

    def get(self, path):
        with self.open(path) as response:
            return response.read()

    def scrape(self):
        return Scrape(self.get("/metrics").decode())

    def scores(self):
        return json.loads(self.get("/api/scores"))

    def settled(self, records=0, messages=0):
        """The first scrape with no backlog that counts at least so many accepted records, and messages."""

        def reached():
            text = self.get("/metrics").decode()
            counts = re.findall(r"^streameval_(?:records_total|messages_total|unprocessed_).*\n", text, re.M)
            scrape = Scrape("".join(counts))
            return (
                scrape.value("unprocessed_messages") == 0
                and (scrape.value("records_total") or 0) >= records
                and scrape.value("messages_total") >= messages
                and text
            )

        return Scrape(self.until(reached, f"{records} records and {messages} messages"))
