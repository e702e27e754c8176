"""servers certificates, rabbitmq and mongodb."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import json_option
from idlegrid.cli._output import print_fields, print_json, say
from idlegrid_local import accounts
from idlegrid_local.mongodb import put_users
from idlegrid_local.server_certificates import SERVERS, ServerCertificates
from idlegrid_model.errors import InvalidError
from idlegrid_model.privileges import PRIVILEGES

_SHORTEST_PASSWORD = 16


def _words(ctx: click.Context, parameter: click.Parameter, value: str | tuple[str, ...]) -> str | tuple[str, ...]:
    for word in (value,) if isinstance(value, str) else value:
        if not re.fullmatch(r"[A-Za-z0-9_-]+", word):
            raise click.BadParameter(f"{word!r} may have only letters, digits, - and _")
    return value


def _hosts(ctx: click.Context, parameter: click.Parameter, value: str) -> list[str]:
    hosts = [host.strip() for host in value.split(",")]
    for host in hosts:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", host):
            raise click.BadParameter(f"{host!r} is not a host name or an IP address; give no port")
    return hosts


_name_option = click.option(
    "--name",
    default=accounts.GRID_NAME,
    callback=_words,
    help="The users are NAME-api and so on, not idlegrid-api: for a second grid on one server.",
)
_json_anyway = click.option("--json", is_flag=True, expose_value=False, help="It is JSON anyway.")


@click.group(epilog=examples("idlegrid servers certificates certs --rabbitmq mq.example.org --mongodb db.example.org"))
def servers() -> None:
    """Set up your own RabbitMQ and MongoDB with TLS, and a user for each service. It needs no grid."""


@servers.command(epilog=examples("idlegrid servers certificates certs --rabbitmq mq1,mq2,mq3 --mongodb db1,db2,db3"))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--rabbitmq", required=True, metavar="HOST,...", callback=_hosts, help="The names of its nodes.")
@click.option("--mongodb", required=True, metavar="HOST,...", callback=_hosts, help="The names of its members.")
@click.option("--readable", is_flag=True, help="Let any user read the keys: for volumes that only the servers mount.")
@json_option
def certificates(folder: Path, rabbitmq: list[str], mongodb: list[str], readable: bool, as_json: bool) -> None:
    """Make both servers' certificates in FOLDER, and the authority's that services check them by.

    Those that are there are kept, unless they lack a host or half of their 20 years has passed.
    """
    made = ServerCertificates(folder)
    files = {"authority": made.authority, **{server: made.of(server) for server in SERVERS}}
    try:
        is_new = made.provide({"rabbitmq": rabbitmq, "mongodb": mongodb})
        for path in files.values() if readable else ():
            path.parent.chmod(0o755)
            path.chmod(0o644)
    except OSError as error:
        raise InvalidError(f"cannot write certificates in {folder}: {error.strerror}") from None
    paths: dict[str, object] = {name: str(path) for name, path in files.items()}
    (print_json if as_json else print_fields)(paths)
    if not is_new:
        say("kept those that were there")


@servers.command(epilog=examples("idlegrid servers rabbitmq --vhost idlegrid > definitions.json"))
@_name_option
@click.option("--vhost", default="/", help="The grid's virtual host, not /.")
@_json_anyway
def rabbitmq(name: str, vhost: str) -> None:
    """Print the services' users and permissions, as definitions for RabbitMQ to import.

    Their passwords are in RABBITMQ_PASSWORD_API, _COORDINATOR, _SCHEDULER, _WORKER_GATEWAY and _WAREHOUSE. With
    RABBITMQ_PASSWORD there is also an administrator, called NAME.
    """
    passwords, administrators = _passwords("RABBITMQ", PRIVILEGES), os.environ.get("RABBITMQ_PASSWORD", "")
    print(json.dumps(accounts.broker_definitions(passwords, administrators, name, vhost), indent=2))


@servers.command(epilog=examples("idlegrid servers mongodb --warehouse east --warehouse west --apply"))
@_name_option
@click.option("--database", default="idlegrid", callback=_words, help="The services' IDLEGRID_DATABASE, not idlegrid.")
@click.option(
    "--warehouse",
    "warehouses",
    multiple=True,
    default=["main"],
    metavar="NAME",
    callback=_words,
    help="Each warehouse's name, not only main.",
)
@click.option("--apply", is_flag=True, help="Create or update them, as the administrator in MONGODB_ADMIN_URL.")
@_json_anyway
def mongodb(name: str, database: str, warehouses: tuple[str, ...], apply: bool) -> None:
    """Print the commands that create the services' users, for MongoDB's database `admin`.

    Their passwords are in MONGODB_PASSWORD_COORDINATOR and MONGODB_PASSWORD_WAREHOUSE.
    """
    users = accounts.database_users(_passwords("MONGODB", accounts.DATABASE_SERVICES), database, warehouses, name)
    if not apply:
        commands = [{"createUser": user.name, "pwd": user.password, "roles": user.roles()} for user in users]
        print(json.dumps(commands, indent=2))
        return
    if not (url := os.environ.get("MONGODB_ADMIN_URL", "")).startswith(("mongodb://", "mongodb+srv://")):
        raise InvalidError("--apply needs MONGODB_ADMIN_URL, like mongodb://USER:PASSWORD@HOST:PORT/?authSource=admin")
    put_users(url, users)
    print_json([{"user": user.name, "roles": user.roles()} for user in users])


def _passwords(server: str, services: Iterable[str]) -> dict[str, str]:
    variables = {service: f"{server}_PASSWORD_{service.upper().replace('-', '_')}" for service in services}
    passwords = {service: os.environ.get(variable, "").strip() for service, variable in variables.items()}
    if lacking := [variables[service] for service, each in passwords.items() if len(each) < _SHORTEST_PASSWORD]:
        raise InvalidError(f"set {', '.join(lacking)} to a password of at least {_SHORTEST_PASSWORD} characters")
    if len(set(passwords.values())) < len(passwords):
        raise InvalidError(f"{', '.join(variables.values())} must all differ, or one service could pose as another")
    return passwords
