"""This machine's addresses, as other workers might dial them."""

import contextlib
import hashlib
import os
import re
import socket
from ipaddress import ip_address, ip_interface, ip_network
from pathlib import Path

import psutil

from idlegrid_model.errors import InvalidError
from idlegrid_model.reach import MAX_ADDRESSES, Address, is_ordinary, read_address
from idlegrid_worker.peers.options import ANY, NONE

_FOR_GUESTS = ("docker", "br-", "veth", "virbr", "vmnet", "vboxnet", "lxc", "lxd", "cni", "podman", "vethernet")
"""Interfaces whose names begin so seldom lead to another machine."""


def own_addresses() -> dict[Address, str]:
    """With their interfaces, of those that are up."""
    down = {name for name, status in psutil.net_if_stats().items() if not status.isup}
    return {
        address: name
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name not in down and entry.family in (socket.AF_INET, socket.AF_INET6)
        if (address := read_address(entry.address + _prefix(entry.netmask)))
    }


def interface_of(address: str) -> str | None:
    return next((name for own, name in own_addresses().items() if own.ip == ip_address(address)), None)


def offered(own: dict[Address, str], choice: str) -> list[Address]:
    """The likeliest first. Loopback always has a place, since it alone is sure to join workers on one host."""
    chosen = [address for address, name in own.items() if _is_chosen(address, name, choice)]
    chosen.sort(key=lambda address: (own[address].lower().startswith(_FOR_GUESTS), address.version))
    loopback = [address for address in chosen if address.ip.is_loopback][:1]
    return [address for address in chosen if not address.ip.is_loopback][: MAX_ADDRESSES - 1] + loopback


def check_choice(choice: str) -> str | None:
    """Raises InvalidError if no machine could have it. Returns a warning if this one does not have it now."""
    if choice in (ANY, NONE):
        return None
    own = own_addresses()
    has = ", ".join(f"{address.ip} ({name})" for address, name in own.items()) or "no address"
    try:
        if not is_ordinary(ip_interface(choice).ip):
            raise InvalidError(f"{choice!r} is not an address that other workers dial; this machine has {has}")
    except ValueError:
        if not choice.isprintable() or re.fullmatch(r"[\d. ]*(/.*)?|[\da-fA-F\[\]]*:.*:.*|[\d.]+:\d+", choice):
            raise InvalidError(
                f"{choice!r} is not an address, a network or an interface; this machine has {has}"
            ) from None
    return None if offered(own, choice) else f"{choice!r} matches nothing on this machine now, which has {has}"


def host_id() -> str:
    """The same for all workers that share a loopback interface."""
    facts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        facts = [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/net")]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _prefix(netmask: str | None) -> str:
    """Windows tells none for IPv6."""
    with contextlib.suppress(ValueError):
        return f"/{int(ip_address(netmask or '')).bit_count()}"
    return ""


def _is_chosen(address: Address, interface: str, choice: str) -> bool:
    try:
        return address.ip in ip_network(choice, strict=False)
    except ValueError:
        return choice in (ANY, interface)
