"""Holds a job to its limits."""

from idlegrid_model.states import Reason
from idlegrid_model.units import format_size
from idlegrid_worker.errors import JobError
from idlegrid_worker.runner.messages import Limits, Reply
from idlegrid_worker.runner.tree import Sample, Tree

_FIRST_LOOK = 0.05
_LONGEST_PAUSE = 1.0


class Guard:
    """For one job. Its times are seconds that the job has run."""

    def __init__(self, limits: Limits, tree: Tree) -> None:
        self.due = _FIRST_LOOK
        self.sample = Sample()
        self.disk = self.peak_disk = self.peak_memory = 0
        self._limits = limits
        self._tree = tree

    def look(self, ran: float) -> None:
        """Raises JobError."""
        self.due = ran + min(_FIRST_LOOK + ran / 10, _LONGEST_PAUSE)
        self.sample = self._tree.sample()
        self.peak_memory = max(self.peak_memory, self.sample.memory)
        if 0 < (limit := self._limits["memory"]) < self.sample.memory:
            used = format_size(self.peak_memory)
            raise JobError(Reason.OUT_OF_MEMORY, f"it used {used} of memory, and its limit is {format_size(limit)}")

    def finish(self, reply: Reply) -> None:
        """After the job has ended."""
