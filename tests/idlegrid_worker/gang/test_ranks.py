"""Any program as the ranks of one job, on real workers."""

import asyncio
import contextlib
import socket

import pytest
import pytest_asyncio

from idlegrid_model.checkpoints import Saving
from idlegrid_model.gangs import rank_stream
from idlegrid_model.limits import MIB
from idlegrid_model.modules import Build
from idlegrid_model.protocol import Terms
from idlegrid_model.transfers import Transfer
from tests.idlegrid_worker.desktops import PYTHON
from tests.idlegrid_worker.gang.party import party_of

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]

ASLEEP = "echo {rank}; sleep 300"


@pytest_asyncio.fixture(
    scope="module", loop_scope="module", params=[("user", "strict"), ("root", "none")], ids="-".join
)
async def party(request):
    account, sandbox = request.param
    async with party_of(3, account=account, sandbox=sandbox) as party:
        yield party


async def test_each_rank_is_told_where_it_stands(party):
    script = "[ $PMI_RANK/$PMI_SIZE = $IDLEGRID_RANK/$IDLEGRID_SIZE ] || exit 1; echo {rank} $MINE"
    script += " $IDLEGRID_RANK/$IDLEGRID_SIZE $IDLEGRID_LOCAL_RANK/$IDLEGRID_LOCAL_SIZE $IDLEGRID_HOSTS"
    hosts = ",".join(["127.0.0.1"] * 3)
    assert await party.lines([1, 2], script, env={"MINE": "r{rank}"}) == [
        f"0 r0 0/3 0/1 {hosts}",
        f"1 r1 1/3 0/2 {hosts}",
        f"2 r2 2/3 1/2 {hosts}",
    ]


async def test_another_launcher_can_meet_at_the_port(party):
    code = """if 1:
        import os, socket, time
        place, rank = (os.environ["IDLEGRID_HOSTS"].split(",")[0], int(os.environ["IDLEGRID_PORT"])), {rank}
        if rank == 0:
            server = socket.create_server(place)
            print(sum(server.accept()[0].recv(1)[0] for _ in range(2)))
        while rank and (client := socket.socket()).connect_ex(place):
            time.sleep(0.01)
        rank and client.send(bytes([rank]))
    """
    assert await party.lines([1, 1, 1], run=[PYTHON, "-Sc", code]) == ["3"]


async def test_the_job_s_own_settings_win(party):
    script = "echo $UCX_NET_DEVICES $UCX_TLS"
    assert await party.lines([1, 1], script) == ["lo ^sm"] * 2
    assert await party.lines([1, 1], script, env={"UCX_NET_DEVICES": "all", "UCX_TLS": "rc"}) == ["all rc"] * 2


async def test_a_program_that_stops_as_open_mpi_does_is_told_why(party):
    script = '[ {rank} = 0 ] || { echo "Component: $OMPI_MCA_bml" >&2; exit 14; }'
    ended = await party.run([1, 1], script)
    assert ended.message.startswith("rank 1 on pc1 exited with status 14; it was built with Open MPI")
    assert "Open MPI" not in (await party.run([1, 1], "env >&2; exit 14")).message
    assert await party.lines([1], "echo ${OMPI_MCA_bml-unset}") == ["unset"]


async def test_standard_input_is_rank_0_s_unless_each_has_its_own(party):
    inputs = [party.warehouse.add(f"in.{rank}", f"text{rank}".encode()) for rank in range(3)]
    script = "echo {rank} $(cat)"
    assert await party.lines([2, 1], script, inputs=inputs, task={"stdin": "in.1"}) == ["0 text1", "1", "2"]
    each = await party.lines([2, 1], script, inputs=inputs, task={"stdin": "in.{rank}"})
    assert each == ["0 text0", "1 text1", "2 text2"]


async def test_every_worker_has_the_module(party):
    module = Build(party.warehouse.add("greet", b"#!/bin/sh\necho hello $1\n", executable=True))
    assert await party.lines([2, 1], run=["greet", "{rank}"], module=module) == ["hello 0", "hello 1", "hello 2"]


