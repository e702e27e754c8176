"""What a local grid remembers from one `up` to the next: its options, ports and secrets."""

import hmac
import ipaddress
import secrets
import socket
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec.structs import asdict, replace

from idlegrid_local.files import decode, write_private
from idlegrid_local.network import HOST_NAME
from idlegrid_local.ports import LOOPBACK, try_listening
from idlegrid_local.services import SERVICES, WORKER
from idlegrid_model.addresses import is_loopback
from idlegrid_model.errors import InvalidError
from idlegrid_model.formats import Format

FILE = "settings.json"
FORMAT = Format("the local grid's settings file", current=1, oldest=1)
MAX_REPLICAS = 16
MAX_WORKERS = 256
MAX_CPUS = 4096


class Options(msgspec.Struct, frozen=True, kw_only=True):
    workers: int = 1
    cpus: int | None = None
    """For each worker. None shares the machine's CPUs among them."""
    listen: str = LOOPBACK
    advertise: str = ""
    """What other machines call this one. Empty to work it out."""
    plain_http: bool = False
    tls_cert: str = ""
    """Empty for a certificate from the grid's own authority."""
    tls_key: str = ""
    amqp_url: str = ""
    """Empty for a RabbitMQ of the grid's own."""
    mongo_url: str = ""
    management_url: str = ""
    """Of the RabbitMQ at `amqp_url`."""
    replicas: dict[str, int] = {}
    """Of the services that have more than one."""
    tuning: dict[str, str] = {}
    """Environment variables for every service."""

    @property
    def is_exposed(self) -> bool:
        return not is_loopback(self.listen)

    @property
    def has_tls(self) -> bool:
        return self.is_exposed and not self.plain_http

    @property
    def has_private_authority(self) -> bool:
        return self.has_tls and not self.tls_cert

    def counts(self) -> dict[str, int]:
        return dict.fromkeys(SERVICES, 1) | self.replicas | {WORKER: self.workers}

    def scaled(self, counts: Mapping[str, int]) -> "Options":
        wanted = self.counts() | dict(counts)
        workers = wanted.pop(WORKER)
        return replace(self, workers=workers, replicas={name: count for name, count in wanted.items() if count != 1})

    def tuned(self, variables: Mapping[str, str]) -> "Options":
        """An empty value takes a variable away."""
        return replace(self, tuning={name: value for name, value in (self.tuning | dict(variables)).items() if value})


class Secrets(msgspec.Struct, frozen=True, kw_only=True):
    rabbitmq_password: str
    mongodb_password: str
    signing_key: str
    bootstrap_token: str
    join_token: str
    # An older file lacks those that have a default.
    master_key: str = ""

    @classmethod
    def generate(cls) -> "Secrets":
        return cls(**{name: secrets.token_hex(24) for name in cls.__struct_fields__})

    def completed(self) -> "Secrets":
        """Derived rather than drawn, so that all readers agree before the file is saved. No service has the seed."""
        seed = (self.rabbitmq_password, self.mongodb_password, self.signing_key, self.bootstrap_token, self.join_token)
        missing = [name for name, value in asdict(self).items() if not value]
        key = ascii(seed).encode()
        return replace(self, **{name: hmac.digest(key, name.encode(), "sha256")[:24].hex() for name in missing})


class Authority(msgspec.Struct, frozen=True, kw_only=True):
    certificate: str
    key: str
    pin: str


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT.current
    options: Options
    ports: dict[str, int]
    secrets: Secrets
    database: str
    """A prefix that no other home has, so that grids can share an existing MongoDB."""
    machine_cpus: int = 1
    """As counted when the grid last started. A later caller may be confined to fewer."""
    host: str = ""
    """What other machines are told to call this one, as of the last `up`."""
    authority: Authority | None = None
    """Made when it is first needed, and then kept whatever the options: tokens pin it."""

    def authority_in_use(self) -> Authority | None:
        return self.authority if self.options.has_private_authority else None

    def database_prefix(self) -> str:
        named = unquote(urlsplit(self.options.mongo_url).path.strip("/"))
        return self.database if named in ("", "admin") else named


