"""A worker on a machine of its own, a network namespace, that lets no connection in."""

import os
import secrets
import shutil
import socket
import subprocess
import sys

import pytest

from tests.support.networks import link_from_here

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, ["ip", "nft"])), reason="needs root, iproute2 and nftables"
)

FIREWALL = """
table inet guard {
    chain input {
        type filter hook input priority 0; policy drop;
        ct state established,related accept
        meta l4proto tcp reject with tcp reset
    }
}
"""
LISTENER = "import socket, sys; s = socket.create_server(('', 7000)); print(flush=True); sys.stdin.read()"


@pytest.fixture
def machine():
    """The command prefix that runs on it, its address, and this side's."""
    name = f"ig{secrets.token_hex(4)}"
    network = f"198.18.{secrets.randbelow(256)}"
    inside = ["ip", "netns", "exec", name]
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        with link_from_here(name, f"{network}.1/30", name, "eth0"):
            for command in (f"address add {network}.2/30 dev eth0", "link set eth0 up"):
                subprocess.run(["ip", "-n", name, *command.split()], check=True)
            yield inside, f"{network}.2", f"{network}.1"
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=True)


def test_a_worker_that_accepts_no_connection_does_jobs_with_inputs_and_outputs(machine, make_grid, tmp_path):
    inside, its_address, our_address = machine
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*inside, sys.executable, "-c", LISTENER], **pipes) as listener:
        listener.stdout.readline()
        socket.create_connection((its_address, 7000), timeout=10).close()
        subprocess.run([*inside, "nft", "-f", "-"], input=FIREWALL, text=True, check=True)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((its_address, 7000), timeout=10)

    grid = make_grid(workers=0, listen=our_address)
    token = grid.json("token", "create", "--role", "worker")["token"]
    grid.start_worker("hidden", "--join", token, prefix=inside)
    contents = {name: os.urandom(300_000) for name in ("a", "b")}
    for name, data in contents.items():
        (tmp_path / f"{name}.in").write_bytes(data)
    script = "cat {file} {file} > {stem}.out; ip -o -4 address show eth0"
    done = grid.cli("run", "--each-file", "*.in", "-o", "{stem}.out", "--shell", script, cwd=tmp_path)
    assert done.stdout.count(its_address) == 2
    assert all((tmp_path / f"{name}.out").read_bytes() == data * 2 for name, data in contents.items())