async def test_long_logs_arrive_whole_and_in_each_rank_s_order(party):
    ended = await party.run([2, 1, 1], "seq -f '{rank} %.0f, and some more to make it long' 50000; printf end >&2")
    lines = party.text(ended.stdout).splitlines()
    for rank in range(4):
        own = [line for line in lines if line.startswith(f"{rank} ")]
        assert own == [f"{rank} {number}, and some more to make it long" for number in range(1, 50001)]
    assert (len(lines), ended.stderr.data) == (200_000, b"end" * 4)


async def test_outputs_of_all_workers_are_one_set(party):
    script = "echo {rank} > own.{rank}; echo same > same; echo {rank} > clash; [ {rank} != 2 ] || touch last"
    ended = await party.run([1, 1, 1], script, outputs=["own.{rank}", "same", "clash", "last"])
    assert party.outputs(ended) == {
        **{f"own.{rank}": f"{rank}\n".encode() for rank in range(3)},
        "same": b"same\n",
        "last": b"",
        "clash": b"0\n",
        "clash.rank-1": b"1\n",
        "clash.rank-2": b"2\n",
    }
    assert "clash.rank-1" in ended.notes[0]


async def test_an_output_that_no_worker_has_fails_the_job(party):
    ended = await party.run([1, 2], "[ {rank} = 1 ] || touch own.{rank}", outputs=["own.{rank}"])
    assert (ended.reason, ended.outputs) == ("output-missing", [])
    assert "'own.1' matches no file" in ended.message


async def test_a_sweep_keeps_each_job_s_outputs_apart(party):
    ended = await party.run([1, 1], "touch own.{rank}", outputs=["own.{rank}"], sweep=True)
    assert list(party.outputs(ended)) == ["main/0/own.0", "main/0/own.1"]


async def test_any_rank_may_write_the_result(party):
    ended = await party.run([1, 1], """[ {rank} = 0 ] || echo '{"sum": 3}' > result.json""")
    assert ended.result == {"sum": 3}


async def test_a_rank_that_fails_ends_the_others_even_if_they_resist(party):
    script = "trap '' TERM; [ {rank} != 2 ] || { echo why >&2; exit 5; }; sleep 300"
    ended = await party.run([1, 2], script)
    assert (ended.reason, ended.exit_code, ended.stderr.data) == ("exit-code", 5, b"why\n")
    assert ended.message == "rank 2 on pc1 exited with status 5"
    assert not party.ranks()


async def test_a_program_that_is_absent_is_said_to_be(party):
    ended = await party.run([1, 1], run=["./absent"])
    assert (ended.reason, ended.exit_code) == ("program-not-found", None)


async def test_no_rank_starts_if_one_worker_lacks_an_input(party):
    gangs, absent = await party.gangs([1, 1]), party.warehouse.add("absent", b"never stored")
    del party.warehouse.files[absent.sha256]
    jobs = await party.seats[0].assign("echo started", gang=gangs[0], ranks=2)
    jobs += await party.seats[1].assign("echo started", gang=gangs[1], ranks=2, inputs=[absent])
    ended, _ = await party.results(jobs)
    assert (ended.reason, ended.stdout.size) == ("input-missing", 0)
    assert ended.message.startswith("rank 1 on pc1: ")


async def test_members_may_be_assigned_in_any_order(party):
    gangs = await party.gangs([1, 1])
    [follower] = await party.seats[1].assign("echo {rank}", gang=gangs[1], ranks=2)
    await party.seats[1].until(lambda: follower in party.seats[1].started)
    ended = await party.seats[0].run("echo {rank}", gang=gangs[0], ranks=2)
    assert sorted(ended.stdout.data.split()) == [b"0", b"1"]


async def test_a_member_that_comes_late_hears_that_it_is_over(party):
    gangs = await party.gangs([1, 1])
    [job] = await party.seats[0].assign("true", gang=gangs[0], ranks=2)
    await party.seats[0].until(lambda: job in party.seats[0].started)
    await party.seats[0].stop(job)
    await party.seats[0].result(job)
    assert (await party.seats[1].run("true", gang=gangs[1], ranks=2)).outcome == "cancelled"


async def test_the_timeout_is_the_job_s(party):
    ended = await party.run([1, 1], "[ {rank} = 0 ] || sleep 300", timeout=0.5)
    assert (ended.reason, ended.seconds >= 0.5) == ("timeout", True)


