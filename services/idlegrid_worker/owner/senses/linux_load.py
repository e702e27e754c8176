"""Tells the owner's CPU time from the rest: the worker's, its jobs', the kernel's, and any at the lowest priority."""

import contextlib
import os
import time
from collections.abc import Callable

from idlegrid_worker.owner.senses.processes import Process, process_ids, read_process

JOBS_CGROUP = b"idlegrid-jobs"
"""In the cgroup's path of a job that a daemon has started, and that is so no descendant of the worker."""

_LOWEST_PRIORITY = 19
_NEGLIGIBLE = 0.15
"""In CPUs. While the whole machine uses less, it is not worth finding out who does."""

_SORT_AGAIN_AFTER = 10.0


class _Tally:
    """The ticks that some processes use."""

    def __init__(self, proc: str) -> None:
        self.members: set[int] = set()
        self._proc = proc
        self._before: dict[int, Process] | None = None

    def skip(self) -> None:
        self._before = None

    def since_last(self) -> int | None:
        """None after a `skip`."""
        now = {pid: process for pid in sorted(self.members) if (process := read_process(pid, self._proc))}
        before, self._before = self._before, now
        if before is None:
            return None
        grown = sum(each.ticks - (before[pid].ticks if pid in before else 0) for pid, each in now.items())
        # All the time of one that has ended moves to its parent, and what was counted before must not count again.
        return grown - sum(
            each.ticks for pid, each in before.items() if pid not in now and _has_heir(each, before, now)
        )


def _has_heir(process: Process, before: dict[int, Process], now: dict[int, Process]) -> bool:
    for _ in before:
        if process.parent not in before or process.parent in now:
            break
        process = before[process.parent]
    return process.parent in now and not process.in_kernel


class CpuTimes:
    def __init__(
        self, proc: str = "/proc", own: int | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._proc = proc
        self._own = own or os.getpid()
        self._clock = clock
        self._tick = 1 / os.sysconf("SC_CLK_TCK")
        self._background, self._kernel = _Tally(proc), _Tally(proc)
        self._family: set[int] = set()
        self._sorted: set[int] = set()
        self._sorted_at = self._read_at = clock()
        self._before = (0, 0)

    def owners_since_last(self) -> float:
        """In seconds. The first look at a machine that has become busy only finds out where to count from."""
        now, (busy, system) = self._clock(), self._machine_ticks()
        negligible, self._read_at = _NEGLIGIBLE * (now - self._read_at) / self._tick, now
        busy, system, self._before = busy - self._before[0], system - self._before[1], (busy, system)
        if busy <= negligible:
            self._background.skip()
            self._kernel.skip()
            return busy * self._tick
        self._sort_processes(now)
        background = self._background.since_last()
        if background is None or min(system, busy - background) <= negligible:
            self._kernel.skip()
            return 0.0 if background is None else (busy - background) * self._tick
        kernel = self._kernel.since_last()
        return max(0, busy - background - (system if kernel is None else kernel)) * self._tick

    def _machine_ticks(self) -> tuple[int, int]:
        """Without those for interrupts, where the worker's transfers would show."""
        with open(f"{self._proc}/stat", "rb", buffering=0) as file:
            user, nice, system = map(int, file.read(256).split()[1:4])
        return user + nice + system, system

    def _sort_processes(self, now: float) -> None:
        """Only new ones, as a rule: that keeps the cost down on a machine with hundreds."""
        present = process_ids(self._proc)
        self._family = (self._family & present) | {self._own}
        self._background.members &= present
        self._kernel.members &= present
        if now - self._sorted_at > _SORT_AGAIN_AFTER:
            self._sorted, self._sorted_at = set(), now
            self._background.members.clear()
        new = {pid: process for pid in present - self._sorted if (process := read_process(pid, self._proc))}
        self._sorted = present
        while children := {pid for pid, each in new.items() if each.parent in self._family} - self._family:
            self._family |= children
        self._kernel.members |= {pid for pid, each in new.items() if each.in_kernel}
        others = new.keys() - self._kernel.members - self._family
        self._background.members |= self._family | {pid for pid in others if self._gives_way(pid, new[pid])}

    def _gives_way(self, pid: int, process: Process) -> bool:
        if process.nice == _LOWEST_PRIORITY:
            return True
        with contextlib.suppress(OSError), open(f"{self._proc}/{pid}/cgroup", "rb", buffering=0) as file:
            return JOBS_CGROUP in file.read(4096)
        return False
