import contextlib
import os
import random
import socket
import struct
from functools import partial
from types import SimpleNamespace

import pytest

from idlegrid_model.files import File
from idlegrid_model.gangs import Endpoint, Gang, Member
from idlegrid_model.ids import AssignmentId
from idlegrid_model.output_places import OutputPlaces
from idlegrid_model.paths import parents
from idlegrid_model.protocol import Assignment, Ended, Task
from idlegrid_model.spec import Step
from idlegrid_model.states import Reason
from idlegrid_model.template import Template
from idlegrid_model.transfers import Transfer
from idlegrid_worker.execution.allowance import Allowance
from idlegrid_worker.execution.requests import Requests
from idlegrid_worker.gang.chair import Chair
from idlegrid_worker.gang.launch import Network, request_of_ranks, transport_settings
from idlegrid_worker.gang.merging import merge_outputs
from idlegrid_worker.gang.messages import Deliver, Delivered, Exited, Go, Halt, Join, News, Ready, Release, Trouble
from idlegrid_worker.inputs.fetching import Fetched
from idlegrid_worker.isolation import choose_isolation
from idlegrid_worker.jobs import jobs_of
from idlegrid_worker.runner.ranks import ucx
from idlegrid_worker.runner.ranks.logs import LONGEST_LINE, whole_lines
from idlegrid_worker.runner.ranks.pmi import Pmi, ProtocolError, process_mapping


def gang_of(counts, own=0):
    members = (Member(f"pc{at}", ranks, Endpoint(f"198.18.0.{at + 1}", 4000)) for at, ranks in enumerate(counts))
    return Gang(b"secret", tuple(members), own)


def chair_of(counts, **template):
    return Chair(gang_of(counts), Template(step="main", **template), lambda: 5000)


def started(counts, **template):
    chair = chair_of(counts, **template)
    for member in range(len(counts)):
        chair.hear(member, Join(member, ""))
        chair.hear(member, Ready())
    return chair


def exited(**fields):
    return Exited(Ended(job=0, attempt=1, ago=0.0, **fields))


def test_no_rank_starts_until_every_member_is_ready():
    chair = chair_of([1, 1])
    assert chair.hear(0, Join(0, "a")) == chair.hear(0, Ready()) == chair.hear(1, Join(1, "b")) == []
    assert chair.hear(1, Ready()) == [Go(5000, shares_kernel=False)]


def test_a_barrier_shares_what_all_have_put():
    chair = started([1, 1])
    assert chair.hear(0, News({"rank": 0, "waits_with": {"a": "1"}})) == []
    assert chair.hear(1, News({"rank": 1, "waits_with": {"b": "2"}})) == [Release({"a": "1", "b": "2"})]


