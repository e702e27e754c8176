"""Workers' ports and probes, on loopback."""

import asyncio
import os
import socket
from ipaddress import ip_interface

import psutil
import pytest
from msgspec.structs import replace

from idlegrid_model.errors import InvalidError
from idlegrid_model.gangs import Endpoint
from idlegrid_model.protocol import Listen
from idlegrid_model.reach import MAX_ADDRESSES, MAX_FINDINGS, Probe, probe_password
from idlegrid_worker.cli.options import Options
from idlegrid_worker.machine import interfaces
from idlegrid_worker.peers import findings, probing
from idlegrid_worker.peers.findings import Findings
from idlegrid_worker.peers.listening import Peers
from idlegrid_worker.peers.options import ANY, PeerOptions, read_ports
from tests.support.waiting import wait_until_async

HERE = "127.0.0.1"


class Side:
    def __init__(self, ports=None, address=HERE):
        self.told = None
        self.peers = Peers(PeerOptions(ports, address), lambda told: setattr(self, "told", told))
        self.peers.on_listen(Listen())

    @property
    def endpoint(self):
        return Endpoint(HERE, self.told.listener.port)

    async def reaches(self, listener):
        probe = Probe(listener.id, listener.port, listener.addresses, True, probe_password(listener.key, os.urandom(8)))
        self.peers.on_listen(Listen(probes=[probe, probe]))
        found = await wait_until_async(lambda: [each for each in self.told.findings if each.listener == listener.id])
        return found[0].reached


@pytest.fixture
async def side():
    sides = []
    yield lambda *options: sides.append(Side(*options)) or sides[-1]
    for each in sides:
        each.peers.rest()
    await asyncio.sleep(0.01)


def open_ports(pid=None):
    return {each.laddr.port for each in psutil.Process(pid).net_connections() if each.status == psutil.CONN_LISTEN}


async def test_the_port_outlasts_a_change_of_addresses(side, monkeypatch):
    own = {ip_interface(f"{HERE}/8"): "lo"}
    monkeypatch.setattr(interfaces, "own_addresses", lambda: dict(own))
    monkeypatch.setattr("idlegrid_worker.peers.listening._LOOK_AT_ADDRESSES_EVERY", 0)
    monkeypatch.setattr("idlegrid_worker.peers.listening._EVERYWHERE", (HERE,))
    a = side(None, ANY)
    before = a.told.listener
    own[ip_interface("198.18.0.1/24")] = "docker0"
    a.peers.on_listen(Listen())
    assert (a.told.listener.port, len(a.told.listener.addresses)) == (before.port, 2)
    assert a.told.listener.key != before.key


async def test_a_probe_proves_that_very_worker(side):
    a, b, impostor = side(), side(), side()
    assert await a.reaches(b.told.listener) == 1
    assert await impostor.reaches(replace(b.told.listener, port=a.told.listener.port)) == 0


@pytest.mark.parametrize("answer", ["echo", "noise", "silence"])
async def test_another_program_at_that_port_proves_nothing(side, answer, monkeypatch):
    async def serve(reader, writer):
        said = await reader.read(100)
        writer.write({"echo": said, "noise": os.urandom(100), "silence": b""}[answer])
        await reader.read()
        writer.close()

    monkeypatch.setattr(probing, "PATIENCE", 0.05 if answer == "silence" else 10)
    async with await asyncio.start_server(serve, HERE, 0) as server:
        assert await side().reaches(replace(side().told.listener, port=server.sockets[0].getsockname()[1])) == 0


async def test_a_stranger_hears_nothing_and_a_crowd_keeps_nobody_out(side):
    a, b = side(), side()
    for words in (b"GET / HTTP/1.0\r\n", b"idlegrid peer 1\n" + bytes(32)):
        reader, writer = await asyncio.open_connection(HERE, b.endpoint.port)
        writer.write(words)
        assert await reader.read() == b""
        writer.close()
    crowd = [await asyncio.open_connection(HERE, b.endpoint.port) for _ in range(140)]
    assert await a.reaches(b.told.listener)
    await wait_until_async(crowd[0][0].at_eof)
    assert not crowd[-1][0].at_eof()
    for _, writer in crowd:
        writer.close()


async def test_members_meet_by_their_secret_and_hold_the_port_open(side):
    leader, member, callers = side(), side(), asyncio.Queue()
    endpoint = leader.endpoint
    with pytest.raises(OSError, match="does not expect"):
        await member.peers.dial(endpoint, b"secret")
    done = leader.peers.expect(b"secret", lambda *streams: callers.put_nowait(streams))
    leader.peers.rest()
    with pytest.raises(OSError, match="does not expect"):
        await member.peers.dial(endpoint, b"another")
    _, near = await member.peers.dial(endpoint, b"secret")
    near.write(b"first\n")
    heard, far = await callers.get()
    done()
    await wait_until_async(lambda: endpoint.port not in open_ports())
    near.write(b"second\n")
    near.close()
    assert (await heard.read(), leader.told) == (b"first\nsecond\n", None)
    far.close()