async def test_a_worker_s_ranks_share_their_memory(party):
    code = "import time; held = b'x' * (({} << 20) * ({{rank}} == 1)); time.sleep(1)"
    assert (await party.run([1, 2], run=[PYTHON, "-Sc", code.format(110)], memory=80 * MIB)).outcome == "succeeded"
    ended = await party.run([1, 2], run=[PYTHON, "-Sc", code.format(200)], memory=80 * MIB)
    assert (ended.reason, ended.message[:18]) == ("out-of-memory", "ranks 1-2 on pc1: ")


@pytest.mark.parametrize("member", [0, 1])
async def test_stopping_one_member_stops_all(party, member):
    jobs = await party.running([1, 1, 1], ASLEEP)
    await party.seats[member].stop(jobs[member])
    assert {ended.outcome for ended in await party.results(jobs)} == {"cancelled"}
    assert not party.ranks()


@pytest.mark.parametrize("member", [0, 1])
async def test_an_eviction_saves_the_leader_s_checkpoint_for_all(party, member):
    saving = Saving(paths=["state/at"], every=600.0)
    script = "trap 'echo {rank} > state/at; exit' TERM; echo {rank}; sleep 300 & wait"
    jobs = await party.running([1, 1], script, saving=saving)
    await party.seats[member].send(Terms(closed=True))
    ended, other = await party.results(jobs)
    await party.seats[member].send(Terms())
    assert (ended.outcome, ended.reason, other.checkpoint) == ("evicted", "outside-hours", None)
    assert ended.message.startswith(f"rank {member} on pc{member}: ")
    task = {"attempt": 2, "checkpoint": ended.checkpoint}
    assert await party.lines([1, 1], "cat state/at", saving=saving, task=task) == ["0", "0"]


async def test_rank_0_may_decide_alone(party):
    script = "case {rank} in 0) sleep 0.3; exit 4;; 1) exit 9;; 2) sleep 300;; esac"
    ended = await party.run([2, 1], script, mpi_ends="rank-0")
    assert (ended.reason, ended.exit_code) == ("exit-code", 4)
    script = "[ {rank} = 0 ] || { touch kept; sleep 300; }"
    assert party.outputs(await party.run([1, 1], script, mpi_ends="rank-0", outputs=["kept"])) == {"kept": b""}
    script = "[ {rank} = 0 ] || { sleep 2.5; echo late; exit 9; }"
    assert await party.lines([1, 1], script, mpi_ends="all") == ["late"]


async def test_each_node_of_a_submit_file_has_its_own_streams_however_the_job_ends(party):
    transfer = Transfer(stdout="out.{rank}", stderr="err", outputs=["made.{rank}"])
    script = "touch made.{rank}; printf {rank}; echo said >&2; exit 3"
    ended = await party.run([1, 1], script, transfer=transfer, mpi_ends="all")
    assert (ended.exit_code, party.text(ended.stderr)) == (3, "said\n" * 2)
    streams = {rank_stream(rank, "stdout"): str(rank).encode() for rank in range(2)}
    assert party.outputs(ended) == {"made.0": b"", "made.1": b"", **streams}


async def test_only_its_ranks_are_served_and_nonsense_harms_nothing(party):
    [job] = await party.assign([1], "echo $PMI_PORT; sleep 300", network=True)
    seat = party.seats[0]
    printed = await seat.until(lambda: party.warehouse.logs[f"17-{job}-1.stdout"])
    host, port = printed.decode().strip().split(":")
    for words in (b"cmd=initack pmiid=0\n", b"cmd=abort exitcode=3\n", b"\xff" * 20_000):
        with socket.create_connection((host, port), timeout=30) as stranger, contextlib.suppress(ConnectionError):
            stranger.sendall(words)
            assert await asyncio.to_thread(stranger.recv, 100) == b""
    await seat.stop(job)
    assert (await seat.result(job)).outcome == "cancelled"


async def test_nothing_is_left_in_the_spools(party):
    await party.run([1, 1], "echo {rank} | tee out", outputs=["out"])
    for seat in party.seats:
        await seat.until(lambda seat=seat: not list(seat.worker_folder.glob("spool*/*")))