def test_ranks_that_put_too_much_fail_before_it_is_copied_for_every_member():
    chair, said = started([100, 100]), []
    for rank in range(200):
        said += chair.hear(rank // 100, News({"rank": rank, "waits_with": {str(rank): "x" * 100_000}}))
    assert said == [Halt("dismiss")]
    chair.hear(0, exited())
    assert "through PMI" in chair.hear(1, exited())[-1].ended.message


def test_usage_is_summed_once_all_have_delivered():
    chair = started([1, 1])
    chair.hear(0, exited(seconds=1.0, cpu_seconds=1.0, peak_memory=5))
    assert chair.hear(1, exited(seconds=3.0, cpu_seconds=2.0, peak_memory=6)) == [Deliver()]
    assert chair.hear(1, Delivered([])) == chair.lose(1, "it broke") == []
    ended = chair.hear(0, Delivered([]))[0].ended
    assert (ended.outcome, ended.seconds, ended.cpu_seconds, ended.peak_memory) == ("succeeded", 3, 3, 11)


def test_a_crash_is_not_the_job_s_fault_if_a_peer_turns_out_to_be_lost():
    chair = started([1, 1])
    assert chair.hear(0, News({"rank": 0, "status": -11})) == [Halt("dismiss")]
    assert chair.hear(0, exited()) == []
    ended = chair.lose(1, "it broke")[-1].ended
    assert (ended.outcome, ended.signal, ended.message) == ("lost", None, "it lost rank 1 on pc1: it broke")


def test_mpi_s_own_abort_gives_way_to_the_crash_that_caused_it():
    chair = started([1, 1])
    chair.hear(0, News({"rank": 0, "aborted": 478221071}))
    chair.hear(0, News({"rank": 0, "status": 15, "unfinalized": True}))
    chair.hear(1, News({"rank": 1, "status": -11, "unfinalized": True}))
    chair.hear(0, exited())
    ended = chair.hear(1, exited())[-1].ended
    assert ended.message.startswith("rank 1 on pc1 was ended by SIGSEGV")
    assert ended.notes == ["rank 0 on pc0 aborted the job with code 478221071; see its stderr"]


def test_a_crash_gives_way_to_a_rank_that_simply_left():
    chair = started([2])
    chair.hear(0, News({"rank": 0, "status": -11, "unfinalized": True}))
    chair.hear(0, News({"rank": 1, "status": 0, "unfinalized": True}))
    assert "rank 1 on pc0 ended without calling MPI_Finalize" in chair.hear(0, exited())[-1].ended.message


def test_another_machine_s_fault_is_not_laid_on_the_leader():
    chair = started([1, 1])
    chair.hear(0, exited())
    assert chair.hear(1, exited(reason=Reason.WORKER_ERROR, message="no disk"))[-1].ended.reason == "rank-lost"


def test_whatever_befalls_the_members_there_is_one_result():
    for seed in range(500):
        play_out(random.Random(seed))


def play_out(chance):
    count = chance.randint(1, 4)
    chair = chair_of([1] * count, transfer=chance.choice([None, Transfer()]))
    to_do = {member: [Join(member, ""), Ready()] for member in range(count)}
    joined, has_exited, said, mishaps = set(), set(), chair.hear(0, to_do[0].pop(0)), 0
    joined.add(0)
    while not chair.over:
        member = chance.choice([member for member, messages in to_do.items() if messages])
        if member in joined and chance.random() < 0.05:
            mishaps += 1
            if member and chance.random() < 0.5:
                to_do[member] = []
                joined.remove(member)
                news = chair.lose(member, "it broke")
            else:
                news = chair.hear(member, Trouble(chance.choice([Reason.OUT_OF_DISK, Reason.WORKER_PAUSED]), "why"))
        else:
            joined.add(member)
            news = chair.hear(member, to_do[member].pop(0))
        said += news
        for each in joined:
            if (chair.has_started or chair.halt) and each not in has_exited:
                has_exited.add(each)
                to_do[each].append(exited())
            to_do[each] += [Delivered([])] * news.count(Deliver())
    assert said.count(chair.over) == 1
    assert chair.hear(0, exited()) == []
    assert mishaps or chair.over.ended.outcome == "succeeded"


@pytest.mark.parametrize("seed", range(20))
def test_merging_loses_no_content_and_makes_paths_that_can_exist(seed):
    chance, delivered = random.Random(seed), {}
    for rank in (0, 2, 3):
        paths = [chance.choice(group) for group in (["a", "a/x", "a/x/y"], ["b", "c"], ["a.rank-2", "b.rank-3", "d"])]
        delivered[rank] = [File(path, chance.choice("012") * 64, 1) for path in paths]
    merged, _ = merge_outputs(delivered)
    paths = {file.path for file in merged}
    assert len(paths) == len(merged)
    assert all(paths.isdisjoint(parents(path)) for path in paths)
    assert set(delivered[0]) <= set(merged)
    for file in delivered[2] + delivered[3]:
        assert any(each.sha256 == file.sha256 and each.path[0] == file.path[0] for each in merged)


def test_a_signed_step_may_be_given_what_ranks_wrote():
    places = OutputPlaces({"solve": Step(run=["x"], mpi=2, outputs=["own.{rank}", "out/sum"])}, ["solve"])
    assert [path in places for path in ("own.1", "out/sum.rank-1", "own.x", "run.rank-1")] == [True, True, False, False]


def test_ranks_split_their_worker_s_gpus_and_pool_their_limits(tmp_path):
    gang, template = gang_of([1, 2], own=1), Template(step="main", run=["x"], ranks=3, gpus=2, memory=10, disk=7)
    tasks = [Task(0, 1, 0)]
    [job] = jobs_of(
        Assignment(id=AssignmentId(0, 1), application=1, owner="ada", template=template, tasks=tasks, gang=gang)
    )
    job.devices, base = ("a", "b", "c", "d"), {"PATH": "", "CUDA_VISIBLE_DEVICES": ""}
    network = Network("lan", None, False, 5000)
    isolation = choose_isolation("none", [], str(tmp_path), allows_network=True)
    settings = SimpleNamespace(isolation=isolation, ad=SimpleNamespace(name="pc"), allowance=Allowance(99))
    request = request_of_ranks(job, gang, network, partial(Requests(settings, base, lambda: 99).build, Fetched(), ""))
    seen = [(request["environment"] | rank["environment"])["CUDA_VISIBLE_DEVICES"] for rank in request["ranks"]["own"]]
    assert (seen, request["limits"]["memory"], request["limits"]["disk"]) == (["a,b", "c,d"], 20, 14)


def test_ranks_keep_to_the_open_ports():
    settings = transport_settings(gang_of([1, 1]), Network("lan", range(9001, 9100), False, 9050))
    assert (settings["UCX_TCP_PORT_RANGE"], settings["MPIR_CVAR_CH3_PORT_RANGE"]) == ("9001-9099", "9001:9099")
    assert "UCX_TLS" not in settings


def test_the_mapping_is_short_or_puts_each_rank_alone():
    assert process_mapping([2, 2, 1]) == "(vector,(0,2,2),(2,1,1))"
    assert process_mapping([1, 2] * 100) == "(vector,(0,300,1))"


def test_pmi_shares_values_at_a_barrier_and_refuses_what_it_cannot_do():
    told = []
    pmi = Pmi([1, 1], told.append)
    pmi.answer(0, "cmd=put kvsname=x key=mine value=a b=c")
    assert "rc=-1" in pmi.answer(0, "cmd=get kvsname=x key=theirs")
    assert (pmi.answer(0, "cmd=barrier_in"), told) == (None, [{"rank": 0, "waits_with": {"mine": "a b=c"}}])
    assert list(pmi.release({"theirs": "d"})) == [0]
    assert pmi.answer(0, "cmd=get kvsname=x key=theirs").endswith("value=d")
    assert [pmi.answer(0, line) for line in ("mcmd=spawn", "nprocs=2", "endcmd")] == [
        None,
        None,
        "cmd=spawn_result rc=-1",
    ]
    assert "rc=-1" in [pmi.answer(0, f"cmd=put key={at} value={'x' * 8000}") for at in range(20)][-1]
    with pytest.raises(ProtocolError):
        pmi.answer(0, "cmd=put")


def test_only_whole_lines_are_passed_on():
    cases = (b"a\nb", b"a", b"10%\r20%", b"a\r", b"a\n" + b"x" * LONGEST_LINE)
    assert list(map(whole_lines, cases)) == [2, 0, 4, 0, LONGEST_LINE + 2]


@pytest.mark.parametrize(("before", "is_answered"), [(b"", True), (b"a message", False)])
def test_a_flush_is_confirmed_only_if_nothing_else_is_unread(before, is_answered):
    waiting, peer = socket.socketpair()
    with waiting, peer:
        peer.send(sent := before + struct.pack("=BIQQI", 33, 20, 0, 0, 7))
        ucx.answer_flush(waiting)
        assert peer.recv(99) == struct.pack("=BII", 34, 4, 7) if is_answered else waiting.recv(99) == sent


def test_a_socket_that_its_rank_closes_meanwhile_does_not_hold_up_the_runner(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as own:
        own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
        with contextlib.suppress(BlockingIOError):
            while own.send(bytes(1 << 20), socket.MSG_DONTWAIT):
                pass
        address = own.getsockname()
        monkeypatch.setattr(ucx, "answer_flush", lambda copy: copy.getsockname() == address and own.close())
        ucx.answer_for_waiting([os.getpid()], [address])
        if own.fileno() >= 0:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 0, 0))
            pytest.skip("needs pidfd_getfd")
