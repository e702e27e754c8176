"""A real leader, with the test as its other member."""

import asyncio
import contextlib
import math
import os

import msgspec
import pytest

from idlegrid_model.gangs import Endpoint, Gang, Member
from idlegrid_model.ids import AssignmentId
from idlegrid_model.protocol import Assignment, Ended, Listen, Task
from idlegrid_model.template import Template
from idlegrid_worker.gang.leader import Leader
from idlegrid_worker.gang.link import Link
from idlegrid_worker.gang.member import Host
from idlegrid_worker.gang.messages import Beat, Exited, Join, News, ToMembers
from idlegrid_worker.jobs import jobs_of
from idlegrid_worker.peers.listening import Peers
from idlegrid_worker.peers.options import PeerOptions


def exited(**fields):
    return Exited(Ended(job=0, attempt=1, ago=0.0, **fields))


@contextlib.asynccontextmanager
async def led(spool):
    """The link to it, and its result."""
    reaches, result = [], asyncio.get_running_loop().create_future()
    peers = Peers(PeerOptions(address="127.0.0.1"), reaches.append)
    peers.on_listen(Listen())
    at = Endpoint("127.0.0.1", reaches[-1].listener.port)
    gang = Gang(os.urandom(32), (Member("pc0", 1, at), Member("pc1", 1, at)), 0)
    template, tasks = Template(step="main", ranks=2), [Task(0, 1, 0, {}, [])]
    [job] = jobs_of(
        Assignment(id=AssignmentId(0, 1), application=17, owner="ada", template=template, tasks=tasks, gang=gang)
    )
    leader = Leader(job, gang, Host(peers, None, str(spool), lambda: None, lambda ended, _: result.set_result(ended)))
    link = Link(*await peers.dial(at, gang.secret), msgspec.msgpack.Decoder(ToMembers | Beat))
    try:
        link.send(Join(1, ""))
        yield link, result
    finally:
        link.close()
        leader.close()
        peers.rest()


@pytest.mark.parametrize(
    "message",
    [
        News({"rank": 0, "status": 3}),
        News({"rank": 2, "status": 3}),
        News({"rank": 1, "status": -(2**63)}),
        exited(cpu_seconds=math.nan),
        exited(cpu_seconds=-1.0),
        exited(peak_memory=2**64 - 1),
        exited(result={"a": msgspec.msgpack.Ext(1, b"")}),
        exited(result={"a": 2**63}),
        exited(result={"a": "x" * 1_000_000}),
    ],
)
async def test_a_member_speaks_only_of_its_own_ranks_and_cannot_spoil_the_leader_s_report(tmp_path, message):
    async with led(tmp_path) as (link, result):
        link.send(message)
        ended = await asyncio.wait_for(result, 30)
    assert (ended.outcome, ended.message) == ("lost", "it lost rank 1 on pc1: it told of what cannot be")
    assert msgspec.json.decode(msgspec.json.encode(ended), type=Ended) == ended
