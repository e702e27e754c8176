"""A master's grid: a local grid that nobody can enter but those whom its keeper enrols. All of this blocks."""

import contextlib
import os
import secrets
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec
from msgspec.structs import asdict, replace

from idlegrid_local import settings
from idlegrid_local.grid import LocalGrid
from idlegrid_local.home import Access
from idlegrid_local.plan import shared
from idlegrid_local.ports import is_free
from idlegrid_local.web import call_api
from idlegrid_model.errors import UnavailableError
from idlegrid_model.limits import GIB, MIB
from idlegrid_model.promotions import GroupRules, NewRecruit, Seat
from idlegrid_model.reach import Address
from idlegrid_model.units import format_size
from idlegrid_worker.machine.interfaces import host_id, offered, own_addresses
from idlegrid_worker.peers.options import ANY
from idlegrid_worker.promotion.messages import Founding
from idlegrid_worker.removal import remove_quietly

LEAST_DISK = GIB
"""MongoDB's journal alone takes a third of it."""

_KEPT_FREE = 256 * MIB
_GATEWAY, _WAREHOUSE = shared("worker-gateway"), "warehouse-public"
_TUNING = {
    # It keeps copies only, so a file goes once no job has wanted it for a while.
    "IDLEGRID_COLLECT_AFTER": "10m",
    "IDLEGRID_COLLECT_UPLOADS_AFTER": "1h",
    "IDLEGRID_LOG_LEVEL": "warning",
}


class OwnGrid:
    access: Access

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._local = LocalGrid(Path(folder))
        self.enrolled: dict[str, NewRecruit] = {}
        self._rules: GroupRules | None = None

    def clear(self) -> None:
        self._local.supervision.kill()
        remove_quietly(self._folder)

    def start(self, founding: Founding, disk: int | None) -> Seat:
        """Raises GridError or OSError."""
        if disk is not None and disk < LEAST_DISK:
            raise UnavailableError(
                f"it may use {format_size(2 * disk)} of disk, and a master needs {format_size(2 * LEAST_DISK)}"
            )
        address = choose_address(own_addresses(), founding.address, _address_towards(founding.root_url))
        os.environ["no_proxy"] = f"{address.ip},{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}"
        self._local.supervision.tether()
        if founding.ports:
            self._keep_to(founding.ports, address)
        self.access = self._local.up(workers=0, listen=str(address.ip), tuning=_TUNING)
        chosen = self._local.plan().settings
        authority = chosen.authority_in_use()
        return Seat(
            master=founding.name,
            term=secrets.token_hex(8),
            address=str(address),
            gateway=chosen.ports[_GATEWAY],
            warehouse=chosen.ports["warehouse" if address.ip.is_loopback else _WAREHOUSE],
            pin=authority.pin if authority else None,
            host=host_id(),
        )

    def set_rules(self, group: str | None, rules: GroupRules | None) -> None:
        """Raises UnavailableError."""
        if group is not None and rules != self._rules:
            self._call("PATCH", f"/groups/{group}", asdict(rules or GroupRules()))
            self._rules = rules

    def enrol(self, roster: dict[str, NewRecruit]) -> None:
        """Exactly these. Raises UnavailableError, but only after it has tried each."""
        failure = None
        for name in sorted(self.enrolled.keys() | roster.keys()):
            try:
                self._settle(name, roster.get(name))
            except UnavailableError as error:
                failure = UnavailableError(f"{name} cannot be enrolled or revoked: {error}")
        if failure is not None:
            raise failure

    def shortage(self, disk: int | None) -> str | None:
        """Why it must give up the disk that it has."""
        if (free := shutil.disk_usage(self._folder).free) < _KEPT_FREE:
            return f"its disk has only {format_size(free)} free"
        if disk is not None and (used := sum(_sizes(self._folder))) > disk:
            return (
                f"its grid's files took {format_size(used)}, over half of the {format_size(2 * disk)} that it may use"
            )
        return None

    def is_supervised(self) -> bool:
        return self._local.is_up()

    def _settle(self, name: str, recruit: NewRecruit | None) -> None:
        if recruit is None:
            # An earlier answer may have been lost.
            known = msgspec.json.decode(self._call("GET", f"/machines?name={_segment(name)}"))
            if not all(each["revoked"] for each in known):
                self._call("DELETE", f"/machines/{_segment(name)}")
            del self.enrolled[name]
        elif recruit != self.enrolled.get(name):
            self._call("PUT", f"/machines/{_segment(name)}", recruit)
            self.enrolled[name] = recruit

    def _call(self, method: str, path: str, body: object = None) -> bytes:
        return call_api(self._local.plan().access_without_tls(), method, path, timeout=15, body=body)

    def _keep_to(self, allowed: list[int], address: Address) -> None:
        names = (_GATEWAY, "warehouse" if address.ip.is_loopback else _WAREHOUSE, shared("api"))
        ports = dict(zip(names, (port for port in allowed if is_free(str(address.ip), port)), strict=False))
        if len(ports) < len(names):
            raise UnavailableError(f"a master needs {len(names)} free ports among its --mpi-ports")
        settings.save(self._local.settings_file, replace(self._local.plan().settings, ports=ports))


def choose_address(own: dict[Address, str], choice: str, towards_root: str | None) -> Address:
    """Unless its owner has chosen, the one by which it reaches the root. Raises UnavailableError."""
    if not (candidates := offered(own, choice)):
        raise UnavailableError(f"it has no address that matches its --mpi-address, {choice}")
    used = (each for each in (own if choice == ANY else candidates) if str(each.ip) == towards_root)
    return next(used, candidates[0])


def _address_towards(url: str) -> str | None:
    """Connecting a datagram socket sends nothing."""
    with contextlib.suppress(OSError):
        found = socket.getaddrinfo(urlsplit(url).hostname, 443, type=socket.SOCK_DGRAM)
        family, kind, _, _, place = min(found, key=lambda each: each[0] != socket.AF_INET)
        with socket.socket(family, kind) as probe:
            probe.connect(place)
            return str(probe.getsockname()[0])
    return None


def _segment(name: str) -> str:
    return quote(name, safe="")


def _sizes(folder: str) -> Iterator[int]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                yield 512 * os.lstat(f"{parent}/{name}").st_blocks
