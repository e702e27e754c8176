"""Three real RabbitMQ nodes in a cluster and three real MongoDB servers in a replica set, on loopback, over TLS."""

import os
import secrets
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pymongo
import urllib3
from msgspec.structs import replace

from idlegrid_local import mongodb, rabbitmq
from idlegrid_local.files import write_private
from idlegrid_local.ports import LOOPBACK, accepts, pick_ports
from idlegrid_local.server_certificates import ServerCertificates
from idlegrid_local.supervision import Obstacle, Supervision
from tests.support.servers import ConfiguredBroker, stopped_afterwards

KUBERNETES = Path(__file__).parents[2] / "infra" / "kubernetes"
NODES = ["rabbitmq-0", "rabbitmq-1", "rabbitmq-2"]
MEMBERS = ["mongodb-0", "mongodb-1", "mongodb-2"]
REPLICA_SET = "idlegrid"


@dataclass(frozen=True)
class Node(ConfiguredBroker):
    """It has the settings that the Kubernetes manifests give a node."""

    def specs(self, cookie, peers_tls):
        write_private(self.folder / ".erlang.cookie", cookie)
        write_private(self.folder / rabbitmq.SETTLED, "")
        epmd, server = self.prepare()
        name = self.folder.name
        command = [*server.command, "-proto_dist", "inet_tls", "-ssl_dist_optfile", str(peers_tls)]
        env = server.env | {"RABBITMQ_NODENAME": f"{name}@localhost"}
        return epmd, replace(server, name=name, command=command, env=env)

    def _config(self, base):
        peers = [(f"cluster_formation.classic_config.nodes.{n}", f"{name}@localhost") for n, name in enumerate(NODES)]
        return [*super()._config(base), ("cluster_formation.peer_discovery_backend", "classic_config"), *peers]


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.supervision = Supervision(folder)
        self.password = secrets.token_hex(16)
        kinds = ("port", "distribution_port", "management_port")
        ports = pick_ports(["epmd", *MEMBERS, *((name, kind) for name in NODES for kind in kinds)])
        self.certificates = tls = ServerCertificates(folder / "tls")
        tls.provide({"rabbitmq": ["localhost"]})
        alike = {"epmd_port": ports["epmd"], "certificates": tls, "configuration": self._read("rabbitmq.conf")}
        self.nodes = {
            name: Node(folder / name, self.password, **alike, **{k: ports[name, k] for k in kinds}) for name in NODES
        }
        self.members = {name: mongodb.MongoDB(folder / name, self.password, ports[name], tls) for name in MEMBERS}
        self._specs = {}
        self._dead = set()

    @property
    def amqp_url(self):
        return f"amqps://{rabbitmq.USER}:{self.password}@{_addresses(self.nodes)}/?cafile={self.certificates.authority}"

    @property
    def management_url(self):
        return ",".join(node.management_url() for node in self.nodes.values())

    @property
    def mongo_url(self):
        options = f"replicaSet={REPLICA_SET}&authSource=admin&tls=true&tlsCAFile={self.certificates.authority}"
        return f"mongodb://{mongodb.USER}:{self.password}@{_addresses(self.members)}/?{options}"

    @contextmanager
    def running(self):
        cookie = secrets.token_hex(16)
        write_private(self.folder / "key", secrets.token_hex(16))
        peers_tls = write_private(self.folder / "peers-tls.config", self._read("rabbitmq-peers-tls.config"))
        self._specs = {spec.name: spec for node in self.nodes.values() for spec in node.specs(cookie, peers_tls)}
        self._specs |= {name: self._member_spec(name) for name in MEMBERS}
        with stopped_afterwards(self.supervision):
            self._apply()
            self._initiate()
            self.wait_for_nodes()
            yield self
            # Asked to stop all at once, each server would wait for the majority that it has just lost.
            self.kill(*{*NODES, *MEMBERS} - self._dead)

    def kill(self, *names):
        """With SIGKILL. They stay dead until they are revived."""
        running = self.supervision.running()
        # The supervisor would start them again before it saw the new plan.
        os.kill(running["supervisor"].pid, signal.SIGSTOP)
        try:
            for name in names:
                os.kill(running[name].pid, signal.SIGKILL)
            self._dead.update(names)
            self._apply()
        finally:
            os.kill(running["supervisor"].pid, signal.SIGCONT)

    def revive(self):
        self._dead.clear()
        self._apply()
        self.wait_for_nodes()

    def wait_for_nodes(self):
        self.supervision.wait(self._absent_node, timeout=180)

    def manage(self, path):
        """Reads the management API of a node that lives."""
        node = next(node for name, node in self.nodes.items() if name not in self._dead)
        headers = urllib3.make_headers(basic_auth=f"{rabbitmq.USER}:{self.password}")
        with urllib3.PoolManager(ca_certs=self.certificates.authority) as pool:
            response = pool.request("GET", f"{node.management_url()}/api/{path}", headers=headers, timeout=60)
        assert response.status == 200, f"{path}: {response.status} {response.data}"
        return response.json()

    def primary(self):
        with pymongo.MongoClient(self.mongo_url) as client:
            port = int(client.admin.command("hello")["primary"].rpartition(":")[2])
        return next(name for name, member in self.members.items() if member.port == port)

    def _read(self, name):
        """A file of the manifests, with the paths that are its own here."""
        text = (KUBERNETES / name).read_text().replace("/etc/idlegrid/users/", "")
        text = text.replace("/etc/idlegrid/tls/rabbitmq.pem", str(self.certificates.of("rabbitmq")))
        return text.replace("/etc/idlegrid/tls/ca.pem", str(self.certificates.authority))

    def _apply(self):
        self.supervision.apply([spec for name, spec in self._specs.items() if name not in self._dead])

    def _member_spec(self, name):
        [spec] = self.members[name].prepare()
        options = ["--replSet", REPLICA_SET, "--keyFile", str(self.folder / "key"), "--oplogSize", "100"]
        return replace(spec, name=name, command=[*spec.command, *options])

    def _initiate(self):
        """With the script that the Kubernetes manifests run beside each member."""
        members = _addresses(self.members).split(",")
        commands = [[sys.executable, KUBERNETES / "initiate.py", own, *members] for own in members]
        env = {"MONGODB_PASSWORD": self.password, "MONGODB_CA_FILE": str(self.certificates.authority)}
        scripts = [subprocess.Popen(command, env=env) for command in commands]
        try:
            assert [script.wait(timeout=180) for script in scripts] == [0, 0, 0]
        finally:
            for script in scripts:
                script.kill()
                script.wait()

    def _absent_node(self):
        for name, node in self.nodes.items():
            if not (accepts(LOOPBACK, node.port) and accepts(LOOPBACK, node.management_port)):
                return Obstacle(name, "it does not listen")
        try:
            joined = {node["name"] for node in self.manage("nodes") if node["running"]}
        except AssertionError as error:
            # It answers 500 while a node boots.
            return Obstacle(NODES[0], f"its management API says {error}")
        return next((Obstacle(name, "it has not joined") for name in NODES if f"{name}@localhost" not in joined), None)


def _addresses(servers):
    return ",".join(f"{LOOPBACK}:{server.port}" for server in servers.values())
