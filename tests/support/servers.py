"""One real RabbitMQ and one real MongoDB for a whole test run, and a corner of them for each test."""

import re
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import pymongo
import urllib3

from idlegrid_local import rabbitmq
from idlegrid_local.mongodb import MongoDB
from idlegrid_local.ports import LOOPBACK, pick_ports
from idlegrid_local.supervision import Supervision


@dataclass(frozen=True)
class Backends:
    amqp_url: str
    mongo_url: str
    database: str
    """The prefix of this test's database names."""
    vhost: str
    management_url: str


@dataclass(frozen=True)
class ConfiguredBroker(rabbitmq.RabbitMQ):
    """Its listeners, TLS and users are those of a file in infra/, but on loopback and at its own ports."""

    configuration: str = ""

    def _config(self, base):
        lines = dict(re.findall(r"^([\w.]+) = (.*)$", self.configuration, re.MULTILINE))
        assert (lines["listeners.ssl.default"], lines["management.ssl.port"]) == ("5671", "15671")
        listeners = {"listeners.ssl.default": f"{LOOPBACK}:{self.port}", "management.ssl.port": self.management_port}
        return [*(dict(super()._config(base)) | lines | listeners | {"management.ssl.ip": LOOPBACK}).items()]

    def _listeners(self, base):
        return []


class Servers:
    def __init__(self, folder):
        ports = pick_ports(["port", "distribution_port", "epmd_port", "management_port", "mongodb"])
        self.mongodb = MongoDB(folder / "mongodb", secrets.token_hex(16), ports.pop("mongodb"))
        self.rabbitmq = rabbitmq.RabbitMQ(folder / "rabbitmq", secrets.token_hex(16), **ports)
        self.supervision = Supervision(folder)

    @contextmanager
    def running(self):
        with stopped_afterwards(self.supervision):
            self.supervision.apply([*self.rabbitmq.prepare(), *self.mongodb.prepare()])
            self.supervision.wait(lambda: self.rabbitmq.obstacle() or self.mongodb.ensure_user(), timeout=120)
            with pymongo.MongoClient(self.mongodb.url()) as self.mongo:
                yield self

    @contextmanager
    def backends(self):
        name = f"test{secrets.token_hex(4)}"
        self.manage("PUT", f"vhosts/{name}")
        self.manage("PUT", f"permissions/{name}/{rabbitmq.USER}", dict.fromkeys(["configure", "write", "read"], ".*"))
        try:
            yield Backends(self.rabbitmq.url(name), self.mongodb.url(name), name, name, self.rabbitmq.management_url())
        finally:
            self.manage("DELETE", f"vhosts/{name}")
            for database in self.mongo.list_database_names():
                if database.startswith(name):
                    self.mongo.drop_database(database)

    def manage(self, method, path, body=None):
        """Call RabbitMQ's management API, as in `manage("GET", f"queues/{backends.vhost}")`."""
        url = f"{self.rabbitmq.management_url()}/api/{path}"
        headers = urllib3.make_headers(basic_auth=f"{rabbitmq.USER}:{self.rabbitmq.password}")
        response = urllib3.request(method, url, headers=headers, json=body, timeout=60)
        assert response.status < 300, f"{method} {path}: {response.status} {response.data}"
        return response.json() if response.data else None


@contextmanager
def stopped_afterwards(supervision):
    """Stop the processes at the end, even if pytest is killed: its pipe then closes, and the plan is deleted."""
    command = ["sh", "-c", 'read -r _; rm -f "$0"', supervision.plan_file]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **quiet):
        try:
            yield
        finally:
            supervision.stop()
