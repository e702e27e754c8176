"""The services' users, as RabbitMQ and MongoDB want them described."""

import base64
import hashlib
import hmac
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from idlegrid_model.privileges import COMMON, EXCHANGE, PRIVILEGES, user_name

GRID_NAME = "idlegrid"
"""The administrator of a server that was set up for a grid, and the start of the services' user names."""

DATABASE_SERVICES = [service for service, privileges in PRIVILEGES.items() if privileges.database]


class DatabaseUser(NamedTuple):
    """In the database `admin`."""

    name: str
    password: str
    databases: list[str]

    def roles(self) -> list[dict[str, str]]:
        return [{"role": "readWrite", "db": database} for database in self.databases]


def derived_password(administrators: str, service: str) -> str:
    """It tells nothing of the administrator's password, nor of another service's."""
    return hmac.new(administrators.encode(), service.encode(), "sha256").hexdigest()[:48]


def broker_definitions(
    passwords: Mapping[str, str], administrators: str = "", grid: str = GRID_NAME, vhost: str = "/"
) -> dict[str, list[dict[str, object]]]:
    """`passwords` has each service's. Without the administrator's there is no administrator."""
    users, permissions, topics = [], [], []
    if administrators:
        users.append(_broker_user(grid, administrators, ["administrator"]))
        permissions.append(_grant(grid, vhost, configure=".*", write=".*", read=".*"))
    for service, own in PRIVILEGES.items():
        user, owned = user_name(grid, service), (*own.owns, *COMMON.owns)
        users.append(_broker_user(user, passwords[service], ["monitoring"] if own.monitors else []))
        written, read = (*owned, *own.writes, *COMMON.writes), (*owned, *own.reads, *COMMON.reads)
        permissions.append(_grant(user, vhost, configure=_one_of(owned), write=_one_of(written), read=_one_of(read)))
        sent = _one_of((*own.sends_to, *COMMON.sends_to), start=r"(kept|fleeting)\.")
        bound = _one_of((*own.hears, *COMMON.hears), start=r"\*\.")
        topics.append(_grant(user, vhost, exchange=EXCHANGE, write=sent, read=bound))
    return {"vhosts": [{"name": vhost}], "users": users, "permissions": permissions, "topic_permissions": topics}


def database_users(
    passwords: Mapping[str, str], prefix: str, warehouses: Iterable[str], grid: str = GRID_NAME
) -> list[DatabaseUser]:
    """MongoDB's roles take no pattern for a database, so every warehouse must be named."""
    names, users = list(warehouses), []
    for service in DATABASE_SERVICES:
        databases = {f"{prefix}_{PRIVILEGES[service].database.replace('*', name)}" for name in names}
        users.append(DatabaseUser(user_name(grid, service), passwords[service], sorted(databases)))
    return users


def _broker_user(name: str, password: str, tags: list[str]) -> dict[str, object]:
    # The same every time, so that unchanged definitions can be told from changed ones.
    salt = hashlib.sha256(name.encode()).digest()[:4]
    hashed = base64.b64encode(salt + hashlib.sha256(salt + password.encode()).digest()).decode()
    return {"name": name, "password_hash": hashed, "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": tags}


def _grant(user: str, vhost: str, **rights: str) -> dict[str, object]:
    return {"user": user, "vhost": vhost, **rights}


def _one_of(names: Iterable[str], start: str = "") -> str:
    patterns = (re.escape(name).replace(r"\*", ".+") for name in dict.fromkeys(names))
    return f"^{start}({'|'.join(patterns)})$"
