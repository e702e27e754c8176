"""From a local grid's settings to the processes that make it up."""

import sys
from dataclasses import dataclass
from pathlib import Path

from idlegrid_local.files import write_private
from idlegrid_local.home import Access
from idlegrid_local.mongodb import MongoDB
from idlegrid_local.ports import LOOPBACK, host_port
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.rabbitmq import RabbitMQ
from idlegrid_local.services import SERVICES, Service
from idlegrid_local.settings import Settings

_RABBITMQ_PORTS = ("rabbitmq", "rabbitmq-distribution", "epmd")
_WILDCARDS = {"0.0.0.0": LOOPBACK, "::": "::1"}
_SERVICE_LAYER, _WORKER_LAYER = 1, 2


@dataclass(frozen=True)
class Plan:
    folder: Path
    settings: Settings

    def replicas(self) -> dict[str, Service]:
        """The services' processes, by name. Each name has a port and a log of its own."""
        return dict(SERVICES)

    def workers(self) -> list[str]:
        return [f"local-{number}" for number in range(1, self.settings.options.workers + 1)]

    def cpus_per_worker(self) -> int:
        options = self.settings.options
        return options.cpus or max(1, self.settings.machine_cpus // max(1, options.workers))

    def hosts(self) -> dict[str, str]:
        """Where each named port listens."""
        options = self.settings.options
        servers = [*(() if options.amqp_url else _RABBITMQ_PORTS), *(() if options.mongo_url else ("mongodb",))]
        services = {name: options.listen if service.public else LOOPBACK for name, service in self.replicas().items()}
        return dict.fromkeys(servers, LOOPBACK) | services

    def url(self, name: str) -> str:
        """How this machine reaches a service's process."""
        host = self.hosts()[name]
        return f"http://{host_port(_WILDCARDS.get(host, host), self.settings.ports[name])}"

    def access(self) -> Access:
        return Access(self.url("api"), self.settings.secrets.bootstrap_token)

    def rabbitmq(self) -> RabbitMQ | None:
        if self.settings.options.amqp_url:
            return None
        port, distribution_port, epmd_port = (self.settings.ports[name] for name in _RABBITMQ_PORTS)
        password = self.settings.secrets.rabbitmq_password
        return RabbitMQ(self.folder / "rabbitmq", password, port, distribution_port, epmd_port)

    def mongodb(self) -> MongoDB | None:
        if self.settings.options.mongo_url:
            return None
        return MongoDB(self.folder / "mongodb", self.settings.secrets.mongodb_password, self.settings.ports["mongodb"])

    def prepare(self) -> list[ProcessSpec]:
        """Fetch the servers if need be, write the files that the processes read, and say what to run."""
        for name, value in self._secret_values().items():
            write_private(self._secret_file(name), value)
        servers = [spec for server in (self.rabbitmq(), self.mongodb()) if server for spec in server.prepare()]
        services = [self._service(name, service) for name, service in self.replicas().items()]
        return [*servers, *services, *map(self._worker, self.workers())]

    def _secret_values(self) -> dict[str, str]:
        options, secrets = self.settings.options, self.settings.secrets
        rabbitmq, mongodb = self.rabbitmq(), self.mongodb()
        return {
            "AMQP_URL": rabbitmq.url() if rabbitmq else options.amqp_url,
            "MONGO_URL": mongodb.url() if mongodb else options.mongo_url,
            "SIGNING_KEY": secrets.signing_key,
            "BOOTSTRAP_TOKEN": secrets.bootstrap_token,
            "JOIN_TOKEN": secrets.join_token,
        }

    def _secret_file(self, name: str) -> Path:
        return self.folder / "secrets" / name.lower()

    def _service(self, name: str, service: Service) -> ProcessSpec:
        port = self.settings.ports[name]
        plain = {
            "LISTEN": host_port(self.hosts()[name], port),
            "DATABASE": self.settings.database_prefix(),
            "PUBLIC_URL": f":{port}",
            "INTERNAL_URL": self.url(name),
            "WAREHOUSE_DIR": str(self.folder / "warehouse"),
        }
        env = {f"IDLEGRID_{key}": plain[key] for key in service.variables}
        env |= {f"IDLEGRID_{key}_FILE": str(self._secret_file(key)) for key in service.secrets}
        return ProcessSpec(name=name, service=service.name, command=service.command(), env=env, layer=_SERVICE_LAYER)

    def _worker(self, name: str) -> ProcessSpec:
        command = [
            *(sys.executable, "-P", "-m", "idlegrid_worker", "start"),
            *("--join-file", str(self._secret_file("JOIN_TOKEN")), "--url", self.url("worker-gateway")),
            *("--name", name, "--cpus", str(self.cpus_per_worker()), "--dir", str(self.folder / "workers" / name)),
            *("--policy", "dedicated", "--sandbox", "none", "--only-user", "admin"),
        ]
        return ProcessSpec(name=name, service="worker", command=command, layer=_WORKER_LAYER)
