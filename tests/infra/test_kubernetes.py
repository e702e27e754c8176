"""infra/kubernetes without a cluster: built by kustomize, read by the services, and stored by a real API server."""

import json
import re
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from idlegrid_local import conda
from idlegrid_local.accounts import broker_definitions
from idlegrid_local.ports import LOOPBACK, pick_ports
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.server_certificates import ServerCertificates
from idlegrid_local.services import SERVICES
from idlegrid_local.supervision import Obstacle, Supervision
from idlegrid_model import VERSION
from idlegrid_model.addresses import API_PREFIX, WAREHOUSE_PREFIX, WORKER_SOCKET_PATH
from idlegrid_model.privileges import PRIVILEGES
from idlegrid_model.timing import DRAIN
from tests.support.cluster import KUBERNETES
from tests.support.servers import stopped_afterwards

# Sets a service up, which connects to nothing, and prints the variables that it looked at.
SET_UP = """
import asyncio, importlib, os, sys
from idlegrid_runtime.service import Service
from idlegrid_runtime.settings import Settings

class Watched(dict):
    def get(self, name, default=None):
        print(name)
        return super().get(name, default)

async def main(name):
    settings = Settings(Watched(os.environ))
    assert len(settings.brokers.nodes) == 3
    importlib.import_module(f"idlegrid_{name.replace('-', '_')}.__main__").setup(Service(name, settings))

# The driver would begin to look for the servers.
import pymongo.synchronous.topology
pymongo.synchronous.topology.Topology.open = lambda self: None
asyncio.run(main(sys.argv[1]))
"""


def kubectl(*arguments, home):
    program = conda.provide("kubernetes-client=1.34") / "bin" / "kubectl"
    return subprocess.run([program, *arguments], env={"HOME": str(home)}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    done = kubectl("kustomize", KUBERNETES, home=tmp_path_factory.mktemp("kubectl"))
    assert (done.returncode, done.stderr) == (0, "")
    return list(YAML(typ="safe").load_all(done.stdout))


def specs(objects, *kinds):
    return {each["metadata"]["name"]: each["spec"] for each in objects if each["kind"] in kinds}


@pytest.fixture(scope="module")
def workloads(objects):
    return specs(objects, "Deployment", "StatefulSet")


@pytest.fixture(scope="module")
def secret():
    made = subprocess.run([sys.executable, KUBERNETES / "make_secrets.py"], capture_output=True, text=True, check=True)
    return dict(line.split("=") for line in made.stdout.splitlines())


def environment(container, pod, secret):
    """As the kubelet works it out: $(NAME) may only name an earlier variable."""
    env = {}
    for variable in container["env"]:
        source = variable.get("valueFrom", {})
        if "secretKeyRef" in source:
            env[variable["name"]] = secret[source["secretKeyRef"]["key"]]
        else:
            env[variable["name"]] = pod if source else re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], variable["value"])
    return env


def pods(workloads):
    """Each one's labels, by its name."""
    return {
        f"{name}-{n}": spec["template"]["metadata"]["labels"] | {"statefulset.kubernetes.io/pod-name": f"{name}-{n}"}
        for name, spec in workloads.items()
        for n in range(spec["replicas"])
    }


def selected(workloads, selector):
    return {pod for pod, labels in pods(workloads).items() if selector.items() <= labels.items()}


