"""docker-compose.yml without Docker: Compose reads the file, and each container's command runs as a plain process.

Every replica gets a loopback address of its own, and so keeps its port. The proxy finds them through a DNS server,
as it does in Docker.
"""

import json
import os
import random
import re
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import dns.message
import dns.rcode
import dns.rrset
import urllib3
from msgspec.structs import replace

from idlegrid_local import conda
from idlegrid_local.mongodb import MongoDB
from idlegrid_local.ports import LOOPBACK, pick_ports
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.server_certificates import ServerCertificates
from idlegrid_local.services import SERVICES
from idlegrid_local.supervision import Obstacle, Supervision
from tests.support.servers import ConfiguredBroker, stopped_afterwards

ROOT = Path(__file__).parents[2]
SERVER_FILES = "/var/lib/idlegrid/servers"


def make_env(path):
    subprocess.run([sys.executable, ROOT / "infra" / "make_env.py", path], check=True)
    return path


def compose_config(env_file, profile="replicated"):
    program = conda.provide("docker-compose") / "bin" / "docker-compose"
    options = ["--env-file", env_file, "--file", ROOT / "docker-compose.yml", "--profile", profile]
    command = [program, *options, "config", "--format", "json"]
    return subprocess.run(command, env={"HOME": str(env_file.parent)}, capture_output=True, text=True)


class NativeCompose:
    def __init__(self, folder, replicas):
        self.folder = folder
        self.services = json.loads(compose_config(make_env(folder / ".env")).stdout)["services"]
        self.supervision = Supervision(folder)
        self._set_up_servers()
        # A random corner of 127.0.0.0/8, so that two test runs can share a machine.
        subnet = "127.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 2))
        hosts = (f"{subnet}.{number}" for number in range(1, 255))
        self.addresses = {name: [next(hosts) for _ in range(replicas)] for name in [*SERVICES, "worker"]}
        self.addresses |= {name: [next(hosts)] for name in ("warehouse-2", "proxy")}
        self.url = f"http://{self.addresses['proxy'][0]}:{self.services['proxy']['ports'][0]['target']}"
        self.token = self.services["api"]["environment"]["IDLEGRID_BOOTSTRAP_TOKEN"]

    @contextmanager
    def running(self):
        with _dns_server(self.addresses) as dns_address, stopped_afterwards(self.supervision):
            containers = [
                self._container(name, number, dns_address)
                for name, addresses in self.addresses.items()
                for number in range(len(addresses))
            ]
            self.run_once("server-files")
            servers = [*self.rabbitmq.prepare(), self._mongod()]
            self.supervision.apply(servers)
            self.supervision.wait(self.mongodb.ensure_user, timeout=120)
            self.run_once("database-users")
            self.supervision.apply([*servers, *containers])
            self.supervision.wait(self.obstacle, timeout=120)
            yield self

    def health_check(self, name, address):
        kind, *command = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        command = [word.replace(LOOPBACK, address) for word in command]
        return subprocess.run(command, env={"PATH": str(Path(sys.executable).parent)}, capture_output=True, text=True)

    def run_once(self, name):
        service = self.services[name]
        env = self.environment(name) | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        done = subprocess.run(list(map(self._mapped, service["command"])), env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def environment(self, name):
        return {key: self._mapped(value) for key, value in self.services[name]["environment"].items()}

    def _set_up_servers(self):
        ports = pick_ports(["port", "distribution_port", "epmd_port", "management_port", "mongodb"])
        tls = ServerCertificates(self.folder / "server-files")
        password = self.services["mongodb"]["environment"]["MONGO_INITDB_ROOT_PASSWORD"]
        self.mongodb = MongoDB(self.folder / "mongodb", password, ports.pop("mongodb"), tls)
        [file] = (Path(volume["source"]) for volume in self.services["rabbitmq"]["volumes"] if volume["type"] == "bind")
        self.rabbitmq = ConfiguredBroker(
            self.folder / "rabbitmq",
            self.services["server-files"]["environment"]["RABBITMQ_PASSWORD"],
            **ports,
            certificates=tls,
            configuration=file.read_text().replace(SERVER_FILES, str(tls.folder)),
        )

    def _mongod(self):
        """With the file's own options for TLS."""
        [spec] = MongoDB(self.mongodb.folder, self.mongodb.password, self.mongodb.port).prepare()
        options = [word for word in self.services["mongodb"]["command"][1:] if word not in spec.command]
        return replace(spec, command=[*spec.command, *map(self._mapped, options)])

    def _mapped(self, text, own=None):
        mapping = {
            "@rabbitmq:5671": f"@{LOOPBACK}:{self.rabbitmq.port}",
            "//rabbitmq:15671": f"//{LOOPBACK}:{self.rabbitmq.management_port}",
            "@mongodb:27017": f"@{LOOPBACK}:{self.mongodb.port}",
            SERVER_FILES: str(self.rabbitmq.certificates.folder),
            **{f"//{host}:": f"//{addresses[0]}:" for host, addresses in self.addresses.items()},
            **(own or {}),
        }
        return re.sub("|".join(map(re.escape, mapping)), lambda match: mapping[match[0]], text)

    def _container(self, name, number, dns_address):
        service, replica = self.services[name], f"{name}.{number + 1}"
        address = self.addresses[name][number]
        volumes = [volume for volume in service.get("volumes", []) if not volume["target"].startswith(SERVER_FILES)]
        own = {"0.0.0.0:": f"{address}:"} | {volume["target"]: self._volume(volume, replica) for volume in volumes}
        command = [self._mapped(word, own) for word in service["command"]]
        env = {key: self._mapped(value, own) for key, value in service["environment"].items()}
        env |= {"HOME": str(self.folder), "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        if name == "proxy":
            caddy = conda.provide("caddy=" + service["image"].removeprefix("caddy:"))
            env |= {"PATH": str(caddy / "bin"), "PROXY_BIND": address, "PROXY_DNS": dns_address}
            env |= dict.fromkeys(["XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(self.folder))
        if name == "worker":
            command.append(f"--name=worker-{number + 1}")  # In Docker, each has a host name of its own.
        layer = 2 if name == "worker" else 1
        return ProcessSpec(name=replica, service=name, command=command, env=env, inherit_env=False, layer=layer)

    def _volume(self, volume, replica):
        if volume["type"] == "bind":
            return volume["source"]
        folder = self.folder / "volumes" / volume.get("source", replica)
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder)

    def obstacle(self):
        return self.rabbitmq.obstacle() or self._unready()

    def _unready(self):
        for name in [*SERVICES, "warehouse-2", "proxy"]:
            for number, address in enumerate(self.addresses[name], 1):
                url = f"http://{address}:{urlsplit(self.url).port}/readyz"
                try:
                    if (response := urllib3.request("GET", url, retries=False, timeout=10)).status != 200:
                        return Obstacle(f"{name}.{number}", response.data.decode())
                except urllib3.exceptions.HTTPError as error:
                    return Obstacle(f"{name}.{number}", str(error))
        return None


@contextmanager
def _dns_server(addresses):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            wire, sock = self.request
            reply = dns.message.make_response(dns.message.from_wire(wire), recursion_available=True)
            name = reply.question[0].name
            if found := addresses.get(name.to_text(omit_final_dot=True)):
                reply.answer.append(dns.rrset.from_text_list(name, 600, "IN", "A", found))
            else:
                reply.set_rcode(dns.rcode.NXDOMAIN)
            sock.sendto(reply.to_wire(), self.client_address)

    with socketserver.UDPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{LOOPBACK}:{server.server_address[1]}"
        finally:
            server.shutdown()
