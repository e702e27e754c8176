"""Says once why an application's jobs stay queued or suspended, in the grid's own words."""

import logging
import math
import time

from idlegrid._network.connection import Connection, route
from idlegrid_model.errors import GridError
from idlegrid_model.explanations import Explanation
from idlegrid_model.states import JobState, Obstacle
from idlegrid_model.terminals import printable
from idlegrid_model.views import ApplicationStatus
from idlegrid_model.words import sentence

log = logging.getLogger("idlegrid")

_PATIENCE = 4.0
_BETWEEN_LOOKS = 30.0
_ANSWER_SECONDS = 5.0

# These pass by themselves as other jobs end, or are no longer about a queued job.
ORDINARY_OBSTACLES = {
    Obstacle.BUSY,
    Obstacle.FAIR_SHARE,
    Obstacle.PREFERENCE,
    Obstacle.PRIORITY,
    Obstacle.GATHERING,
    Obstacle.RESERVED,
    Obstacle.STARTING,
    Obstacle.RUNNING,
    Obstacle.ENDED,
    Obstacle.HELD,
    Obstacle.DEPENDENCY,
}


class QueueNotice:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._revision: int | None = None
        self._due = math.inf

    def look(self, status: ApplicationStatus) -> float:
        """Returns the seconds after which it wants to see the status again."""
        counts = status.counts
        is_stuck = (counts.get(JobState.QUEUED) or counts.get(JobState.SUSPENDED)) and not counts.get(JobState.RUNNING)
        if not is_stuck or status.id in self._connection.explained:
            return math.inf
        now = time.monotonic()
        if status.revision != self._revision:
            self._revision, self._due = status.revision, now + _PATIENCE
        elif now >= self._due:
            self._due = now + _BETWEEN_LOOKS
            self._explain(status.id)
        return self._due - now

    def _explain(self, application: str) -> None:
        try:
            why = self._connection.get_once(route("applications", application, "why"), Explanation, _ANSWER_SECONDS)
        except GridError:
            # Waiting needs no scheduler, and tells of an outage by itself.
            return
        if why.reason not in ORDINARY_OBSTACLES:
            message = printable(sentence(why.message))
            log.warning("application %s is waiting: %s See `idlegrid why %s`", application, message, application)
            self._connection.explained.add(application)
