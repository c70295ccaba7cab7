"""Three real NATS nodes on loopback, run from the shipped configuration."""

import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import urllib.request

from tests.needs import ROOT, eventually, free_port, program
from tests.servers import Daemon, Mosquitto, Process


class Node(Process):
    publish = Mosquitto.publish  # it needs only a port

    def __init__(self, folder, name):
        super().__init__(folder / f"{name}.log")
        self.name, self.config = name, folder / "nats.conf"
        self.port, self.cluster_port, self.monitor_port = free_port(), free_port(), free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.env = {
            "NODE_NAME": name,
            "STORE_DIR": f'"{folder / name}"',
            "MQTT_LISTEN": f'"127.0.0.1:{self.port}"',
            "CLUSTER_LISTEN": f'"127.0.0.1:{self.cluster_port}"',
            "MONITOR_LISTEN": f'"127.0.0.1:{self.monitor_port}"',
        }

    def start(self):
        self.launch([program("nats-server"), "--config", self.config], env=os.environ | self.env)
        return self

    def monitor(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with (
            contextlib.suppress(OSError),
            opener.open(f"http://127.0.0.1:{self.monitor_port}/{path}") as reply,
        ):
            return json.load(reply)
        return {}

    def queue(self):
        """What this node knows of the stream that holds the messages on their way to workers."""
        (account,) = self.monitor("jsz?consumers=true&acc=market")["account_details"]
        return next(stream for stream in account["stream_detail"] if stream["name"] == "$MQTT_msgs")


class Cluster(contextlib.ExitStack):
    """Leaving it ends the nodes, and the workers that it started."""

    def __init__(self, folder, shards=2):
        super().__init__()
        self.folder = shutil.copytree(ROOT / "deploy" / "nats", folder / "nats")
        self.nodes = [Node(self.folder, f"node-{number}") for number in range(3)]
        self.passwords = {user: "p" + secrets.token_hex(16) for user in ("node", "publisher", "worker")}
        routes = [f"nats://node:{self.passwords['node']}@127.0.0.1:{n.cluster_port}" for n in self.nodes]
        for node in self.nodes:
            node.env |= {f"{user.upper()}_PASSWORD": word for user, word in self.passwords.items()}
            node.env["ROUTES"] = json.dumps(routes)
        self._write_mapping(shards)

    def __enter__(self):
        try:
            for node in self.nodes:
                self.enter_context(node)
            for node in self.nodes:
                node.until(lambda node=node: node.monitor("healthz").get("status") == "ok", "a quorum")
        except BaseException:
            self.close()
            raise
        return self

    def _write_mapping(self, shards):
        path = self.folder / "mapping.conf"
        path.write_text(re.sub(r"(shards\.|partition\()[0-9]+", rf"\g<1>{shards}", path.read_text()))

    def remap(self, shards):
        self._write_mapping(shards)
        for node in self.nodes:
            reloads = node.log().count("Reloaded server configuration")
            node.process.send_signal(signal.SIGHUP)
            node.until(
                lambda n=node, r=reloads: n.log().count("Reloaded server configuration") > r, "a reload"
            )

    def login(self, user, first=None):
        """Settings that reach every node, `first` before the others."""
        nodes = sorted(self.nodes, key=lambda node: node is not first)
        return {"broker": ",".join(n.url for n in nodes), "username": user, "password": self.passwords[user]}

    def workers(self, shards, *flags, first=None):
        """A running worker for each shard, named as a StatefulSet would."""
        login = self.login("worker", first)
        workers = [
            self.enter_context(
                Daemon(
                    self.folder / f"{shard}-of-{shards}",
                    *("--broker", login["broker"], "--username", "worker", *flags),
                    *("--shard", f"streameval-of-{shards}-{shard}", "--shards", shards),
                    env={"STREAMEVAL_PASSWORD": login["password"]},
                    ready=False,
                )
            )
            for shard in range(shards)
        ]
        for worker in workers:
            worker.wait_until_ready()
        return workers

    def wait_until_delivered(self, shards):
        """Until the workers of this set have acknowledged everything that was published to them."""

        def waiting(node):
            sessions = node.monitor("jsz?consumers=true&config=true&acc=market")["account_details"][0]
            return [
                consumer["num_pending"] + consumer["num_ack_pending"]
                for stream in sessions["stream_detail"]
                for consumer in stream.get("consumer_detail", [])
                if consumer["cluster"].get("leader") == node.name
                and re.search(rf"shards\.{shards}\.[0-9]+\.>", consumer["config"]["filter_subject"])
            ]

        def delivered():
            running = [node for node in self.nodes if node.process.poll() is None]
            return [count for node in running for count in waiting(node)] == [0] * shards

        eventually(delivered, "NATS to deliver its backlog")
