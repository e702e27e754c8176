"""Real MPICH programs, over TCP, on sandboxed workers that each have a network namespace."""

import shutil
import subprocess
import time
from pathlib import Path

import pytest

from idlegrid import Grid
from tests.support.networks import Networks, needs_namespaces
from tests.support.waiting import wait_until

pytestmark = [needs_namespaces, pytest.mark.skipif(not shutil.which("mpicc"), reason="needs MPICH's mpicc")]

EXAMPLE = Path(__file__).parents[2] / "examples/mpi"
OVER_TCP = {"UCX_TLS": "tcp,self"}
FOR_EVER = 100_000


class Lab:
    def __init__(self, grid, networks):
        self.grid, self.client, self.workers = grid, Grid(), {}
        self._networks, self._lans = networks, [networks.lan(f"10.{number}.0.0/24") for number in (1, 2)]
        self._token = grid.json("token", "create", "--role", "worker")["token"]

    def add(self, names, subnet=0, cpus=1):
        for name in names:
            machine = self._networks.machine(self._lans[subnet])
            options = ("--join", self._token, "--sandbox", "strict", "--cpus", cpus)
            self.workers[name] = self.grid.start_worker(name, *options, prefix=machine.prefix)
        wait_until(lambda: len(self.client.workers()) == len(self.workers), 60)

    def sum(self, ranks, rounds=0, **keys):
        """Its job."""
        env = OVER_TCP | {"HIDDEN": str(self.grid.home)}
        (job,) = self.client.submit(["./sum", rounds], mpi=ranks, env=env, outputs=["seen.*"], **keys).jobs()
        return job


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    built = tmp_path_factory.mktemp("mpi") / "sum"
    subprocess.run(["mpicc", "-o", built, Path(__file__).with_name("sum.c")], check=True)
    return built


@pytest.fixture
def networks():
    with Networks() as made:
        yield made


@pytest.fixture
def lab(networks, make_grid, program, tmp_path, monkeypatch):
    shutil.copy(program, tmp_path)
    monkeypatch.chdir(tmp_path)
    grid = make_grid(workers=0, listen=networks.outside)
    monkeypatch.setenv("IDLEGRID_HOME", str(grid.home))
    return Lab(grid, networks)


def under_way(job):
    """Its ranks have all met in an all-reduce. Returns their workers."""
    wait_until(lambda: job.refresh().state == "running" and b"all are here" in job.stderr(), 60)
    return workers_of(job.attempts[-1])


def workers_of(attempt):
    return [host.worker for host in attempt.hosts]


def check_answer(job, ranks):
    wait_until(lambda: job.refresh().state.ended or job.state == "held", 90)
    assert job.state == "succeeded", (job.attempts, job.stderr())
    total = sum(number**2 for number in range(1, ranks + 1))
    assert sorted(job.stdout().decode().splitlines()) == [f"rank {n} of {ranks} has {total}" for n in range(ranks)]


def ends(job):
    return [(attempt.outcome, attempt.reason) for attempt in job.attempts]


def test_an_all_reduce_gives_the_right_answer_and_again_after_a_worker_is_killed(lab, tmp_path):
    lab.add("abcd")
    job = lab.sum(3)
    check_answer(job, 3)
    seen = [path.read_text().split() for path in job.fetch(tmp_path / "first")]
    assert len({network for network, _ in seen}) == len(set(workers_of(job.attempts[0]))) == 3
    assert [sees_the_machine for _, sees_the_machine in seen] == ["0"] * 3

    job = lab.sum(3, FOR_EVER)
    victim = under_way(job)[1]
    lab.workers[victim].kill()
    check_answer(job, 3)
    assert ends(job)[0] == ("lost", "rank-lost") and victim in job.attempts[0].message
    assert set(workers_of(job.attempts[-1])) == set("abcd") - {victim}


@pytest.mark.slow
def test_the_leaders_death_stops_the_others_too(lab):
    lab.add("abc")
    job = lab.sum(2, FOR_EVER)
    lab.workers[under_way(job)[0]].kill()
    check_answer(job, 2)
    assert ends(job) == [("lost", "worker-lost"), ("succeeded", None)]


@pytest.mark.slow
def test_the_eviction_of_one_rank_moves_the_whole_job_at_no_cost(lab):
    lab.add("abc")
    job = lab.sum(2, FOR_EVER)
    paused = under_way(job)[1]
    lab.grid.cli("worker", "pause", "--dir", lab.grid.home / "extra-workers" / paused)
    check_answer(job, 2)
    assert ends(job) == [("evicted", "worker-paused"), ("succeeded", None)]
    first, second = map(workers_of, job.attempts)
    assert set(second) == set("abc") - {paused}
    assert f"{first[0]} (rank 0), {paused} (rank 1)" in lab.grid.cli("events", job.id).stdout
    assert f"{second[0]}:1 and {second[1]}:1" in lab.grid.cli("jobs", job.id.partition("_")[0]).stdout