async def test_doubt_voids_proofs_both_ways(side):
    a, b, c = side(), side(), side()
    before = a.told.listener
    assert await a.reaches(b.told.listener)
    a.peers.doubt()
    assert not a.told.findings
    assert not await c.reaches(before)
    assert await c.reaches(a.told.listener)


async def test_the_port_is_in_the_range_or_the_worker_says_why_not(side):
    with socket.create_server((HERE, 0)) as taken:
        first = taken.getsockname()[1]
        assert "is taken" in side(range(first, first + 1)).told.failure
        ports = range(first, min(first + 20, 65536))
        a = side(ports)
        given = [a.endpoint.port, *(a.peers.free_port() for _ in range(3))]
        assert len(set(given) & set(ports[1:])) == 4
    assert "--mpi-address none" in side(None, "none").told.failure
    assert "no address on absent0" in side(None, "absent0").told.failure


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1/8", "::1", "172.17.0.1/16", "169.254.0.9", "fe80::1", "0.0.0.0", "::", "224.0.0.1", "::ffff:127.0.0.1",
     "255.255.255.255", "localhost", "fd00::1%eth0", ""],
)  # fmt: skip
def test_only_what_could_be_another_machine_is_dialled(address):
    probe = Probe(1, 50000, (address, "10.0.0.2/24"), False, probe_password(b"key", bytes(8)))
    assert probing.worth_dialling(probe, [ip_interface("172.17.0.1/16")]) == {2: "10.0.0.2"}
    assert probing.worth_dialling(replace(probe, port=22), []) == {}


def test_the_likeliest_addresses_are_offered():
    own = {"127.0.0.1/8": "lo", "::1": "lo", "fd00::2/64": "eth0", "10.0.0.2/24": "eth0", "10.5.0.2/24": "ib0"}
    own = {ip_interface(text): name for text, name in ({f"172.{n}.0.1/16": f"br-{n}" for n in range(20)} | own).items()}

    def offered(choice):
        return [str(address.ip) for address in interfaces.offered(own, choice)]

    assert offered("any")[:3] == ["10.0.0.2", "10.5.0.2", "fd00::2"]
    assert offered("any")[MAX_ADDRESSES - 1 :] == ["127.0.0.1"]
    assert offered("ib0") == offered("10.5.0.2") == offered("10.5.0.0/16") == ["10.5.0.2"]
    assert offered("eth0") == ["10.0.0.2", "fd00::2"]


@pytest.mark.parametrize("text", ["", "50000", "50099-50000", "80-9000", "60000-70000", "a-b", "50000-50001", "1-2-3"])
def test_a_bad_range_is_refused(text):
    with pytest.raises(InvalidError, match=r"ports|upwards"):
        read_ports(text)


@pytest.mark.parametrize("text", ["", "10.0.0", "10.0.0.256", "10.0.0.2:5000", "10.0.0.0/40", "0.0.0.0", "[::1]"])
def test_a_bad_address_is_refused_with_those_that_there_are(text):
    with pytest.raises(InvalidError, match=HERE):
        interfaces.check_choice(text)


def test_the_installer_passes_both_options_on():
    options = Options(mpi_ports=read_ports("50000-50099"), mpi_address="eth0")
    assert options.arguments() == ["--mpi-ports", "50000-50099", "--mpi-address", "eth0"]
    assert Options(mpi_ports=read_ports("any")).arguments() == []


def test_proofs_expire_failures_are_tried_ever_more_seldom_and_both_are_bounded():
    found = Findings()
    found.note(1, 3, 0)
    assert [[each.due for each in found.told(now)] for now in (1, findings.RENEW_AFTER, findings.PROOF_HOLDS)] == [
        [False], [True], []
    ]  # fmt: skip
    pauses = [found.note(2, 0, 0) or found.next_change(0) for _ in range(6)]
    assert pauses == [5, 10, 20, 40, 60, 60]
    for listener in range(2 * MAX_FINDINGS):
        found.note(listener, 1, 0)
    assert len(found.told(0)) == MAX_FINDINGS


@pytest.mark.slow
async def test_a_worker_has_a_port_only_for_as_long_as_it_is_told(scripted):
    worker = await scripted.start_worker("--mpi-address", HERE)
    assert not open_ports(worker.pid)
    await scripted.send(Listen())
    listener = (await scripted.until(lambda: scripted.capacity.reach)).listener
    assert (open_ports(worker.pid), listener.addresses) == ({listener.port}, ("127.0.0.1/8",))
    await scripted.send(Listen(seconds=0.5))
    await scripted.until(lambda: scripted.capacity.reach is None and not open_ports(worker.pid))
