"""Each command prints just what surface/printed.py says, so the snapshot of that table is one of the commands."""

import json
import shlex

import msgspec
import pytest

from tests.compatibility import study
from tests.compatibility.surface.printed import PRINTS

pytestmark = pytest.mark.slow

_NOT_RUN = {
    *("flock add", "flock remove", "workers promote", "workers demote", "tls-authority", "warehouses forget"),
    *("restore", "servers rabbitmq", "servers mongodb", "worker install", "worker uninstall", "up"),
}
"""They need a second grid, TLS, passwords or the system's folders."""


def test_commands_print_their_shapes(make_grid, tmp_path):
    grid, seen, wrong = make_grid(), set(), []
    study.write(tmp_path)

    def run(name, words="", as_in=None):
        done = grid.cli(*name.split(), "--json", *shlex.split(words), cwd=tmp_path, check=False)
        assert done.stdout, f"{name}: {done.stderr}"
        printed, type = json.loads(done.stdout), PRINTS[as_in or name]
        again = json.loads(msgspec.json.encode(msgspec.json.decode(done.stdout, type=type)))
        if again != printed:
            wrong.append((name, printed, again))
        seen.add(as_in or name)
        return printed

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
    assert not wrong, "\n".join(f"{name} printed {printed}, not {again}" for name, printed, again in wrong)
    assert PRINTS.keys() - seen == _NOT_RUN
