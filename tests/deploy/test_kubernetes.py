"""The manifests, against a real API server and etcd. No pod runs."""

import contextlib
import json
import re
import secrets
import subprocess

import pytest
import trustme
import yaml

from streameval.model.shards import Shard
from streameval.settings import from_command_line
from tests.needs import ROOT, free_port, program
from tests.servers import Process

pytestmark = pytest.mark.slow

MANIFESTS = ROOT / "deploy" / "kubernetes"


class Server(Process):
    def __init__(self, folder, name, *flags):
        super().__init__(folder / f"{name}.log")
        self.command = [program(name), *flags]

    def start(self):
        self.launch(self.command)
        return self


class Kubernetes:
    def __init__(self, folder):
        self.folder, self.url, self.token = folder, f"https://127.0.0.1:{free_port()}", secrets.token_hex()
        self.authority, self.key = folder / "authority.pem", folder / "server.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.key)
        (folder / "tokens").write_text(f"{self.token},admin,admin,system:masters\n")

    def servers(self):
        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        yield Server(
            self.folder,
            "etcd",
            *(f"--data-dir={self.folder}/etcd", "--unsafe-no-fsync", f"--initial-cluster=default={peer}"),
            *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
        )
        yield Server(
            self.folder,
            "kube-apiserver",
            *(f"--etcd-servers={store}", f"--secure-port={self.url.rpartition(':')[2]}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *(f"--tls-cert-file={self.key}", f"--tls-private-key-file={self.key}"),
            *(f"--service-account-key-file={self.key}", f"--service-account-signing-key-file={self.key}"),
            *(f"--service-account-issuer={self.url}", "--service-cluster-ip-range=10.0.0.0/24"),
            *(f"--token-auth-file={self.folder}/tokens", "--authorization-mode=RBAC"),
        )

    def attempt(self, *arguments, given=None):
        command = [program("kubectl"), f"--server={self.url}", f"--token={self.token}"]
        command += [f"--certificate-authority={self.authority}", "--namespace=streameval"]
        # A warning is how the API server says that a set's pods would be refused.
        command += ["--warnings-as-errors", *arguments]
        environment = {"HOME": str(self.folder)}
        return subprocess.run(command, input=given, env=environment, capture_output=True, text=True)

    def __call__(self, *arguments, given=None):
        done = self.attempt(*arguments, given=given)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def pod(self, owner, name):
        """The pod that a controller would make."""
        template = json.loads(self("get", owner, "-o=json"))["spec"]["template"]
        known = {volume["name"] for volume in template["spec"]["volumes"]}
        for claim in {mount["name"] for mount in template["spec"]["containers"][0]["volumeMounts"]} - known:
            volume = {"name": claim, "persistentVolumeClaim": {"claimName": f"{claim}-{name}"}}
            template["spec"]["volumes"].append(volume)
        template["metadata"]["name"] = name
        return {"apiVersion": "v1", "kind": "Pod", **template}

    def environment(self, pod):
        """The variables that the kubelet would give its container."""
        container, variables = pod["spec"]["containers"][0], {}
        fields = {f"metadata.labels['{key}']": value for key, value in pod["metadata"]["labels"].items()}
        fields["metadata.name"] = pod["metadata"]["name"]
        for source in container.get("envFrom", []):
            variables |= json.loads(self("get", "configmap", source["configMapRef"]["name"], "-o=json"))[
                "data"
            ]
        for variable in container["env"]:
            match variable:
                case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                    value = fields[path]
                case {"valueFrom": {"secretKeyRef": {"key": key}}}:
                    value = f"secret-{key}"
                case _:
                    value = re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], variable["value"])
            variables[variable["name"]] = value
        return variables


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    kubectl = Kubernetes(tmp_path_factory.mktemp("kubernetes"))
    with contextlib.ExitStack() as running:
        _, api = map(running.enter_context, kubectl.servers())
        api.until(lambda: kubectl.attempt("get", "--raw=/readyz").returncode == 0, "the API server")
        kubectl("apply", "--validate=strict", "-k", MANIFESTS)
        kubectl("apply", "--validate=strict", "-f", MANIFESTS / "reshard.yaml")
        kubectl("create", "serviceaccount", "default")
        yield kubectl