def load(path: Path) -> Settings:
    """The saved settings, or new ones if there are none."""
    try:
        saved = decode(path.read_bytes(), Settings, FORMAT)
        return replace(saved, secrets=saved.secrets.completed())
    except FileNotFoundError:
        database = f"idlegrid_{secrets.token_hex(4)}"
        return Settings(options=Options(), ports={}, secrets=Secrets.generate(), database=database)
    except msgspec.DecodeError as error:
        raise InvalidError(f"{path} is damaged: {error}. Repair it: the grid's data needs its passwords.") from None


def is_saved(path: Path, settings: Settings) -> bool:
    """Whether the file says just that, with nothing left for `load` to add."""
    return path.exists() and decode(path.read_bytes(), Settings, FORMAT) == settings


def save(path: Path, settings: Settings) -> None:
    write_private(path, msgspec.json.format(msgspec.json.encode(settings)) + b"\n", durable=True)


def check(options: Options) -> None:
    if not 0 <= options.workers <= MAX_WORKERS:
        raise InvalidError(f"--workers, or worker=N, must be from 0 to {MAX_WORKERS}, not {options.workers}")
    for service, count in options.replicas.items():
        if not 1 <= count <= MAX_REPLICAS:
            raise InvalidError(f"{service}=N must be from 1 to {MAX_REPLICAS}, not {count}")
    if options.cpus is not None and not 1 <= options.cpus <= MAX_CPUS:
        raise InvalidError(f"--cpus must be from 1 to {MAX_CPUS}, not {options.cpus}")
    _check_url("--amqp-url", options.amqp_url, ("amqp", "amqps"))
    _check_url("--mongo-url", options.mongo_url, ("mongodb", "mongodb+srv"))
    _check_management_url(options)
    _check_tls(options)


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InvalidError(f"{name!r} is not one of: {', '.join(known)}")


def resolve_listen(address: str) -> str:
    """The IP address that `--listen` names, if this machine can listen there."""
    try:
        host = _ip_address(address.strip("[]"))
        try_listening(host, 0)
    except (OSError, ValueError):
        raise InvalidError(
            f"cannot listen on {address!r}. Give --listen an address of this machine, with no port: "
            f"0.0.0.0 for all of them, or {LOOPBACK} for this machine only."
        ) from None
    return host


def _ip_address(host: str) -> str:
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        # The resolver would read "" as every address and "8080" as 0.0.31.144.
        if ":" in host or not any(character.isalpha() for character in host):
            raise
        return socket.gethostbyname(host)


def _check_tls(options: Options) -> None:
    if options.tls_key and not options.tls_cert:
        raise InvalidError("--tls-key goes with --tls-cert")
    if options.tls_cert and options.plain_http:
        raise InvalidError("--plain-http and --tls-cert exclude each other; --tls-cert '' forgets the certificate")
    if options.advertise and not HOST_NAME.fullmatch(options.advertise):
        try:
            ipaddress.ip_address(options.advertise)
        except ValueError:
            raise InvalidError(
                f"--advertise must be a host's name or IP address, with no scheme or port, not {options.advertise!r}"
            ) from None


def _check_management_url(options: Options) -> None:
    if not options.management_url:
        return
    if not options.amqp_url:
        raise InvalidError("--management-url goes with --amqp-url: the grid's own RabbitMQ needs none")
    if not all(_is_url(url, ("http", "https")) and "@" not in url for url in options.management_url.split(",")):
        raise InvalidError("--management-url must look like http://HOST:15672; the user is that of --amqp-url")


def _is_url(url: str, schemes: tuple[str, ...]) -> bool:
    try:
        parts = urlsplit(url)
        # MongoDB's URLs may list several servers.
        servers = [urlsplit(f"//{server}") for server in parts.netloc.rpartition("@")[2].split(",")]
        return parts.scheme in schemes and all(server.hostname and server.port != 0 for server in servers)
    except ValueError:
        return False


def _check_url(option: str, url: str, schemes: tuple[str, ...]) -> None:
    if url and not _is_url(url, schemes):
        # The URL is not repeated, because it may hold a password.
        raise InvalidError(
            f"{option} must look like {schemes[0]}://USER:PASSWORD@HOST:PORT/, "
            "with any /, ?, # or @ in the password percent-encoded"
        )
