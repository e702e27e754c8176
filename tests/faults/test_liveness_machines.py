"""Machines that sleep, restart, are cloned, keep bad time or are brought down by a job."""

import shutil
import signal
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from idlegrid_model.limits import LOSSES_BEFORE_HOLD
from idlegrid_model.timing import SHORT_GRACE
from tests.faults.scene import PATIENCE, let_pass, outcomes
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

DAY = 24 * 3600


def test_a_job_that_ends_while_the_network_is_blocked_keeps_its_result_over_a_restart(scene, ledger, tmp_path):
    relay = scene.relay()
    worker = scene.start_worker("cut-off", through=relay)
    application = scene.client.submit(shell=f"{ledger.script}; echo data > out", outputs="out")
    wait_until(lambda: next(application.jobs()).state == "running" and ledger.starts(), PATIENCE)
    relay.block()
    ledger.let_end()
    journal = scene.folder_of("cut-off") / "results.log"
    wait_until(lambda: journal.exists() and journal.stat().st_size)
    worker.kill()
    worker.wait()
    wait_until(lambda: outcomes(application) == [[("cut-off", "lost")]], PATIENCE)

    scene.start_worker("cut-off", through=relay)
    wait_until(lambda: "results of an earlier run" in scene.grid.log("cut-off"), PATIENCE)
    relay.blocked = False
    application.wait(PATIENCE).fetch(tmp_path)
    assert (outcomes(application), ledger.starts()) == ([[("cut-off", "succeeded")]], [(0, "cut-off")])
    assert (tmp_path / "out").read_text() == "data\n"


def test_a_worker_that_wakes_after_its_job_has_ended_elsewhere_ends_its_copy_and_takes_new_work(scene, ledger):
    sleeper = scene.start_worker("sleeper")
    application = scene.client.submit(shell=f'if [ "$IDLEGRID_WORKER" = sleeper ]; then {ledger.script}; fi')
    wait_until(lambda: next(application.jobs()).state == "running" and ledger.starts(), PATIENCE)
    machine = [process := psutil.Process(sleeper.pid), *process.children()]
    scene.callback(lambda: [each.resume() for each in machine if each.is_running()])
    for each in machine:
        each.suspend()
    other = scene.start_worker("other")
    assert application.wait(PATIENCE).state == "succeeded"
    other.terminate()
    other.wait()

    assert ledger.is_running(0)
    for each in machine:
        each.resume()
    wait_until(lambda: not ledger.is_running(0), PATIENCE)
    assert outcomes(scene.client.submit(["true"]).wait(PATIENCE)) == [[("sleeper", "succeeded")]]
    assert outcomes(application) == [[("sleeper", "lost"), ("other", "succeeded")]]


def faked_clock(folder, offset):
    """A prefix for a worker's command. A runner gets few variables, so they come from the program that starts it."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        pytest.skip("needs Debian's libfaketime")
    variables = f"LD_PRELOAD={library} FAKETIME_TIMESTAMP_FILE={offset} FAKETIME_NO_CACHE=1 DONT_FAKE_MONOTONIC=1"
    (python := folder / "python").write_text(f'#!/bin/sh\n{variables} exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    (folder / "sitecustomize.py").write_text(f"import sys; sys.executable = {str(python)!r}")
    return ["env", f"PYTHONPATH={folder}", python], dict(each.split("=") for each in variables.split())


def test_a_wall_clock_that_is_a_day_off_and_steps_changes_nothing(scene, ledger, tmp_path):
    (offset := tmp_path / "offset").write_text(f"-{DAY}")
    prefix, variables = faked_clock(tmp_path, offset)
    worker = scene.start_worker("untimely", prefix=prefix)
    (tmp_path / "in").write_text("data\n")
    before = datetime.now(UTC)
    options = {"inputs": tmp_path / "in", "outputs": "out", "timeout": "1h", "env": variables}
    application = scene.client.submit(shell=f"{ledger.script}; cp in out; date +%s", **options)
    ledger.wait_for_starts(1, PATIENCE)
    began = time.monotonic()
    for process in [agent := psutil.Process(worker.pid), *agent.children()]:
        assert "libfaketime" in Path(f"/proc/{process.pid}/maps").read_text()

    for step in (DAY, -2 * DAY):
        (tmp_path / "next").write_text(f"{step:+}")
        (tmp_path / "next").replace(offset)
        let_pass(SHORT_GRACE + 1, since=time.monotonic())
    lasted = time.monotonic() - began
    ledger.let_end()

    [job] = application.wait(PATIENCE).jobs()
    [attempt] = job.attempts
    assert attempt.outcome == "succeeded" and scene.grid.log("untimely").count("connected; ") == 1
    assert int(job.stdout().split()[-1]) < time.time() - DAY
    assert before <= attempt.started <= attempt.ended <= datetime.now(UTC)
    assert lasted <= attempt.seconds <= (datetime.now(UTC) - before).total_seconds()


def test_two_machines_from_one_disk_image_both_work(scene, ledger):
    relay = scene.relay()
    original = scene.start_worker("original", "--name", "image", through=relay)
    assert scene.client.submit(["true"]).wait(PATIENCE).state == "succeeded"
    shutil.copytree(scene.folder_of("original"), scene.folder_of("clone"), symlinks=True)
    clone = scene.start_worker("clone", "--name", "image", through=relay)

    application = scene.client.submit(shell=ledger.script, array="0-1")
    ledger.wait_for_starts(2, PATIENCE)
    scene.wait_for_workers("busy", "busy")
    dials = relay.dials
    let_pass(2 * SHORT_GRACE, since=time.monotonic())
    ledger.let_end()
    assert outcomes(application.wait(PATIENCE)) == [[("image", "succeeded")]] * 2
    assert (relay.dials, original.poll(), clone.poll(), len(ledger.starts())) == (dials, None, None, 2)


def test_a_job_that_kills_each_worker_is_held_and_names_the_machines(scene, tmp_path):
    """The first worker may die before it has said that the job started. That loss is not held against the job."""
    names = [f"victim-{number}" for number in range(LOSSES_BEFORE_HOLD + 2)]
    workers = {name: scene.start_worker(name) for name in names}
    for name, worker in workers.items():
        (tmp_path / name).write_text(str(worker.pid))
    application = scene.client.submit(shell=f'kill -9 "$(cat {tmp_path}/$IDLEGRID_WORKER)"; sleep 60')

    [job] = application.wait(2 * PATIENCE, or_stalled=True).jobs()
    dead = [name for name, worker in workers.items() if worker.poll() == -signal.SIGKILL]
    assert (job.state, job.reason) == ("held", "worker-lost")
    assert LOSSES_BEFORE_HOLD <= len(dead) < len(names)
    assert [name for name in names if name in job.message] == dead


def test_a_job_with_no_retries_succeeds_after_five_evictions(scene, ledger):
    application = scene.client.submit(shell=ledger.script, retries=0)
    for count in range(1, 6):
        worker = scene.start_worker("desk")
        ledger.wait_for_starts(count, PATIENCE)
        worker.terminate()
        assert worker.wait() == 0
    ledger.let_end()
    scene.start_worker("desk")
    assert outcomes(application.wait(PATIENCE)) == [[("desk", "evicted")] * 5 + [("desk", "succeeded")]]