@pytest.mark.parametrize("owner", ["statefulset/streameval-of-2", "statefulset/nats", "job/reshard"])
def test_pods_are_admitted_only_as_locked_down_as_shipped(kubectl, owner):
    pod = kubectl.pod(owner, "candidate-0")
    kubectl("create", "--dry-run=server", "-f-", given=json.dumps(pod))

    del pod["spec"]["containers"][0]["securityContext"]["capabilities"]
    refusal = kubectl.attempt("create", "--dry-run=server", "-f-", given=json.dumps(pod)).stderr
    assert 'violates PodSecurity "restricted' in refusal


def test_a_worker_takes_its_shard_from_its_pod_and_its_total_matches_the_mapping(kubectl, monkeypatch):
    for name, value in kubectl.environment(kubectl.pod("sts/streameval-of-2", "streameval-of-2-1")).items():
        monkeypatch.setenv(name, value)
    shard = from_command_line("run", {}, None).own_shard()

    assert shard == Shard(1, 2)
    assert kubectl("get", "sts/streameval-of-2", "-o=jsonpath={.spec.replicas}") == "2"
    mapping = (ROOT / "deploy" / "nats" / "mapping.conf").read_text()
    assert set(re.findall(r"(?:shards\.|partition\()([0-9]+)", mapping)) == {"2"}


def test_nats_accepts_its_pod_s_variables_and_has_no_password_without_them(kubectl):
    variables = kubectl.environment(kubectl.pod("statefulset/nats", "nats-0"))

    def accepted(environment):
        command = [program("nats-server"), "-t", "--config", ROOT / "deploy" / "nats" / "nats.conf"]
        return subprocess.run(command, env=environment, capture_output=True).returncode == 0

    assert accepted(variables)
    for password in ("NODE_PASSWORD", "PUBLISHER_PASSWORD", "WORKER_PASSWORD"):
        assert not accepted({name: value for name, value in variables.items() if name != password})


def test_a_second_set_of_workers_fits_beside_the_first_and_owns_the_job_s_volumes(kubectl):
    workers = re.sub(r'(of-|replicas: |shards: ")2', r"\g<1>4", (MANIFESTS / "workers.yaml").read_text())
    kubectl("apply", "-f-", given=workers)

    def claims(pod):
        return {
            v["persistentVolumeClaim"]["claimName"] for v in pod["spec"]["volumes"] if "emptyDir" not in v
        }

    pods = [kubectl.pod(f"sts/streameval-of-{n}", f"streameval-of-{n}-{i}") for n in (2, 4) for i in range(n)]
    assert claims(kubectl.pod("job/reshard", "reshard")) == set().union(*map(claims, pods))


def test_prometheus_asks_for_the_service_that_lists_the_workers(kubectl):
    config = MANIFESTS / "prometheus-scrape.yml"
    subprocess.run([program("promtool"), "check", "config", config], check=True)
    (job,) = yaml.safe_load(config.read_text())["scrape_configs"]
    (record,) = job["dns_sd_configs"][0]["names"]
    port, name, namespace = re.fullmatch(r"_(\w+)\._tcp\.(\w+)\.(\w+)\.svc\.cluster\.local", record).groups()

    service = json.loads(kubectl("get", "service", name, "--namespace", namespace, "-o=json"))["spec"]
    workers = json.loads(kubectl("get", "sts/streameval-of-2", "-o=json"))["spec"]
    assert (job["job_name"], service["clusterIP"], workers["serviceName"]) == ("streameval", "None", name)
    assert service["selector"].items() <= workers["template"]["metadata"]["labels"].items()
    (served,) = workers["template"]["spec"]["containers"][0]["ports"]
    assert [(each["name"], each["port"]) for each in service["ports"]] == [(port, served["containerPort"])]
