"""A real MPICH program, on workers in network namespaces of their own.

MPICC may name another compiler, and OPEN_MPI a folder in which Open MPI is installed.
"""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.idlegrid_worker.desktops import ACCOUNTS, PYTHON
from tests.idlegrid_worker.gang.party import all_gone, compiled, party_of

pytestmark = pytest.mark.slow

SHARES = ("--share", Path(os.environ["MPICC"]).parents[1]) if "MPICC" in os.environ else ()
SUMS = ["0/3 sum 6 node 2", "1/3 sum 6 node 2", "2/3 sum 6 node 1"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("mpi"))


def sent(party, program):
    return {"inputs": [party.warehouse.add("sum", program, executable=True)]}


@pytest.mark.parametrize("sandbox", ["strict", "none"])
@pytest.mark.parametrize("account", ACCOUNTS)
async def test_an_all_reduce_spans_workers(program, account, sandbox):
    async with party_of(2, *SHARES, account=account, sandbox=sandbox, apart=True) as party:
        assert await party.lines([2, 1], run=["./sum"], **sent(party, program)) == SUMS


async def test_workers_on_one_host_need_share_no_memory(program):
    async with party_of(2, *SHARES, sandbox="strict") as party:
        assert await party.lines([2, 1], run=["./sum"], **sent(party, program)) == SUMS


@pytest.mark.parametrize("account", ACCOUNTS)
async def test_one_worker_needs_no_network(program, account):
    async with party_of(1, *SHARES, account=account, sandbox="strict", policy="network: no") as party:
        lines = await party.lines([3], run=["./sum"], **sent(party, program))
        assert lines == [f"{rank}/3 sum 6 node 3" for rank in range(3)]


async def test_a_script_may_run_programs_in_turn_and_close_its_files(program):
    script = f"./sum; {PYTHON} -c 'import subprocess; subprocess.run(\"./sum\", check=True)'"
    async with party_of(2, *SHARES, sandbox="strict", apart=True) as party:
        assert await party.lines([2, 1], script, **sent(party, program)) == sorted(SUMS * 2)


async def test_the_rank_at_fault_is_named_and_the_rest_are_ended(program):
    cases = {
        "exec ./sum abort": ("exit-code", 7, "rank 2 on pc1 aborted the job with code 7"),
        "exec ./sum crash": ("signal", None, "rank 2 on pc1 was ended by SIGKILL"),
        "exec ./sum leave": ("exit-code", 1, "the program of rank 2 on pc1 ended without calling MPI_Finalize"),
        "./sum leave; sleep 300": ("exit-code", 1, "the program of rank 2 on pc1 ended without calling MPI_Finalize"),
        "[ {rank} = 2 ] || ./sum": ("exit-code", 1, "rank 2 on pc1 ended while others were waiting for it"),
    }
    async with party_of(2, *SHARES, sandbox="strict", apart=True) as party:
        for script, (reason, code, message) in cases.items():
            ended = await party.run([2, 1], script, **sent(party, program))
            assert (ended.outcome, ended.reason, ended.exit_code) == ("failed", reason, code), (script, ended.message)
            assert ended.message.startswith(message)
            assert not party.ranks()


@pytest.mark.skipif("OPEN_MPI" not in os.environ, reason="set OPEN_MPI")
async def test_open_mpi_fails_rather_than_run_as_lone_copies(tmp_path):
    home, source = Path(os.environ["OPEN_MPI"]), Path(__file__).with_name("sum.c")
    subprocess.run([home / "bin/mpicc", "-o", tmp_path / "sum", source], check=True)
    async with party_of(2, "--share", home, sandbox="strict", apart=True) as party:
        given = {"env": {"PATH": f"{home}/bin:/usr/bin"}, **sent(party, (tmp_path / "sum").read_bytes())}
        ended = await party.run([1, 1], run=["./sum"], **given)
        assert (ended.outcome, party.text(ended.stdout)) == ("failed", "")
        assert "built with Open MPI" in ended.message
        assert await party.lines([1], run=["./sum"], **given) == ["0/1 sum 1 node 1"]


@pytest.mark.parametrize("victim", [0, 1])
async def test_a_worker_that_is_killed_is_a_loss_and_no_failure(program, victim):
    async with party_of(3, *SHARES, sandbox="strict", apart=True) as party:
        jobs = await party.running([1, 1, 1], "exec ./sum repeat", **sent(party, program))
        ranks = party.ranks()
        assert len(ranks) == 3
        for process in [party.seats[victim].worker, *party.seats[victim].processes()]:
            process.kill()
        for seat, job in [pair for at, pair in enumerate(zip(party.seats, jobs, strict=True)) if at != victim]:
            ended = await seat.result(job)
            assert (ended.outcome, ended.reason) == ("lost", "rank-lost")
            assert f"rank {victim} on pc{victim}" in ended.message
        await all_gone(ranks)


async def test_no_rank_outlasts_a_frozen_member_or_a_cut_cable():
    async with party_of(3, *SHARES, sandbox="strict", apart=True) as party:
        jobs = await party.running([1, 1, 1], "echo {rank}; sleep 300")
        ranks = party.ranks()
        party.seats[1].worker.send_signal(signal.SIGSTOP)
        party.cut_off(2)
        await all_gone(ranks)
        party.seats[1].worker.send_signal(signal.SIGCONT)
        assert {(each.outcome, each.reason) for each in await party.results(jobs)} == {("lost", "rank-lost")}
