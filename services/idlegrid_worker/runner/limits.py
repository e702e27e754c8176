"""Holds a job to its limits. It is looked at the more often, the sooner it could pass one."""

import math
import time
from collections.abc import Iterable, Iterator

from idlegrid_model.limits import MIB
from idlegrid_model.states import Reason
from idlegrid_model.units import format_size
from idlegrid_worker.errors import JobError
from idlegrid_worker.runner.files.scratch import Scratch
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.messages import Limits
from idlegrid_worker.runner.tree import Sample, Tree

# About the most that a job can take in a second.
_MEMORY_RATE = 8192 * MIB
_DISK_RATE = 1024 * MIB

_SHORTEST_PAUSE = 0.005
_FIRST_PAUSE = 0.05
_STEADY_PAUSE = 0.1
_LONGEST_PAUSE = 1.0
_PAUSE_PER_COST = 25

# For so long, a look at a large folder may keep an order waiting.
_SLICE = 0.02

# Of a longer job, the looks tell more than the system's own record.
_QUICK = 1.0


def pause(room: float, ran: float, cost: float) -> float:
    """Until the next look. The job needs `room` seconds to pass its limit, and the last look took `cost`."""
    wanted = min(room, _FIRST_PAUSE + ran / 10, _LONGEST_PAUSE)
    return max(wanted, min(_SHORTEST_PAUSE + ran / 100, _STEADY_PAUSE), cost * _PAUSE_PER_COST)


class Guard:
    """For one job. Its times are seconds that the job has run."""

    def __init__(self, limits: Limits, tree: Tree, scratch: Scratch, captures: Iterable[Capture]) -> None:
        self.sample = Sample()
        self.memory = self.disk = self.peak_disk = self.peak_memory = 0
        self._most_memory = limits["memory"] or math.inf
        self._most_disk = limits["disk"] or math.inf
        self._most_processes = limits["processes"] or math.inf
        self._tree = tree
        self._scratch = scratch
        self._captures = captures
        self._memory_due = pause(self._most_memory / _MEMORY_RATE, 0, 0)
        self._disk_due = pause(self._most_disk / _DISK_RATE, 0, 0)
        self._walk: Iterator[int] | None = None
        self._files = self._counted = 0
        self._walk_cost = 0.0

    @property
    def due(self) -> float:
        return min(self._memory_due, self._disk_due)

    def look(self, ran: float) -> None:
        """Raises JobError."""
        if ran >= self._memory_due:
            began = time.process_time()
            self.look_at_processes()
            room = (self._most_memory - self.memory) / _MEMORY_RATE
            self._memory_due = ran + pause(room, ran, time.process_time() - began)
        if ran >= self._disk_due and self._walk_on():
            self._disk_due = ran + pause((self._most_disk - self.disk) / _DISK_RATE, ran, self._walk_cost)

    def look_at_processes(self, just_ended: int = 0) -> None:
        """Raises JobError."""
        self._take_sample()
        if (processes := self.sample.processes + just_ended) > self._most_processes:
            raise JobError(
                Reason.TOO_MANY_PROCESSES,
                f"it had {processes:,} processes and threads, and its worker's limit is"
                f" {self._most_processes:,}; start fewer at once",
            )
        if self.memory > self._most_memory:
            # Shared pages can be counted twice while processes come and go.
            first = self.memory
            self._take_sample()
            self.memory = min(first, self.memory)
        self._judge_memory(self.memory)

    def finish(self, ran: float) -> None:
        """After the job has ended by itself. Raises JobError for what it did since the last look."""
        if ran < _QUICK and self._tree.peak_memory > self._most_memory < self._tree.sample().peak:
            self._judge_memory(self._tree.peak_memory)
        if not self._scratch.is_untouched() or any(capture.touched_disk for capture in self._captures):
            self.sample = Sample()
            self._files = sum(self._scratch.sizes(unlock=True))
            self._judge_disk(self._files)
            self._judge_memory(self._memory())

    def _take_sample(self) -> None:
        self.sample = self._tree.sample()
        self.memory = self._memory()

    def _memory(self) -> int:
        """What is both stored and mapped counts once."""
        stored = self._scratch.shared_memory() + (self._files if self._files and self._scratch.is_in_memory() else 0)
        return self.sample.memory + max(0, stored - self.sample.shared)

    def _walk_on(self) -> bool:
        """Whether it came to the end of the job's files."""
        if self._walk is None:
            self._walk, self._counted, self._walk_cost = self._scratch.sizes(unlock=False), 0, 0.0
        began, deadline = time.process_time(), time.monotonic() + _SLICE
        for size in self._walk:
            self._counted += size
            if time.monotonic() > deadline:
                break
        else:
            self._walk, self._files = None, self._counted
            self._judge_disk(self._files)
        self._walk_cost += time.process_time() - began
        return self._walk is None

    def _judge_memory(self, used: int) -> None:
        self.peak_memory = max(self.peak_memory, used)
        if used > self._most_memory:
            raise _beyond(Reason.OUT_OF_MEMORY, "memory", used, self._most_memory)

    def _judge_disk(self, files: int) -> None:
        self.disk = files + self.sample.unnamed + sum(capture.stored for capture in self._captures)
        self.peak_disk = max(self.peak_disk, self.disk)
        if self.disk > self._most_disk:
            raise _beyond(Reason.OUT_OF_DISK, "disk", self.disk, self._most_disk)


def _beyond(reason: Reason, kind: str, used: int, limit: float) -> JobError:
    return JobError(
        reason,
        f"it used {format_size(used)} of {kind}, and its limit is {format_size(limit)}; ask for more with --{kind}",
    )