def test_everything_has_replicas_of_which_only_one_may_be_evicted(objects, workloads):
    replicas = {name: spec["replicas"] for name, spec in workloads.items()}
    assert replicas == dict.fromkeys(SERVICES, 2) | {"rabbitmq": 3, "mongodb": 3}
    budgets = specs(objects, "PodDisruptionBudget")
    for name, count in replicas.items():
        assert budgets[name]["maxUnavailable"] == 1
        assert selected(workloads, budgets[name]["selector"]["matchLabels"]) == {f"{name}-{n}" for n in range(count)}


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_accepts_its_variables_reads_them_all_and_has_time_to_drain(workloads, secret, tmp_path, service):
    pod = workloads[service]["template"]["spec"]
    [container] = pod["containers"]
    assert (container["image"], container["command"]) == (f"idlegrid:{VERSION}", ["idlegrid", "serve", service])
    assert pod["terminationGracePeriodSeconds"] > container["lifecycle"]["preStop"]["sleep"]["seconds"] + 2 * DRAIN
    env = environment(container, f"{service}-0", secret)
    [authority] = (volume["secret"]["items"] for volume in pod["volumes"] if volume["name"] == "tls")
    [mounted] = (mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "tls")
    assert authority == [{"key": "ca.pem", "path": "ca.pem"}]
    (certificates := ServerCertificates(tmp_path / "tls")).provide()
    env = {name: value.replace(mounted, str(certificates.authority.parent)) for name, value in env.items()}
    if folder := env.get("IDLEGRID_WAREHOUSE_DIR"):
        [volume] = (mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "data")
        env["IDLEGRID_WAREHOUSE_DIR"] = str(tmp_path / Path(folder).relative_to(volume))
    done = subprocess.run([sys.executable, "-c", SET_UP, service], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # A service may read the master key only when it first needs it.
    assert ("IDLEGRID_MASTER_KEY" in env) == ("MASTER_KEY" in SERVICES[service].secrets)
    assert {name for name in env if name.startswith("IDLEGRID_")} <= {*done.stdout.split(), "IDLEGRID_MASTER_KEY"}


def test_each_service_logs_in_as_a_user_that_the_servers_pods_make(workloads, secret):
    def printed_in(container, command):
        env = environment(container, "pod", secret) | {"PATH": str(Path(sys.executable).parent)}
        return json.loads(subprocess.run(command.split(), env=env, capture_output=True, check=True).stdout)

    [before_broker] = workloads["rabbitmq"]["template"]["spec"]["initContainers"]
    definitions = printed_in(before_broker, before_broker["command"][-1].partition(">")[0])
    _, beside_database = workloads["mongodb"]["template"]["spec"]["containers"]
    command = re.search("until (.*?);", beside_database["command"][-1])[1].replace("--apply", "")
    users = {(each["createUser"], each["pwd"]): each["roles"] for each in printed_in(beside_database, command)}
    passwords = {}
    for name in SERVICES:
        for pod in (f"{name}-{number}" for number in range(workloads[name]["replicas"])):
            env = environment(workloads[name]["template"]["spec"]["containers"][0], pod, secret)
            assert env["IDLEGRID_AMQP_URL"].startswith(f"amqps://idlegrid-{name}:{env['RABBITMQ_PASSWORD']}@")
            passwords[name] = env["RABBITMQ_PASSWORD"]
            assert ("IDLEGRID_MONGO_URL" in env) == bool(PRIVILEGES[name].database)
            if url := env.get("IDLEGRID_MONGO_URL"):
                database = f"idlegrid_{PRIVILEGES[name].database.replace('*', pod)}"
                assert {"role": "readWrite", "db": database} in users[re.match(r"mongodb://(.*):(\w+)@", url).groups()]
    assert definitions == broker_definitions(passwords, secret["RABBITMQ_PASSWORD"])


def test_every_secret_is_made_and_every_host_is_a_pod(objects, workloads, secret):
    texts = [(KUBERNETES / "rabbitmq-peers.conf").read_text()]
    for name, spec in workloads.items():
        for container in spec["template"]["spec"]["containers"]:
            texts += [*environment(container, f"{name}-0", secret).values(), *container["command"]]
    hosts = set(re.findall(r"([a-z]+-\d)\.([a-z]+)", " ".join(texts)))
    assert len(hosts) == 3 + 3 + 1
    for pod, domain in hosts:
        service = specs(objects, "Service")[domain]
        assert (service["clusterIP"], workloads[domain]["serviceName"]) == ("None", domain)
        assert pod in selected(workloads, service["selector"])


def test_the_ingress_takes_each_prefix_to_its_own_pods(objects, workloads):
    [rule] = specs(objects, "Ingress")["idlegrid"]["rules"]

    def reached_by(path):
        names = [each["backend"]["service"]["name"] for each in rule["http"]["paths"] if path.startswith(each["path"])]
        return set().union(*(selected(workloads, specs(objects, "Service")[name]["selector"]) for name in names))

    for path in (API_PREFIX, "/console/", "/volunteer/", "/workflow.schema.json"):
        assert reached_by(path) == {"api-0", "api-1"}, path
    assert reached_by(WORKER_SOCKET_PATH) == {"worker-gateway-0", "worker-gateway-1"}
    assert reached_by("/metrics") == set()
    for pod in selected(workloads, workloads["warehouse"]["selector"]["matchLabels"]):
        assert reached_by(f"{WAREHOUSE_PREFIX}/{pod}/files") == {pod}


def test_prometheus_finds_every_replica_of_every_service(objects, workloads):
    [job] = YAML(typ="safe").load(KUBERNETES.parent / "monitoring" / "prometheus-kubernetes.yml")["scrape_configs"]
    services = [specs(objects, "Service")[name.partition(".")[0]] for name in job["dns_sd_configs"][0]["names"]]
    assert all(service["clusterIP"] == "None" and service["publishNotReadyAddresses"] for service in services)
    found = set().union(*(selected(workloads, service["selector"]) for service in services))
    assert found == {f"{name}-{n}" for name in SERVICES for n in (0, 1)}


def api_server(folder, ports, token):
    (folder / "tokens.csv").write_text(f"{token},tester,tester,system:masters\n")
    store, peers = (f"http://{LOOPBACK}:{ports[name]}" for name in ("etcd", "peers"))
    etcd = [
        str(conda.provide("etcd") / "bin" / "etcd"),
        *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}", f"--listen-peer-urls={peers}"),
        *(f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"),
    ]
    server = [
        str(conda.provide("kubernetes-server=1.34") / "bin" / "kube-apiserver"),
        *(f"--bind-address={LOOPBACK}", f"--advertise-address={LOOPBACK}", f"--secure-port={ports['api']}"),
        *(f"--etcd-servers={store}", "--endpoint-reconciler-type=none", "--token-auth-file=tokens.csv"),
        # It makes this key for its certificate before it reads it.
        *("--cert-dir=.", "--service-account-key-file=apiserver.key"),
        *("--service-account-signing-key-file=apiserver.key", "--service-account-issuer=test"),
    ]
    return [
        ProcessSpec(name="etcd", service="etcd", command=etcd, inherit_env=False),
        ProcessSpec(name="kube-apiserver", service="kube-apiserver", command=server, inherit_env=False, layer=1),
    ]


@pytest.mark.slow
def test_a_real_api_server_stores_every_object_and_finds_the_pods_restricted(objects, tmp_path):
    ports, token, supervision = pick_ports(["etcd", "peers", "api"]), secrets.token_hex(16), Supervision(tmp_path)
    access = [f"--server=https://{LOOPBACK}:{ports['api']}", f"--token={token}"]

    def call(*arguments):
        return kubectl(*access, f"--certificate-authority={tmp_path}/apiserver.crt", *arguments, home=tmp_path)

    def obstacle():
        done = call("get", "--raw", "/readyz")
        return Obstacle("kube-apiserver", done.stderr) if done.returncode else None

    with stopped_afterwards(supervision):
        supervision.apply(api_server(tmp_path, ports, token))
        supervision.wait(obstacle, timeout=180)
        done = call("apply", "--kustomize", KUBERNETES, "--validate=strict")
        # A pod that the namespace's policy would refuse draws only a warning here.
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.count(" created\n") == len(objects)
        root = call("create", "deployment", "root", "--image=idlegrid", "--namespace=idlegrid", "--dry-run=server")
        assert "would violate PodSecurity" in root.stderr
