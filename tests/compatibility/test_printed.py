"""Each command prints just what surface/printed.py says, so the snapshot of that table is one of the commands."""

import json
import os
import shlex
import signal
from contextlib import closing

import msgspec
import pytest

from tests.compatibility import study
from tests.compatibility.surface.printed import PRINTS
from tests.support.grid import RunningGrid
from tests.support.trees import Campus
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

_PASSWORDS = [
    *(f"RABBITMQ_PASSWORD_{name}" for name in ("API", "COORDINATOR", "SCHEDULER", "WORKER_GATEWAY", "WAREHOUSE")),
    *(f"MONGODB_PASSWORD_{name}" for name in ("COORDINATOR", "WAREHOUSE")),
]


def test_commands_print_their_shapes(make_grid, tmp_path):
    seen, wrong = set(), []

    def runner(grid):
        def run(name, words="", as_in=None):
            done = grid.cli(*name.split(), "--json", *shlex.split(words), cwd=tmp_path, check=False)
            assert done.stdout, f"{name}: {done.stderr}"
            printed, type = json.loads(done.stdout), PRINTS[as_in or name]
            again = json.loads(msgspec.json.encode(msgspec.json.decode(done.stdout, type=type)))
            if again != printed:
                wrong.append((name, printed, again))
            seen.add(as_in or name)
            return printed

        return run

    study.write(tmp_path)
    grid, other = make_grid(), make_grid(workers=0, listen="0.0.0.0", advertise="localhost", scale={"warehouse": 2})
    _on_one_grid(grid, runner(grid))
    _joining_grids(grid, runner(grid), host=make_grid(workers=0))
    _with_tls_and_two_warehouses(other, runner(other))
    with RunningGrid(tmp_path / "restored") as restored:
        _setting_up(restored, runner(restored))
    assert not wrong, "\n".join(f"{name} printed {printed}, not {again}" for name, printed, again in wrong)
    assert seen == PRINTS.keys()


def _on_one_grid(grid, run):
    app = run("run", "--sign -o out --shell 'echo > out'")["id"]
    for name in (
        "attach",
        "status",
        "wait",
        "jobs",
        "events",
        "failures",
        "timeline",
        "fetch",
        "verify",
        "why",
        "graph",
    ):
        run(name, app)
    run("events", f"{app}_0", "events of a job")
    run("status", as_in="status with no APP")
    waiting = run("submit", "--requirements false -- true")["id"]
    run("amend", f"{waiting} --budget 5")
    for name in ("hold", "release", "cancel", "retry"):
        run(name, waiting)
    run("delete", f"{waiting} --yes")
    for name in ("run", "submit"):
        run(name, "--dry-run workflow.yaml", f"{name} --dry-run")
    run("reservation request", "--cpus 99 --start now --for 1h", "reservation request that is declined")
    reservation = run("reservation request", "--cpus 1 --start +1d --for 1h --hold 5m")["id"]
    token, link = run("token create", "--role worker")["id"], run("volunteers link")["id"]
    lines = f"""
        plan: workflow.yaml; reservation confirm: {reservation}; reservation show: {reservation}; reservation list
        reservation cancel: {reservation}; module add: hello tool; module list; module remove: hello
        hosted add: greet greet.yaml; hosted show: greet; hosted list; hosted remove: greet
        user add: ada; user set: ada --weight 2; user list; user defaults; flock allow: ada --users grace
        flock guests; flock deny: ada; flock list; share: {app} --user ada; unshare: {app}; shared; user remove: ada
        token list; token revoke: {token}; volunteers list; volunteers revoke: {link}
        group set: library --disk 1G; group list; group remove: library; schema; classad eval: 1+1
        condor explain: held.sub; condor explain: ended.dag; condor convert: held.sub
        info; console; quota; usage; prices; top; activity; signers; doctor; audit; retention; migrate
        workers; workers show: local-1; workers drain: local-1; workers resume: local-1; machine list
        queues list; queues peek: parked; queues replay: parked; queues purge: parked --yes
        warehouses; warehouses repair; ps; scale; backup: backup; restart: scheduler
        servers certificates: certificates --rabbitmq mq --mongodb db; login: {grid.url} --token {grid.token}
        worker status; worker pause; worker resume
    """
    for line in filter(str.strip, lines.replace("\n", ";").split(";")):
        run(*line.strip().split(": "))
    run("condor convert", "held.sub --to held.json", "condor convert --to")
    for name in ("worker status", "worker pause", "worker resume"):
        run(name, f"--dir {grid.local.folder / 'workers/local-1'}", f"{name} --dir")
    run("machine revoke", "local-1")


def _joining_grids(grid, run, host):
    run("flock add", f"away {host.url} --token {host.token}")
    run("flock remove", "away")
    with closing(Campus(grid)) as campus:
        campus.add("hub")
        wait_until(lambda: "hub" in campus.listed())
        run("workers promote", "hub --no-wait")
        run("workers demote", "hub")


def _with_tls_and_two_warehouses(grid, run):
    run("tls-authority")
    wait_until(lambda: len(run("warehouses")) == 2)
    os.kill(frozen := grid.pid("warehouse-2"), signal.SIGSTOP)
    try:
        run("warehouses forget", "warehouse-2")
    finally:
        os.kill(frozen, signal.SIGCONT)


def _setting_up(grid, run):
    run("restore", "backup")
    run("up")
    grid.env |= {name: f"throwaway-{name.lower()}" for name in _PASSWORDS}
    run("servers rabbitmq")
    run("servers mongodb")
    run("worker install", "--dry-run")
    run("worker uninstall", "--dry-run")
