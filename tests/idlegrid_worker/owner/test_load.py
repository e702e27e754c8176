"""The owner's CPU load on Linux. Other tests keep the machine busy, so each of these has a /proc of its own."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from idlegrid_worker.owner.senses.linux_load import CpuTimes
from idlegrid_worker.owner.senses.load import LoadMeter
from tests.idlegrid_worker.owner.stand_ins import running
from tests.support.waiting import wait_until

TICKS = os.sysconf("SC_CLK_TCK")
WORKER, RUNNER, JOB, EDITOR, INDEXER, CONTAINER, KERNEL = range(10, 17)
BUSY = """
import time
while input():
    end = time.process_time() + 0.2
    while time.process_time() < end: pass
    print()
"""


class Machine:
    def __init__(self, proc):
        self.proc, self.now, self.user, self.system, self.processes = proc, 0.0, 10_000, 10_000, {}
        for pid, parent in {WORKER: 1, RUNNER: WORKER, JOB: RUNNER, EDITOR: 1}.items():
            self.start(pid, parent)
        self.start(INDEXER, 1, nice=19)
        self.start(CONTAINER, 1, cgroup="/idlegrid-jobs.slice/a")
        self.start(KERNEL, 2, flags=0x200000)
        self._times = CpuTimes(str(proc), WORKER, lambda: self.now)
        self.second({})

    def start(self, pid, parent, nice=0, flags=0, cgroup="/"):
        (self.proc / str(pid)).mkdir()
        (self.proc / str(pid) / "cgroup").write_text(f"0::{cgroup}\n")
        self.processes[pid] = {"parent": parent, "nice": nice, "flags": flags, "own": 0, "reaped": 0}

    def end(self, pid):
        shutil.rmtree(self.proc / str(pid))
        ended = self.processes.pop(pid)
        self.processes[ended["parent"]]["reaped"] += ended["own"] + ended["reaped"]

    def use(self, cpus):
        for pid, share in cpus.items():
            self.processes[pid]["own"] += (ticks := round(share * TICKS))
            self.system += ticks * (pid == KERNEL)
            self.user += ticks * (pid != KERNEL)

    def second(self, cpus):
        self.use(cpus)
        self.now += 1
        (self.proc / "stat").write_text(f"cpu  {self.user} 0 {self.system} 0 0 0 0\n")
        for pid, each in self.processes.items():
            line = "{pid} (a) b) R {parent} 0 0 0 0 {flags} 0 0 0 0 {own} 0 {reaped} 0 20 {nice} 1 0"
            (self.proc / str(pid) / "stat").write_text(line.format(pid=pid, **each))
        return round(self._times.owners_since_last(), 2)


@pytest.mark.parametrize("other", [WORKER, JOB, INDEXER, CONTAINER, KERNEL])
def test_only_the_owner_s_programs_count(tmp_path, other):
    machine = Machine(tmp_path)
    assert [machine.second({other: 2}) for _ in range(2)] == [0, 0]
    assert machine.second({other: 2, EDITOR: 0.7}) == 0.7


def test_jobs_that_come_and_go_between_looks_are_not_the_owner_s_and_hide_nothing(tmp_path):
    machine = Machine(tmp_path)
    machine.second({JOB: 5})
    machine.use({JOB: 0.5})
    machine.end(JOB)
    for pid in range(100, 110):
        machine.start(pid, RUNNER)
        machine.use({pid: 0.1})
        machine.end(pid)
    assert machine.second({EDITOR: 0.6}) == 0.6
    machine.end(RUNNER)
    assert [machine.second({EDITOR: 0.6}) for _ in range(15)] == [0.6] * 15


def test_a_real_process_s_time_is_the_owner_s_unless_it_descends_from_the_worker(tmp_path):
    with running([sys.executable, "-uISc", BUSY], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as busy:
        for pid in (os.getpid(), busy.pid):
            (tmp_path / str(pid)).symlink_to(f"/proc/{pid}")
        process = psutil.Process(busy.pid)
        meters = [CpuTimes(str(tmp_path), worker, clock=lambda: 0.0) for worker in (os.getpid(), 1 << 30)]
        for _ in range(2):
            busy.send_signal(signal.SIGCONT)
            busy.stdin.write(b"go\n")
            busy.stdout.readline()
            busy.send_signal(signal.SIGSTOP)
            wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
            (tmp_path / "stat").write_text(f"cpu  {round(sum(process.cpu_times()[:2]) * TICKS)} 0 0 0\n")
            as_a_job, as_the_owners = (meter.owners_since_last() for meter in meters)
        assert as_a_job <= 0
        assert as_the_owners == pytest.approx(0 if process.nice() == 19 else 0.2, abs=0.05)


def test_a_blip_is_not_load_but_two_busy_spans_in_a_row_are():
    used, times = iter([99, 0.2, 0, 0.2, 0.4, 0]), iter([0, 0.2, 0.4, 0.6, 0.8, 0.81, 1])
    meter = LoadMeter(lambda: next(used), lambda: next(times))
    assert [round(meter(), 2) for _ in range(7)] == [0, 0, 0, 0, 1, 1, 0]
