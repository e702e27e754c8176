"""From a local grid's settings to the processes that make it up."""

import sys
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from idlegrid_local import certificates, network
from idlegrid_local.files import write_private
from idlegrid_local.home import Access
from idlegrid_local.mongodb import MongoDB
from idlegrid_local.ports import LOOPBACK, host_port, pick_ports
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.rabbitmq import RabbitMQ
from idlegrid_local.server_certificates import ServerCertificates
from idlegrid_local.services import SERVICES, WORKER, Service
from idlegrid_local.settings import MAX_REPLICAS, Options, Settings
from idlegrid_model.tokens import Token

_RABBITMQ_PORTS = ("rabbitmq", "rabbitmq-distribution", "epmd", "rabbitmq-management")
_WILDCARDS = {"0.0.0.0": LOOPBACK, "::": "::1"}
_SERVICE_LAYER, _WORKER_LAYER = 1, 2


def shared(service: str) -> str:
    """The name of the port on which all of a service's replicas listen."""
    return f"{service}-shared"


def warehouse_name(process: str) -> str:
    return "main" if process == "warehouse" else process


@dataclass(frozen=True)
class Plan:
    folder: Path
    settings: Settings

    def replicas(self) -> dict[str, Service]:
        """The services' processes, by name. Each name has a port and a log of its own."""
        counts = self.settings.options.counts()
        return {
            name if number == 1 else f"{name}-{number}": service
            for name, service in SERVICES.items()
            for number in range(1, counts[name] + 1)
        }

    def replicas_of(self, service: str) -> list[str]:
        return [name for name, each in self.replicas().items() if each.name == service]

    def workers(self) -> list[str]:
        return [f"local-{number}" for number in range(1, self.settings.options.workers + 1)]

    def cpus_per_worker(self) -> int:
        options = self.settings.options
        return options.cpus or max(1, self.settings.machine_cpus // max(1, options.workers))

    def hosts(self) -> dict[str, str]:
        """Where each named port listens."""
        options = self.settings.options
        servers = [*(() if options.amqp_url else _RABBITMQ_PORTS), *(() if options.mongo_url else ("mongodb",))]
        public = [self._front(name) for name, service in self.replicas().items() if service.public]
        return dict.fromkeys([*servers, *self.replicas()], LOOPBACK) | dict.fromkeys(public, options.listen)

    def with_ports(self) -> "Plan":
        """With a free port for each name that has none yet."""
        ports = self.settings.ports
        picked = pick_ports((name for name in self.hosts() if name not in ports), avoid=ports.values())
        return Plan(self.folder, replace(self.settings, ports=ports | picked))

    def with_options(self, options: Options) -> "Plan":
        needs_authority = options.has_private_authority and self.settings.authority is None
        authority = certificates.new_authority() if needs_authority else self.settings.authority
        return Plan(self.folder, replace(self.settings, options=options, authority=authority)).with_ports()

    def with_host(self) -> "Plan":
        """As the network is now."""
        options, host = self.settings.options, ""
        if options.has_tls and options.tls_cert:
            host = certificates.name_in_brought(options)
        elif options.is_exposed:
            host = options.advertise or network.likeliest_address(options.listen)
        return Plan(self.folder, replace(self.settings, host=host))

    def url(self, name: str) -> str:
        """How this machine reaches a service's process, or a shared port."""
        host, options = self.hosts()[name], self.settings.options
        has_tls = options.has_tls and host == options.listen
        if has_tls and options.tls_cert:
            return self.url_for_others(name)
        return f"{'https' if has_tls else 'http'}://{host_port(_WILDCARDS.get(host, host), self.settings.ports[name])}"

    def url_for_others(self, name: str) -> str:
        scheme = "https" if self.settings.options.has_tls else "http"
        return f"{scheme}://{host_port(self.settings.host, self.settings.ports[name])}"

    def access(self) -> Access:
        url, secret = self.url(shared("api")), self.settings.secrets.bootstrap_token
        authority, trust = self.settings.authority_in_use(), self.trust_variables()
        token = str(Token(secret, url, authority.pin)) if authority else secret
        return Access(url, token, trust.get("IDLEGRID_TLS_CA_FILE"), "IDLEGRID_PLAIN_HTTP" in trust)

    def access_without_tls(self) -> Access:
        """For looking after the grid, which must not depend on its certificate."""
        port = "api" if self.settings.options.has_tls else shared("api")
        return Access(self.url(port), self.settings.secrets.bootstrap_token)

    def trust_variables(self) -> dict[str, str]:
        """What a worker of this machine needs in order to dial the grid, with a token that has no pin."""
        options = self.settings.options
        if authority := self.settings.authority_in_use():
            return {"IDLEGRID_TLS_PIN": authority.pin}
        if options.has_tls:
            return {"IDLEGRID_TLS_CA_FILE": options.tls_cert}
        return {"IDLEGRID_PLAIN_HTTP": "1"} if options.is_exposed else {}

    def worker_url(self) -> str:
        return self.url(shared("worker-gateway"))

    def rabbitmq(self) -> RabbitMQ | None:
        if self.settings.options.amqp_url:
            return None
        ports = (self.settings.ports[name] for name in _RABBITMQ_PORTS)
        password = self.settings.secrets.rabbitmq_password
        return RabbitMQ(self.folder / "rabbitmq", password, *ports, certificates=self._server_certificates())

    def mongodb(self) -> MongoDB | None:
        if self.settings.options.mongo_url:
            return None
        return MongoDB(
            self.folder / "mongodb",
            self.settings.secrets.mongodb_password,
            self.settings.ports["mongodb"],
            self._server_certificates(),
            self.settings.database_prefix(),
            # All that `scale` could add.
            ["main", *(f"warehouse-{number}" for number in range(2, MAX_REPLICAS + 1))],
        )

    def _server_certificates(self) -> ServerCertificates | None:
        """TLS slows a lone job by 8%, which a grid for one machine is spared."""
        return ServerCertificates(self.folder / "server-tls") if self.settings.options.is_exposed else None

    def prepare(self) -> list[ProcessSpec]:
        """Fetch the servers if need be, write the files that the processes read, and say what to run."""
        self.write_secrets()
        certificates.renew(self.folder, self.settings)
        servers = [spec for server in (self.rabbitmq(), self.mongodb()) if server for spec in server.prepare()]
        return [*servers, *map(self.service, self.replicas()), *map(self._worker, self.workers())]

    def write_secrets(self) -> None:
        for name, value in self._secret_values().items():
            write_private(self._secret_file(name), value)
        for service in SERVICES.values():
            for path, url in self._server_urls(service).values():
                write_private(path, url)

    def _server_urls(self, service: Service) -> dict[str, tuple[Path, str]]:
        """By setting, a file and its content. The file's name changes with TLS, and that restarts the service."""
        options, rabbitmq, mongodb = self.settings.options, self.rabbitmq(), self.mongodb()
        servers = {"AMQP_URL": (rabbitmq, options.amqp_url), "MONGO_URL": (mongodb, options.mongo_url)}
        return {
            key: (
                self._secret_file(f"{service.name}_{key}{'_tls' if own and own.certificates else ''}"),
                own.url_for(service.name) if own else given,
            )
            for key, (own, given) in servers.items()
            if key in service.secrets
        }

    def _secret_values(self) -> dict[str, str]:
        secrets = self.settings.secrets
        return {
            "SIGNING_KEY": secrets.signing_key,
            "MASTER_KEY": secrets.master_key,
            "BOOTSTRAP_TOKEN": secrets.bootstrap_token,
            "JOIN_TOKEN": secrets.join_token,
        }

    def _secret_file(self, name: str) -> Path:
        return self.folder / "secrets" / name.lower()

    def _front(self, name: str) -> str:
        """The port by which clients and workers reach a process."""
        service = self.replicas()[name]
        if service.shares_a_port:
            return shared(service.name)
        return f"{name}-public" if service.public and self.settings.options.is_exposed else name

    def _front_variables(self, name: str) -> dict[str, str]:
        """For a process that other machines reach. Its own port, with its metrics, stays on loopback."""
        options = self.settings.options
        front = {
            "IDLEGRID_SHARED_LISTEN": host_port(options.listen, self.settings.ports[self._front(name)]),
            "IDLEGRID_ADVERTISE": self.settings.host,
        }
        if self.settings.authority_in_use():
            front["IDLEGRID_TLS_CERT_FILE"] = str(certificates.server_file(self.folder))
            front["IDLEGRID_TLS_AUTHORITY_FILE"] = str(certificates.authority_file(self.folder))
        elif options.has_tls:
            front |= {"IDLEGRID_TLS_CERT_FILE": options.tls_cert, "IDLEGRID_TLS_KEY_FILE": options.tls_key}
        return front | self.trust_variables()

    def service(self, name: str) -> ProcessSpec:
        service = self.replicas()[name]
        hosts, ports, front, rabbitmq = self.hosts(), self.settings.ports, self._front(name), self.rabbitmq()
        plain = {
            "LISTEN": host_port(hosts[name], ports[name]),
            "SHARED_LISTEN": host_port(hosts[front], ports[front]),
            "DATABASE": self.settings.database_prefix(),
            "PUBLIC_URL": f":{ports[front]}",
            "INTERNAL_URL": self.url(name),
            "MANAGEMENT_URL": rabbitmq.management_url() if rabbitmq else self.settings.options.management_url,
            "WAREHOUSE_NAME": warehouse_name(name),
            "WAREHOUSE_DIR": str(self.folder / name),
        }
        env = self.settings.options.tuning | {f"IDLEGRID_{key}": plain[key] for key in service.variables}
        env |= {f"IDLEGRID_{key}_FILE": str(self._secret_file(key)) for key in service.secrets}
        env |= {f"IDLEGRID_{key}_FILE": str(path) for key, (path, _) in self._server_urls(service).items()}
        if service.public and self.settings.options.is_exposed:
            env |= self._front_variables(name)
        return ProcessSpec(name=name, service=service.name, command=service.command(), env=env, layer=_SERVICE_LAYER)

    def _worker(self, name: str) -> ProcessSpec:
        command = [
            *(sys.executable, "-P", "-m", "idlegrid_worker", "start"),
            *("--join-file", str(self._secret_file("JOIN_TOKEN")), "--url", self.worker_url()),
            *("--name", name, "--cpus", str(self.cpus_per_worker()), "--dir", str(self.folder / "workers" / name)),
            *("--policy", "dedicated", "--sandbox", "none", "--only-user", "admin"),
            # Each would otherwise hand out the same devices.
            *(() if name == self.workers()[0] else ("--gpus", "0")),
        ]
        # So that `idlegrid worker status` and `pause` find it from this home, and from no other.
        env = {"IDLEGRID_HOME": str(self.folder.parent)} | self.trust_variables()
        return ProcessSpec(name=name, service=WORKER, command=command, env=env, layer=_WORKER_LAYER)
