"""Machines as network namespaces, on subnets that have a route to the grid and none to each other."""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack

import pytest

needs_subnets = pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and iproute2")


def ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


class Subnets(ExitStack):
    """The switches are in a namespace too, out of the way of this machine's firewall."""

    def __init__(self, count=1):
        super().__init__()
        self._name = f"ig{secrets.token_hex(3)}"
        first = secrets.randbelow(256 - count)
        self._networks = [f"198.19.{first + number}" for number in range(count)]
        self._machines = 0
        self.grid_address = f"{self._networks[0]}.1"

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            switches = self._namespace(self._name)
            for number, network in enumerate(self._networks):
                ours = f"{switches}-{number}"
                ip(
                    f"-n {switches} link add name switch{number} up type bridge",
                    f"link add name {ours} up type veth peer name grid{number} netns {switches}",
                    f"-n {switches} link set grid{number} master switch{number} up",
                    f"address add {network}.1/24 dev {ours}",
                )
            undo.pop_all()
        return self

    def machine(self, subnet=0):
        """The prefix that runs a command on a new one."""
        self._machines += 1
        name, network = self._namespace(f"{self._name}m{self._machines}"), self._networks[subnet]
        ip(
            f"-n {self._name} link add port{self._machines} type veth peer name eth0 netns {name}",
            f"-n {self._name} link set port{self._machines} master switch{subnet} up",
            f"-n {name} address add {network}.{self._machines + 1}/24 dev eth0",
            f"-n {name} link set eth0 up",
            f"-n {name} link set lo up",
            f"-n {name} route add {self.grid_address} via {network}.1",
        )
        return ["ip", "netns", "exec", name]

    def _namespace(self, name):
        ip(f"netns add {name}")
        self.callback(ip, f"netns delete {name}")
        return name
