"""How many of an executor's jobs the grid could run at once. Too high a figure only makes batches smaller."""

import math
import time

from idlegrid._network.connection import Connection
from idlegrid_model.errors import GridError
from idlegrid_model.spec import Step
from idlegrid_model.states import WorkerState
from idlegrid_model.views import WorkerStatus

BETWEEN_COUNTS = 5.0

_ANSWER_SECONDS = 15.0
# The list of a large grid's workers is costly, so it is asked for less often.
_REST_PER_SECOND_ASKING = 50


class Slots:
    def __init__(self, connection: Connection, step: Step) -> None:
        self.count = 1
        self._connection = connection
        self._step = step
        self._due = -math.inf

    def refresh(self) -> None:
        if (started := time.monotonic()) < self._due:
            return
        try:
            self.count = slots_among(
                self._connection.get_once("/workers", list[WorkerStatus], _ANSWER_SECONDS), self._step
            )
        except GridError:
            self._due = time.monotonic() + 1  # Submitting tells of an outage, and goes by the last count.
        else:
            self._due = started + max(BETWEEN_COUNTS, _REST_PER_SECOND_ASKING * (time.monotonic() - started))


def slots_among(workers: list[WorkerStatus], step: Step) -> int:
    willing = (each for each in workers if each.state in (WorkerState.IDLE, WorkerState.BUSY))
    return max(1, sum(_slots_of(worker, step) for worker in willing))


def _slots_of(worker: WorkerStatus, step: Step) -> int:
    asked = ((worker.cpus, step.cpus), (worker.memory, step.memory_bytes), (worker.gpus, step.gpus))
    return min(offered // needed for offered, needed in asked if needed)
