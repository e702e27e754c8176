"""What other machines may call this one."""

import contextlib
import ipaddress
import re
import socket
from pathlib import Path

import psutil

from idlegrid_local.ports import LOOPBACK

HOST_NAME = re.compile(r"(?=.{1,253}$)(?=.*[a-z])[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*", re.ASCII | re.IGNORECASE)


def own_names() -> list[str]:
    """With its addresses."""
    name = socket.gethostname()
    return ["localhost", LOOPBACK, "::1", *([name] if HOST_NAME.fullmatch(name) else []), *_addresses()]


def likeliest_address(listen: str) -> str:
    """For a server that listens there. On a machine without a network, its name."""
    where = ipaddress.ip_address(listen)
    if not where.is_unspecified:
        return listen
    return next((each for each in _addresses() if (":" in each) == (where.version == 6)), socket.gethostname())


def _addresses() -> list[str]:
    """Those on the way to the outside first, before those of containers' bridges and the like."""
    states, outward = psutil.net_if_stats(), _outward_interfaces()
    addresses = [
        ipaddress.ip_address(each.address)
        for name, found in sorted(psutil.net_if_addrs().items(), key=lambda item: item[0] not in outward)
        for each in found
        if each.family in (socket.AF_INET, socket.AF_INET6) and name in states and states[name].isup
    ]
    return [str(each) for each in addresses if not each.is_loopback and not each.is_link_local]


def _outward_interfaces() -> set[str]:
    with contextlib.suppress(OSError):
        routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()]
        return {interface for interface, destination, *_ in routes if destination == "00000000"}
    return set()
