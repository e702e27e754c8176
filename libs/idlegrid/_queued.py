"""Says once why an application's jobs stay queued, as far as the list of workers shows."""

import logging
import math
import time
from collections.abc import Sequence

from idlegrid._connection import Connection
from idlegrid_model.states import JobState, WorkerState
from idlegrid_model.views import ApplicationStatus, WorkerStatus

log = logging.getLogger("idlegrid")

_PATIENCE = 4.0
_BETWEEN_LOOKS = 30.0


class QueueNotice:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._revision: int | None = None
        self._due = math.inf
        self._said = False

    def look(self, status: ApplicationStatus) -> float:
        """Returns the seconds after which it wants to see the status again."""
        if self._said or not status.counts.get(JobState.QUEUED) or status.counts.get(JobState.RUNNING):
            return math.inf
        now = time.monotonic()
        if status.revision != self._revision:
            self._revision, self._due = status.revision, now + _PATIENCE
        elif now >= self._due:
            self._due = now + _BETWEEN_LOOKS
            if why := why_queued(status.owner, self._connection.get("/workers", list[WorkerStatus])):
                log.warning("application %s is waiting: %s", status.id, why)
                self._said = True
        return self._due - now


def why_queued(owner: str, workers: Sequence[WorkerStatus]) -> str | None:
    """Nothing, if the workers are merely busy."""
    states = {worker.state for worker in workers}
    if states <= {WorkerState.OFFLINE}:
        return "no worker is connected; its jobs start when one joins"
    if WorkerState.IDLE not in states:
        return None
    # A job counts as queued, and its worker as idle, until its inputs have arrived there.
    return (
        "some workers are idle, so they cannot take its jobs, unless they are still downloading its inputs."
        " Compare the jobs' CPUs, memory, platform (with a module, those in `idlegrid module list`)"
        f" and user ({owner}) with `idlegrid workers`"
    )
