"""Machines of their own, as network namespaces, on networks that reach the grid but not each other unless told to."""

import ipaddress
import itertools
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import pytest

from tests.support.steady_network import no_browser_open

needs_namespaces = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, ["ip", "nft"])), reason="needs root, iproute2 and nftables"
)

_ROUTER = """
table inet router {
    chain forward {
        type filter hook forward priority 0; policy drop;
        ct state established,related accept
        oifname outside accept
    }
    chain leaving {
        type nat hook postrouting priority 100;
        oifname outside masquerade
    }
}
"""
_FIREWALL = """
table inet guard {{
    chain input {{
        type filter hook input priority 0; policy drop;
        ct state established,related accept
        iifname lo accept
        meta l4proto ipv6-icmp accept
        {exception}
    }}
}}
"""


@dataclass
class Lan:
    bridge: str
    network: ipaddress.IPv4Network | ipaddress.IPv6Network
    routed: bool
    hosts: itertools.count = field(default_factory=lambda: itertools.count(2))


@dataclass
class Machine:
    name: str
    addresses: list = field(default_factory=list)
    """On eth0, eth1 and so on."""

    @property
    def prefix(self):
        """Runs a command on it."""
        return ["ip", "netns", "exec", self.name]

    def run(self, command, text=None):
        done = subprocess.run([*self.prefix, *command.split()], input=text, text=True, capture_output=True, check=False)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    def firewall(self, but=None):
        """Drops every connection that comes in, but for those to a range of ports such as 50000-50099."""
        self.run("nft -f -", _FIREWALL.format(exception=f"tcp dport {but} accept" if but else ""))

    def no_firewall(self):
        self.run("nft delete table inet guard")

    def listening(self):
        """Its open TCP ports."""
        rows = [line.split() for name in ("tcp", "tcp6") for line in self.run(f"cat /proc/net/{name}").splitlines()]
        return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A"}


class Networks:
    """All is within namespaces of its own, but for one interface, at whose address `outside` a grid can listen."""

    def __enter__(self):
        self._name, self._numbers = f"ig{secrets.token_hex(4)}", itertools.count()
        link = f"198.19.{secrets.randbelow(256)}"
        self.outside = f"{link}.1"
        with ExitStack() as undo:
            self._cleanup = undo
            router = self._router = self._namespace()
            undo.enter_context(link_from_here(self._name, f"{self.outside}/30", router.name, "outside"))
            _configure(router, "outside", f"{link}.2/30")
            router.run("tee /proc/sys/net/ipv4/ip_forward", "1")
            router.run("nft -f -", _ROUTER)
            self._cleanup = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def lan(self, network, *, routed=True):
        """One that is not routed is only a switch, so several may have the same addresses."""
        lan = Lan(f"lan{next(self._numbers)}", ipaddress.ip_network(network), routed)
        self._router.run(f"ip link add {lan.bridge} type bridge")
        _configure(self._router, lan.bridge, routed and f"{lan.network[1]}/{lan.network.prefixlen}")
        self._allow(lan, lan)
        return lan

    def machine(self, *lans):
        """It reaches the grid by the first, which is routed and IPv4."""
        machine = self._namespace()
        for index, lan in enumerate(lans):
            port, address = f"port{next(self._numbers)}", lan.network[next(lan.hosts)]
            self._router.run(f"ip link add {port} type veth peer name eth{index} netns {machine.name}")
            self._router.run(f"ip link set {port} master {lan.bridge} up")
            _configure(machine, f"eth{index}", f"{address}/{lan.network.prefixlen}")
            machine.addresses.append(str(address))
        machine.run(f"ip route add default via {lans[0].network[1]}")
        return machine

    def connect(self, one, other):
        self._allow(one, other)
        self._allow(other, one)

    def nat(self, hidden, public):
        """The first can dial the second, and never the other way."""
        self._allow(hidden, public)
        self._router.run(f"nft add rule inet router leaving iifname {hidden.bridge} oifname {public.bridge} masquerade")

    def _allow(self, source, target):
        self._router.run(f"nft add rule inet router forward iifname {source.bridge} oifname {target.bridge} accept")

    def _namespace(self):
        machine = Machine(f"{self._name}-{next(self._numbers)}")
        _run(f"ip netns add {machine.name}")
        self._cleanup.callback(_run, f"ip netns delete {machine.name}")
        machine.run("ip link set lo up")
        return machine


@contextmanager
def link_from_here(name, address, namespace, its_name):
    """An interface of this machine's, whose other end is in the namespace."""
    with no_browser_open():
        _run(f"ip link add {name} type veth peer name {its_name} netns {namespace}")
        # An IPv6 address would come later, by itself.
        _run(f"ip link set {name} addrgenmode none")
        _run(f"ip address add {address} dev {name}")
        _run(f"ip link set {name} up")
    try:
        yield
    finally:
        with no_browser_open():
            _run(f"ip link delete {name}")


def _configure(machine, interface, address):
    if address:
        machine.run(f"ip address add {address} dev {interface}{' nodad' if ':' in address else ''}")
    machine.run(f"ip link set {interface} up")


def _run(command):
    subprocess.run(command.split(), check=True)
