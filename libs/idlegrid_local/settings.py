"""What a local grid remembers from one `up` to the next: its options, ports and secrets."""

import ipaddress
import secrets
import socket
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from idlegrid_local.files import write_private
from idlegrid_local.ports import LOOPBACK, try_listening
from idlegrid_model.errors import InvalidError

MAX_WORKERS = 256
MAX_CPUS = 4096


class Options(msgspec.Struct, frozen=True, kw_only=True):
    workers: int = 1
    cpus: int | None = None
    """For each worker. None shares the machine's CPUs among them."""
    listen: str = LOOPBACK
    amqp_url: str = ""
    """Empty for a RabbitMQ of the grid's own."""
    mongo_url: str = ""


class Secrets(msgspec.Struct, frozen=True, kw_only=True):
    rabbitmq_password: str
    mongodb_password: str
    signing_key: str
    bootstrap_token: str
    join_token: str

    @classmethod
    def generate(cls) -> "Secrets":
        return cls(**{name: secrets.token_hex(24) for name in cls.__struct_fields__})


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    options: Options
    ports: dict[str, int]
    secrets: Secrets
    database: str
    """A prefix that no other home has, so that grids can share an existing MongoDB."""
    machine_cpus: int = 1
    """As counted when the grid last started. A later caller may be confined to fewer."""

    def database_prefix(self) -> str:
        named = unquote(urlsplit(self.options.mongo_url).path.strip("/"))
        return self.database if named in ("", "admin") else named


def load(path: Path) -> Settings:
    """The saved settings, or new ones if there are none."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Settings)
    except FileNotFoundError:
        database = f"idlegrid_{secrets.token_hex(4)}"
        return Settings(options=Options(), ports={}, secrets=Secrets.generate(), database=database)
    except msgspec.DecodeError as error:
        raise InvalidError(f"{path} is damaged: {error}. Repair it: the grid's data needs its passwords.") from None


def save(path: Path, settings: Settings) -> None:
    write_private(path, msgspec.json.format(msgspec.json.encode(settings)) + b"\n", durable=True)


def check(options: Options) -> None:
    if not 0 <= options.workers <= MAX_WORKERS:
        raise InvalidError(f"--workers must be from 0 to {MAX_WORKERS}, not {options.workers}")
    if options.cpus is not None and not 1 <= options.cpus <= MAX_CPUS:
        raise InvalidError(f"--cpus must be from 1 to {MAX_CPUS}, not {options.cpus}")
    _check_url("--amqp-url", options.amqp_url, ("amqp", "amqps"))
    _check_url("--mongo-url", options.mongo_url, ("mongodb", "mongodb+srv"))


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


def _check_url(option: str, url: str, schemes: tuple[str, ...]) -> None:
    try:
        parts = urlsplit(url)
        # MongoDB's URLs may list several servers.
        servers = [urlsplit(f"//{server}") for server in parts.netloc.rpartition("@")[2].split(",")]
        good = parts.scheme in schemes and all(server.hostname and server.port != 0 for server in servers)
    except ValueError:
        good = False
    if url and not good:
        # The URL is not repeated, because it may hold a password.
        raise InvalidError(
            f"{option} must look like {schemes[0]}://USER:PASSWORD@HOST:PORT/, "
            "with any /, ?, # or @ in the password percent-encoded"
        )
