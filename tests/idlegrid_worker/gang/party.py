"""Several real workers, each with a scripted grid of its own, that are given one job together."""

import asyncio
import contextlib
import ctypes
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from aiohttp import web

from idlegrid_model.files import log_name
from idlegrid_model.gangs import Endpoint, Gang, Member
from idlegrid_model.protocol import Hello, Listen
from tests.idlegrid_worker.desktops import _Grid, desktop_of
from tests.idlegrid_worker.scripted_grid import APPLICATION, Warehouse
from tests.support.processes import is_living, name_of
from tests.support.waiting import wait_until_async


def compiled(folder):
    if not (compiler := shutil.which(os.environ.get("MPICC", "mpicc"))):
        pytest.skip("install mpich and libmpich-dev")
    subprocess.run([compiler, "-o", folder / "sum", Path(__file__).with_name("sum.c")], check=True)
    return (folder / "sum").read_bytes()


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@contextlib.contextmanager
def namespaces(count):
    """Joined by a bridge in one more. Each has first an interface that leads nowhere, which MPI must not pick."""
    if os.getuid() or not shutil.which("ip"):
        pytest.skip("needs root and iproute2")
    hub, *names = made = [f"ig{secrets.token_hex(4)}" for _ in range(count + 1)]
    with contextlib.ExitStack() as stack:
        for name in made:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"-n {hub} link add hub up type bridge")
        for at, name in enumerate(names):
            for interface, network in (("decoy", "198.19.0"), ("lan", "198.18.0")):
                ip(f"-n {hub} link add {interface}{at} up type veth peer name {interface} netns {name}")
                ip(f"-n {name} address add {network}.{at + 1}/24 dev {interface}")
                ip(f"-n {name} link set {interface} up")
            ip(f"-n {hub} link set lan{at} master hub")
            ip(f"-n {name} link set lo up")
        yield hub, names


def _listener_in(namespace):
    """In a thread that is thrown away."""
    with open(f"/run/netns/{namespace}") as file:
        assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0
    return socket.create_server(("127.0.0.1", 0))


class Seat(_Grid):
    namespace = None
    address = "127.0.0.1"

    async def serve(self, routes):
        if self.namespace is None:
            return await super().serve(routes)
        with ThreadPoolExecutor(1) as thread:
            listener = thread.submit(_listener_in, self.namespace).result()
        return await super().serve(routes, lambda server: web.SockSite(server, listener))

    def launch(self, *options, env=None):
        prefix = self.desktop.prefix
        self.desktop.prefix = ["ip", "netns", "exec", self.namespace, *prefix] if self.namespace else prefix
        try:
            return super().launch(*options, env=env)
        finally:
            self.desktop.prefix = prefix

    async def endpoint(self):
        await self.send(Listen())
        reach = await self.until(lambda: self.capacity.reach)
        return Endpoint(self.address, reach.listener.port)


class Party:
    def __init__(self, seats, hub):
        self.seats = seats
        self.warehouse = seats[0].warehouse
        self._hub = hub

    async def gangs(self, counts):
        members = [
            Member(f"pc{at}", ranks, await self.seats[at].endpoint() if counts[1:] else None)
            for at, ranks in enumerate(counts)
        ]
        secret = os.urandom(32)
        return [Gang(secret, tuple(members), own) for own in range(len(counts))]

    async def assign(self, counts, shell=None, **options):
        """Returns each member's number for the job."""
        gangs = await self.gangs(counts)
        return [
            (await seat.assign(shell, gang=gang, ranks=gang.size, **options))[0]
            for seat, gang in zip(self.seats, gangs, strict=False)
        ]

    async def results(self, jobs):
        return [await seat.result(job) for seat, job in zip(self.seats, jobs, strict=False)]

    async def run(self, counts, shell=None, **options):
        """The leader's result. The others must agree with it, and report nothing else."""
        ended, *others = await self.results(await self.assign(counts, shell, **options))
        for other in others:
            assert (other.outcome, other.reason, other.outputs, other.stdout.size) == (
                ended.outcome,
                ended.reason,
                [],
                0,
            )
        return ended

    async def lines(self, counts, shell=None, **options):
        ended = await self.run(counts, shell, **options)
        assert ended.outcome == "succeeded", (ended.message, self.text(ended.stdout), self.text(ended.stderr))
        return sorted(self.text(ended.stdout).splitlines())

    async def running(self, counts, shell, **options):
        """A job of which every rank has printed a line, that begins with its number."""
        jobs = await self.assign(counts, shell, **options)
        leader, name = self.seats[0], log_name(APPLICATION, jobs[0], 1, "stdout")
        await leader.until(
            lambda: (
                len({line[:1] for line in self.warehouse.logs[name].splitlines()}) == sum(counts)
                or jobs[0] in leader.ended
            )
        )
        assert jobs[0] not in leader.ended, leader.ended[jobs[0]]
        return jobs

    def text(self, stream):
        return (self.warehouse.files[stream.sha256] if stream.sha256 else stream.data).decode()

    def outputs(self, ended):
        return self.seats[0].outputs(ended)

    def ranks(self):
        """Their processes, which are all that a job has started."""
        return [each for seat in self.seats for each in seat.processes() if name_of(each) in ("sum", "sleep")]

    def cut_off(self, member):
        ip(f"-n {self._hub} link set lan{member} nomaster")


@contextlib.asynccontextmanager
async def party_of(count, *options, account="root", sandbox="none", apart=False, policy="network: yes", env=None):
    account = account if os.getuid() == 0 else "user"
    async with contextlib.AsyncExitStack() as stack:
        desktop = stack.enter_context(desktop_of(account))
        hub, names = stack.enter_context(namespaces(count)) if apart else (None, [None] * count)
        (desktop.top / "policy").write_text(f"base: dedicated\n{policy}\n")
        seats, warehouse = [], Warehouse()
        for at, name in enumerate(names):
            seats.append(seat := Seat(desktop, Path(tempfile.mkdtemp(dir=desktop.home)), sandbox))
            seat.warehouse = warehouse
            if apart:
                seat.namespace, seat.address = name, f"198.18.0.{at + 1}"
            await stack.enter_async_context(seat)
            seat.token_file.write_text(seat.token)
        desktop.hand_over()
        where = () if apart else ("--mpi-address", "127.0.0.1")
        for seat in seats:
            seat.launch("--cpus", "4", "--policy", desktop.top / "policy", *where, *options, env=env)
        await asyncio.gather(*(seat.until(lambda seat=seat: seat.sent(Hello)) for seat in seats))
        yield Party(seats, hub)


async def all_gone(processes):
    await wait_until_async(lambda: not any(map(is_living, processes)))
