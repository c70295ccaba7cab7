"""The Compose file and the systemd unit, as far as they can be checked with no engine and no init."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.needs import program
from tests.prometheus import DEPLOY, read_yaml
from tests.servers import Daemon, Mosquitto

PASSWORDS = {"MQTT_PASSWORD": "one with $paces", "GRAFANA_PASSWORD": "another"}
UNIT = DEPLOY / "systemd" / "streameval.service"


def compose_config(passwords, *flags):
    command = [program("docker-compose"), "-f", DEPLOY / "compose.yaml", "--env-file", os.devnull, *flags]
    return subprocess.run(
        [*command, "config", "--format", "json"], env=passwords, capture_output=True, text=True
    )


def services_of(*flags):
    done = compose_config(PASSWORDS, *flags)
    assert done.returncode == 0, done.stderr
    # What `config` prints is itself a Compose file, in which a dollar sign is doubled.
    return json.loads(done.stdout.replace("$$", "$"))["services"]


@pytest.fixture(scope="module")
def services():
    return services_of("--profile", "demo")


def test_the_demo_runs_only_when_asked_for(services):
    assert services.keys() - services_of().keys() == {"streameval-demo"}


@pytest.mark.parametrize("name", PASSWORDS)
def test_no_password_has_a_default(name):
    done = compose_config(PASSWORDS | {name: ""})
    assert done.returncode != 0
    assert name in done.stderr


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        for mount in service.get("volumes", []):
            assert mount["type"] == "volume" or (Path(mount["source"]).exists() and mount["read_only"])


def test_services_are_addressed_by_their_names_and_ports(services):
    config = read_yaml(DEPLOY / "prometheus" / "prometheus.yml")
    live, demo = config["scrape_configs"]
    [lookup] = demo["dns_sd_configs"]
    [source] = read_yaml(DEPLOY / "grafana" / "provisioning" / "datasources" / "prometheus.yml")[
        "datasources"
    ]
    addresses = {
        *live["static_configs"][0]["targets"],
        f"{lookup['names'][0]}:{lookup['port']}",
        *config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"],
        source["url"].removeprefix("http://"),
        services["streameval"]["environment"]["STREAMEVAL_BROKER"].removeprefix("mqtt://"),
        "grafana:3000",
    }
    assert addresses == {f"{name}:{service['ports'][0]['target']}" for name, service in services.items()}


class ComposedMosquitto(Mosquitto):
    """The container's own command, with its paths and port moved."""

    def __init__(self, folder, service):
        super().__init__(folder)
        self.service = service

    def start(self):
        *shell, script = self.service["command"]
        moves = {
            "/tmp/": f"{self.folder}/",
            "/mosquitto/config/": f"{DEPLOY}/mosquitto/",
            "/mosquitto/data/": f"{self.folder}/",
            "listener 1883": f"user root\nlistener {self.port} 127.0.0.1",
            "exec mosquitto": f"exec {program('mosquitto')}",
        }
        for old, new in moves.items():
            script = script.replace(old, new)
        self.launch([*shell, script], env=os.environ | self.service["environment"])
        self.until(self._listening, "Mosquitto to listen")
        return self


def test_the_broker_admits_the_daemon_and_no_stranger(services, tmp_path):
    with (
        ComposedMosquitto(tmp_path, services["mosquitto"]) as broker,
        Daemon(tmp_path, "--broker", broker.url, env=services["streameval"]["environment"]) as daemon,
    ):
        publish = [program("mosquitto_pub"), "-h", "127.0.0.1", "-p", str(broker.port), "-q", "1"]
        publish += ["-t", "prices/X", "-m", '{"time": 1700000000, "price": 1}']
        assert "not authorised" in subprocess.run(publish, capture_output=True, text=True).stderr
        subprocess.run([*publish, "-u", "streameval", "-P", PASSWORDS["MQTT_PASSWORD"]], check=True)
        assert daemon.settled(records=1).value("records_total") == 1


def test_systemd_accepts_the_unit(tmp_path):
    # `verify` wants the program to exist.
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/streameval/bin", str(Path(sys.executable).parent)))
    done = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_systemd_rates_the_unit_as_well_confined():
    command = [program("systemd-analyze"), "security", "--offline=true", "--threshold=15", UNIT]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