@pytest.mark.slow
def test_ranks_go_only_to_workers_that_reach_each_other(lab):
    lab.add("ab", subnet=0)
    lab.add("xy", subnet=1)
    wide = lab.sum(3)
    wait_until(lambda: wide.why().reason == "unreachable", 60)
    narrow = lab.sum(2)
    check_answer(narrow, 2)
    assert set(workers_of(narrow.attempts[0])) in (set("ab"), set("xy"))
    assert wide.refresh().attempts == []
    lab.add("z", subnet=1)
    check_answer(wide, 3)
    assert [set(workers_of(each)) for each in wide.attempts] == [set("xyz")]


@pytest.mark.slow
def test_gangs_that_compete_for_the_same_workers_all_run_once(lab):
    lab.add("ab", cpus=2)
    jobs = [lab.sum(3, 10) for _ in range(3)]
    for job in jobs:
        check_answer(job, 3)
    assert [len(job.attempts) for job in jobs] == [1, 1, 1]


@pytest.mark.slow
def test_a_stream_of_small_jobs_does_not_starve_a_gang(lab):
    lab.add("abc")
    small, deadline = [], time.monotonic() + 60

    def keep_every_worker_wanted():
        if sum(each.status().state == "active" for each in small[-8:]) < 6:
            small.append(lab.client.submit(["sleep", 0.5 + len(small) % 3 / 3]))

    while len(small) < 8:
        keep_every_worker_wanted()
    job = lab.sum(3)
    while job.refresh().state == "queued":
        assert time.monotonic() < deadline, job.why()
        keep_every_worker_wanted()
    check_answer(job, 3)


@pytest.mark.slow
def test_restarting_each_service_restarts_no_rank(lab):
    lab.add("ab")
    job = lab.sum(2, 450)
    under_way(job)
    for service in ("coordinator", "scheduler", "worker-gateway", "warehouse", "api"):
        assert lab.grid.json("restart", service)
    assert job.refresh().state == "running"
    check_answer(job, 2)
    assert len(job.attempts) == 1


@pytest.mark.slow
def test_the_example_runs_as_a_command_and_as_a_submit_file(lab, tmp_path):
    lab.add("ab")
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    subprocess.run(["mpicc", "-O2", "-o", "pi", "pi.c"], cwd=folder, check=True)
    lines = [f"rank {rank} of 2: pi is about 3.141592654\n" for rank in range(2)]
    assert sorted(lab.grid.cli("run", "--mpi", 2, "--", "./pi", cwd=folder).stdout.splitlines(keepends=True)) == lines
    lab.grid.cli("run", "pi.sub", cwd=folder)
    assert [(folder / f"pi.{rank}.out").read_text() for rank in range(2)] == lines


PARALLEL = """
universe = parallel
executable = node.sh
machine_count = 3
arguments = $(Node) {rank}
environment = WHO=node$(Node)
input = in/$(Node).txt
output = logs/out.$(Node)
error = logs/err
log = events
queue
"""
NODE = """#!/bin/sh
echo "$1 $2 $WHO $_CONDOR_PROCNO/$_CONDOR_NPROCS $(cat)"
echo "from $1" >&2
echo "$1" > made.$1
case $1 in 0) sleep 2;; 1) exit 3;; 2) sleep 1000;; esac
"""


@pytest.mark.slow
def test_a_dags_parallel_node_ends_with_node_0_and_passes_every_nodes_files_on(lab, tmp_path):
    lab.add("ab", cpus=2)
    (tmp_path / "in").mkdir()
    files = {"job.sub": PARALLEL, "node.sh": NODE, **{f"in/{node}.txt": f"text{node}" for node in range(3)}}
    files["join.sub"] = "shell = cat made.* > all\ntransfer_input_files = made.0, made.1, made.2\nqueue"
    files["flow.dag"] = "JOB wide job.sub\nJOB join join.sub\nPARENT wide CHILD join"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    lab.grid.cli("run", "flow.dag", cwd=tmp_path)
    printed = [(tmp_path / f"logs/out.{node}").read_text() for node in range(3)]
    assert printed == [f"{node} {{rank}} node{node} {node}/3 text{node}\n" for node in range(3)]
    assert sorted((tmp_path / "logs/err").read_text().splitlines()) == ["from 0", "from 1", "from 2"]
    assert (tmp_path / "all").read_text() == "0\n1\n2\n"


@pytest.mark.slow
def test_a_file_that_names_mpichs_wrapper_runs_its_program(lab, tmp_path):
    lab.add("ab")
    text = "universe = parallel\nexecutable = mp2script\narguments = sum\ntransfer_input_files = sum\n"
    (tmp_path / "job.sub").write_text(text + "machine_count = 2\noutput = out.$(Node)\nqueue")
    assert "mp2script is not run" in lab.grid.cli("run", "job.sub", cwd=tmp_path).stderr
    assert (tmp_path / "out.1").read_text() == "rank 1 of 2 has 5\n"
