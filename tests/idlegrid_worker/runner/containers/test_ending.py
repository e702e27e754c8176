"""Ending a job whose processes, or the runner, get the CPU at the worst moment. The init is a stand-in."""

import contextlib
import os
import signal
import sys
import threading
import time

import psutil
import pytest

from idlegrid_worker.runner.containers.processes import Processes
from idlegrid_worker.runner.posix import descendants
from tests.support.waiting import wait_until

LOOP = ": > ready; while :; do sleep 0.02; done"
INIT = """
import subprocess, sys
from idlegrid_worker.runner.posix import descendants

descendants.adopt_orphans()
subprocess.run(sys.argv[1:])
"""


@pytest.fixture
def start(tmp_path):
    """Gives the init and its `Processes`, once the script has made the file `ready`."""
    with contextlib.ExitStack() as stack:

        def kill(init):
            for process in reversed([init, *init.children(recursive=True)]):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()

        def start(script):
            command = [sys.executable, "-c", INIT, "bash", "-c", script]
            init = stack.enter_context(psutil.Popen(command, cwd=tmp_path, start_new_session=True))
            wait_until((tmp_path / "ready").exists)
            processes = Processes(init.pid, init.children()[0].pid, is_of_daemon=False)
            stack.callback(processes.close)
            stack.callback(kill, init)
            return init, processes

        yield start


def test_the_init_has_stopped_before_the_job_is_told_to_end(start, monkeypatch):
    init, processes = start(f"trap 'exit 85' TERM; {LOOP}")
    kill = os.kill
    delivery = threading.Timer(0.2, kill, (init.pid, signal.SIGSTOP))

    def slow_to_stop_init(pid, number):
        if (pid, number) != (init.pid, signal.SIGSTOP):
            kill(pid, number)
        elif delivery.ident is None:
            delivery.start()

    monkeypatch.setattr(os, "kill", slow_to_stop_init)
    processes.terminate()
    assert init.status() == psutil.STATUS_STOPPED
    assert wait_until(processes.endings)[processes.first] == 85


def test_a_child_that_is_started_as_the_runner_looks_is_waited_for(start, monkeypatch, tmp_path):
    until = "until [ -e {} ]; do :; done".format
    _, processes = start(f"trap '{until('fork')}; ({until('save')}) & exit' TERM; {LOOP}")
    processes.terminate()
    wait_until(lambda: not psutil.Process(processes.first).children())
    entries = descendants._entries

    def outdated_entries():
        listed = entries()
        (tmp_path / "fork").touch()
        wait_until(lambda: psutil.Process(processes.first).status() == psutil.STATUS_ZOMBIE)
        return listed

    monkeypatch.setattr(descendants, "_entries", outdated_entries)
    assert processes.endings() is None
    (tmp_path / "save").touch()
    assert len(wait_until(processes.endings)) == 2


def test_a_child_in_another_group_is_not_hung_up_as_its_parent_ends(start, monkeypatch, tmp_path):
    (tmp_path / "saver").write_text(f"trap 'sleep 0.1; echo new > state; exit 0' TERM; {LOOP}")
    _, processes = start("exec setsid bash -c 'set -m; bash saver & set +m; wait'")
    kill = os.kill

    def slow_runner(pid, number):
        kill(pid, number)
        time.sleep(0.05 * (number == signal.SIGCONT))

    monkeypatch.setattr(os, "kill", slow_runner)
    processes.terminate()
    assert sorted(wait_until(processes.endings).values()) == [-signal.SIGTERM, 0]
    assert (tmp_path / "state").read_text() == "new\n"
